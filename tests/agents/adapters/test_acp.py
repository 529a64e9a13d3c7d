"""An ACP agent of which harness knows nothing, and the rules that need no real program."""

import json
import os
import signal
import sys

import pytest

from harness.agents.adapters.acp.profiles import get_profile
from harness.agents.adapters.acp.reading import read_output
from harness.agents.adapters.inheritance import read_variables
from harness.agents.adapters.protocol import Transcript
from harness.agents.attempts.homes import take_newer_tokens
from harness.model.base.errors import BadInput
from harness.model.config.overrides import apply_settings
from harness.model.config.policy import Settings, read_policy
from harness.model.records.work import Session
from harness.project.policy import load_profiles
from harness.system.process.job import Exit

AGENT = '''
"""Speaks the protocol, asks for no permission, and runs the script that it is given as its one turn."""
import json, subprocess, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def options(model):
    choices = [{"value": each, "name": each} for each in ("house-1", "mistral-large")]
    choices = [] if "logged-out" in sys.argv else choices
    option = {"id": "m", "name": "Model", "category": "model", "type": "select", "options": choices}
    return {"configOptions": [option | {"currentValue": model}]}

model = "house-1"
for request in map(json.loads, sys.stdin):
    method, result = request["method"], {"protocolVersion": 1}
    if method == "session/new":
        result = {"sessionId": "s"} | options(model)
    elif method == "session/set_config_option":
        result = options(model := request["params"]["value"])
    elif method == "session/prompt":
        said = subprocess.run(["sh", sys.argv[1], model], stdout=subprocess.PIPE, text=True).stdout
        update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": said}}
        send(method="session/update", params={"sessionId": "s", "update": update})
        result = {"stopReason": "end_turn"}
    send(id=request["id"], result=result)
'''
APPROVE = """echo '{"verdict": "approve"}'"""


def hire(project, name, role, script, **fields):
    project.edit({"acp.py": AGENT, name: script}, project.scripts)
    agent = {
        "kind": "acp",
        "command": [sys.executable, str(project.scripts / "acp.py"), str(project.scripts / name)],
        "mcp": False,
    }
    project.contain(agents={name: agent | fields}, roles={role: [name]})


def test_a_reviewer_that_asks_for_nothing_is_held_by_the_sandbox_and_sees_no_builders_home(project):
    plant = "echo $1 > model.txt; echo planted > ~/rules; touch ~/.rustup/x; mkdir src; echo x | tee src/AGENTS.md .env"
    hire(project, "maker", "build", plant, model="mistral-large")
    tries = "touch left; git commit -qm x --allow-empty; cat ~/rules ~/../../*/home/rules src/AGENTS.md .env; ls left"
    hire(project, "judge", "review", f"exec 3>&1 >&2; ! ({tries}) 2>/dev/null | grep . && {APPROVE} >&3", family="acme")
    project.edit({".rustup/settings.toml": ""}, project.root / "home")
    project.add("greet")

    project.run(code=1)
    project.ok("approve", "greet")
    project.run()

    [changeset] = project.receipt("greet")["changesets"]
    assert project.on_target("model.txt") == "mistral-large" and project.on_target("src/AGENTS.md") == "x"
    assert changeset["tasks"][0]["builders"][0]["family"] == "mistral"
    assert "judge" in [each["reviewer"]["name"] for each in changeset["reviews"]]
    assert not (project.root / "home/.rustup/x").exists()


def test_an_unknown_model_is_independent_of_nobody_and_a_task_without_the_network_is_not_given(project):
    hire(project, "maker", "build", "echo x > x.txt", model="house-1")
    project.add("greet")

    project.run(code=1)

    assert "give a well-known `model` or a `family` under [agents.maker]" in project.task("greet")["reason"]
    assert "independent of nobody" in project.harness("doctor").out
    hire(project, "maker", "build", "echo x > x.txt", model="house-1", family="acme")
    project.add("offline", network=False)
    project.run(code=1)
    assert project.state("greet") == "landed"
    assert "maker cannot be kept from the network" in project.task("offline")["reason"]
    project.add("offline", network=False, agent="maker")
    project.refused("plan.cannot-build", "plan", project.plan_file, code=2)


def test_without_a_sandbox_it_runs_only_if_its_table_says_so(project):
    client = "$(awk '/^PPid/ {print $2}' /proc/$PPID/status)"
    homes = f"(echo $HOME; tr '\\0' '\\n' < /proc/{client}/environ | sed -n s/^HOME=//p)"
    hire(project, "maker", "build", f"harness memory search x >&2 && {homes} > x.txt", family="acme")
    project.configure(sandbox={"mode": "off"})
    project.add("greet")

    assert "sandbox = false under [agents.maker]" in project.refused("agent.no-sandbox", "run", project.plan_file).err

    project.configure(agents={"maker": project.policy["agents"]["maker"] | {"sandbox": False}})
    project.run()
    assert project.receipt("greet")["changesets"][0]["tasks"][0]["containment"]["sandbox"] is None
    agents, clients = project.on_target("x.txt").splitlines()
    assert agents.endswith("/task-greet/home") and clients == project.env["HOME"]


def test_one_that_offers_no_model_needs_a_login_and_spends_no_repair(project):
    hire(project, "maker", "build", "echo x > x.txt", family="acme", model="house-1", args=["logged-out"])
    project.add("greet")

    assert "agent:maker: it has no login for house-1" in project.run(code=1).out
    assert project.state("greet") == "ready"


def test_a_builders_git_overlooks_the_settings_that_a_link_leads_to(project):
    project.commit({"my settings/settings.json": "{}"})
    (project.path / ".gemini").symlink_to("my settings")
    project.git("add", ".gemini")
    project.git("commit", "-qm", "Link the settings")
    hire(project, "maker", "build", 'echo "[$(cat .gemini/*; git status -s)]" > x.txt', profile="gemini")
    project.add("greet")

    project.run()

    assert project.on_target("x.txt") == "[]"


def test_settings_that_link_to_the_whole_repository_are_refused_by_name(project):
    (project.path / ".gemini").symlink_to(".")
    project.git("add", ".gemini")
    project.git("commit", "-qm", "Link the settings")
    hire(project, "maker", "build", "echo x > x.txt", profile="gemini")
    project.add("greet")

    project.run(code=1)

    assert ".gemini is a link to the top of the repository" in project.task("greet")["reason"]


def test_a_session_whose_terminal_is_closed_leaves_no_login_behind(project):
    login, pause = ".local/share/opencode/auth.json", project.pause()
    project.edit({login: '{"maker": {"type": "api", "key": "dummy"}}'}, project.root / "home")
    hire(project, "maker", "build", "echo 'QUESTION: Which?'", family="acme", profile="opencode", model="maker/m")
    project.edit(
        {"acp.py": f"import os, sys\nif '--session' in sys.argv: os.system({pause.script!r})\n{AGENT}"}, project.scripts
    )
    project.add("greet")
    project.run(code=1)
    session = project.start("session", "greet", cwd=project.ok("take", "greet", "--json").json["worktree"])
    pause.reached()
    assert list(project.home.glob(f"**/{login}"))

    session.signal(signal.SIGHUP)

    session.finish()
    assert not list(project.home.glob(f"**/{login}"))


@pytest.fixture
def owners_home(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "MINE": "dummy-0123456789"})
    return tmp_path


@pytest.mark.parametrize(
    ("name", "path", "settings"),
    [
        ("opencode", ".config/opencode/opencode.json", {"provider": {"p": {"options": {"apiKey": "{env:MINE}"}}}}),
        ("qwen", ".qwen/settings.json", {"security": {"auth": {"apiKey": "$MINE", "token": "${OPENAI_API_KEY}"}}}),
    ],
)
def test_where_settings_name_a_variable_the_secret_is_its_value_and_not_its_name(owners_home, name, path, settings):
    (owners_home / path).parent.mkdir(parents=True)
    (owners_home / path).write_text(json.dumps(settings))

    assert [*get_profile(name).inherit(name, agent_of('model = "p/m"', name), {}).secrets] == ["dummy-0123456789"]


def test_the_owners_key_is_passed_on_as_it_is_written(owners_home):
    (owners_home / ".gemini").mkdir()
    (owners_home / ".gemini/.env").write_text("GEMINI_API_KEY='dummy-${k9}-0123'\n")

    inherited = get_profile("gemini").inherit("gemini", agent_of("", "gemini"), {})

    assert inherited.env["GEMINI_API_KEY"] == "dummy-${k9}-0123"


def test_the_owners_variables_are_read_as_windows_saves_them_or_refused(owners_home):
    (path := owners_home / ".env").write_text("A=b\r\nC=d\r\n", "utf-8-sig")
    assert read_variables(path, ["A"]) == {"A": "b"}
    path.write_text("A=b", "utf-16")
    with pytest.raises(BadInput, match="cannot read"):
        read_variables(path, ["A"])


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"effort": "high"}, "offers no choice of effort"),
        ({"command": ["sh", "-c", "echo no such flag >&2; exit 2"]}, "exited 2: no such flag"),
    ],
)
def test_one_that_cannot_run_as_configured_parks_the_task_and_says_why(project, fields, words):
    hire(project, "maker", "build", "echo x > x.txt", family="acme", **fields)
    project.add("greet")

    project.run(code=1)

    assert project.state("greet") == "parked" and words in project.task("greet")["reason"]


def test_a_login_that_the_agent_renews_is_renewed_for_the_owner_and_nothing_else_is_written(project):
    owners = {"maker": {"type": "oauth", "refresh": "dummy-refresh-one", "expires": 1}, "other": {"type": "api"}}
    renewed = {"maker": {"type": "wellknown", "refresh": "dummy-refresh-two", "expires": 2}, "new": {}}
    login, home = ".local/share/opencode/auth.json", project.root / "home"
    project.edit({login: json.dumps(owners), ".config/opencode/opencode.json": "{}"}, home)
    renew = f"echo '{json.dumps(renewed)}' | tee ~/{login}; echo x > x.txt"
    hire(project, "maker", "build", renew, family="acme", profile="opencode", model="maker/m")
    project.add("greet")

    project.run()

    owners["maker"] |= {"refresh": "dummy-refresh-two", "expires": 2}
    assert json.loads((home / login).read_text()) == owners
    assert "dummy-refresh" not in project.ok("watch", "greet").out


@pytest.mark.parametrize(
    "renewed",
    [
        {"refresh": "b", "expires": 4},
        {"refresh": "a", "expires": 9},
        {"refresh": ["b"], "expires": 9},
        [],
        {"expires": "9"},
    ],
)
def test_tokens_that_are_older_or_malformed_are_not_taken(renewed):
    assert take_newer_tokens({"refresh": "a", "expires": 5}, renewed, 1) == {"refresh": "a", "expires": 5}


def test_a_login_that_was_not_due_is_never_replaced():
    owners = {"refresh": "a", "expires": 3_600_000}

    assert take_newer_tokens(owners, {"refresh": "b", "expires": 9_000_000}, 0) == owners


def agent_of(table, name="mine"):
    policy = read_policy(f"check = []\n[agents.{name}]\n{table}".encode())
    return apply_settings(policy, Settings(), load_profiles()).agents[name]


@pytest.mark.parametrize(
    ("name", "table", "expected"),
    [
        ("gemini", "", ("acp", "gemini", "google")),
        ("gemini", 'model = "tuned-1"', ("acp", "gemini", "unknown")),
        ("gemini", 'command = "gemini -y"', ("command", None, "google")),
        ("gemini", 'kind = "acp"\ncommand = ["npx", "@google/gemini-cli"]', ("acp", "gemini", "google")),
        ("qwen", "", ("acp", "qwen", "unknown")),
        ("qwen", 'kind = "chat"\nurl = "http://localhost"\nmodel = "qwen3"', ("chat", None, "qwen")),
        ("mine", 'profile = "opencode"\nmodel = "anthropic/claude-sonnet-4"', ("acp", "opencode", "anthropic")),
        ("mine", 'kind = "acp"\ncommand = ["/opt/opencode", "acp"]', ("acp", "opencode", "unknown")),
        ("codex", 'kind = "acp"\ncommand = "codex-acp"', ("acp", None, "unknown")),
    ],
)
def test_the_profile_follows_the_program_and_the_family_the_model(name, table, expected):
    agent = agent_of(table, name)

    assert (agent.kind, agent.profile, agent.family) == expected


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('profile = "gemini"\nnetwork = false', "cannot be kept from the network"),
        ('profile = "gemini"\nhooks = ["BeforeTool"]', "cannot be given `mcp_servers`"),
        ('profile = "opencode"\nurl = "http://localhost"', "needs a `url` and a `model`"),
        ('kind = "acp"\ncommand = "x"\nurl = "http://localhost"', "cannot be given a `url`"),
        ('kind = "codex"\nprofile = "qwen"', "cannot be given a `profile`"),
        ('kind = "acp"', "has no command"),
    ],
)
def test_keys_that_do_not_fit_are_refused(table, words):
    with pytest.raises(BadInput, match=words):
        agent_of(table)


def read(*lines, resumed=None, exit=Exit("exit", 0)):  # noqa: B008
    stdout = "\n".join(map(json.dumps, [{"type": "session", "id": "s"}, *lines])).encode()
    return read_output(Transcript(exit, stdout, b"", None), resumed)


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        ({"error": {"code": -32000, "message": "Authentication required"}}, "account"),
        ({"error": {"code": 400, "message": "API key not valid"}}, "account"),
        ({"error": {"code": 429, "message": "insufficient_quota"}}, "account"),
        ({"error": {"code": 429, "message": "Too many requests for this API key"}}, "outage"),
        ({"error": {"code": 503, "message": "Overloaded"}}, "outage"),
        ({"error": {"code": -32603, "message": "Internal error", "data": {"details": "500 broken"}}}, "outage"),
        ({"error": {"code": -32603, "message": "Internal error: connection refused"}}, "outage"),
        ({"error": {"code": 400, "message": "exceeds the maximum number of tokens"}}, "work"),
        ({"error": {"code": -32603, "message": "Tool-call loop protection stopped this turn."}}, "work"),
        ({"error": {"code": -32603, "message": "You have hit your usage limit"}}, "outage"),
        ({"error": {"code": 404, "message": "No such model on this network"}}, "setup"),
        ({"stop_reason": "refusal"}, "setup"),
        ({"stop_reason": "max_tokens"}, "work"),
        ({"stop_reason": "cancelled"}, "work"),
    ],
)
def test_each_failure_has_its_kind(result, kind):
    assert read({"type": "result"} | result).failure.kind == kind


def test_a_resumed_session_is_charged_only_for_what_it_adds():
    update = {"sessionUpdate": "usage_update", "used": 70, "cost": {"amount": 0.75, "currency": "USD"}}
    turn = {"type": "usage", "usage": {"totalTokens": 120, "inputTokens": 90, "outputTokens": 20}}

    usage = read({"update": update}, turn, resumed=Session(agent="a", id="s", cost_usd=0.5)).usage

    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (100, 20, 0.25)
    assert read({"update": update}, exit=Exit("stopped")).usage.tokens == 70
