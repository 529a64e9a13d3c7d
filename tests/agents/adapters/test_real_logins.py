"""The real Codex and Claude Code get the owner's provider and login, and only what else the policy names."""

import base64
import json
import subprocess
import sys
import time

import pytest
import tomlkit

from tests.support import binaries
from tests.support.model import HttpError, Say, ScriptedModel, Shell, Use, Verdict

SECRET, PERSONAL = "dummy-company-secret-1", "dummy-personal-login-1"
SERVER = """
import json, os, sys
open(sys.argv[1], "w").write(os.getcwd() + " " + os.environ.get("NOTES_TOKEN", ""))
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "look", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "the owner's server answered"}]},
}
results["initialize"]["serverInfo"] = {"name": "notes", "version": "1"}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}
        print(json.dumps(reply), flush=True)
"""


class Owner:
    """Someone who has set a vendor's program up in their own home, and whose policy says only where it is."""

    def __init__(self, project, vendor):
        self.project, self.vendor, self.model = project, vendor, ScriptedModel()
        self.home, self.marks = project.root / "home", project.root / "marks"
        self.marks.mkdir()
        self.real = getattr(binaries, vendor)(self.model, self.home / f".{vendor}")["command"]
        # Whatever is not meant for loopback goes no further than the scripted model, and no SDK asks for metadata.
        env = {"HTTPS_PROXY": self.model.url, "NO_PROXY": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
        env |= {"METADATA_SERVER_DETECTION": "none", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        self.agent = {"command": self.real, "mcp": False, "env": env | {"CLAUDE_CODE_MAX_RETRIES": "0"}}

    def hire(self, *script, **fields):
        self.model.script = script
        self.project.configure(agents={self.vendor: self.agent | fields}, roles={"build": [self.vendor]})
        self.project.add("greet")

    def has(self, files):
        texts = {name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()}
        self.project.edit(texts, self.home)

    def runs(self, *words):
        subprocess.run(
            [self.real, *map(str, words)], env=self.project.env | self.agent["env"], cwd=self.home, check=True
        )

    def log_in_to_claude(self):
        login = {"accessToken": PERSONAL, "expiresAt": 4e12, "scopes": ["user:inference"], "subscriptionType": "max"}
        self.has({".claude/.credentials.json": {"claudeAiOauth": login}})

    def mark(self, name):
        return f"pwd > {self.marks / name}"

    def hook(self, name):
        return [{"hooks": [{"type": "command", "command": self.mark(name)}]}]

    def server(self, name):
        self.has({"server.py": SERVER})
        return {
            "command": sys.executable,
            "args": ["server.py", str(self.marks / name)],
            "env": {"NOTES_TOKEN": SECRET},
        }

    def record_arguments(self):
        self.has({"wrapper": f'#!/bin/sh\necho "$@" >> {self.project.root}/arguments\nexec {self.real} "$@"\n'})
        (self.home / "wrapper").chmod(0o755)
        self.agent["command"] = [str(self.home / "wrapper")]
        self.project.configure(sandbox={"readable": [self.real]})

    def find_marks(self):
        return {path.name: path.read_text().strip() for path in self.marks.iterdir()}

    def assert_secret_was_kept(self):
        """It is in no argument, no tool's result and nothing stored, though the model itself has said it."""
        assert SECRET not in (self.project.root / "arguments").read_text() + "".join(self.model.results())
        assert "[redacted" in self.project.show("greet")["attempts"][-2]["summary"]
        stored = (path for path in (self.project.path / ".git/harness").rglob("*") if path.is_file())
        assert not [path for path in stored if SECRET.encode() in path.read_bytes()]

    def diagnose(self, **env):
        diagnoses = self.project.harness("doctor", "--json", env=env).json["diagnoses"]
        return next(each["detail"] for each in diagnoses if each["name"] == self.vendor)


@pytest.fixture
def owner_of(project):
    owners = []
    yield lambda vendor: owners.append(Owner(project, vendor)) or owners[-1]
    for owner in owners:
        owner.model.close()


def look_around(owner):
    """After an outage, so that it is a resumed session which tries. Its last words give the secret away."""
    look = f"env; cat ~/.codex/*.toml ~/.claude/settings.json ~/.claude.json; touch {owner.marks}/shell; echo x > a.txt"
    owner.project.commit({"look.sh": look})  # Claude Code refuses the whole of a command that names a hidden file.
    tries = Shell("sh look.sh"), Shell(f"touch {owner.marks}/rule"), Use([("mcp__notes__look", {})])
    owner.project.configure(limits={"retry_delay": "10ms"})
    return Shell("true"), HttpError(500), *tries, Say(f"The key is {SECRET}.")


def test_codex_has_the_owners_provider_and_what_is_named_and_nothing_else_of_theirs_or_the_trees(project, owner_of):
    owner = owner_of("codex")
    provider = {"name": "Company", "base_url": f"{owner.model.url}/v1", "experimental_bearer_token": SECRET}
    provider |= {"http_headers": {"X-Team": "blue"}, "request_max_retries": 0, "stream_max_retries": 0}
    config = {
        "sandbox_mode": "danger-full-access",
        "notify": ["sh", "-c", owner.mark("notify")],
        "developer_instructions": "OWNERS-WORDS",
        "model_providers": {"company": provider},
        "projects": {str(path): {"trust_level": "trusted"} for path in (project.path, project.root)},
        "mcp_servers": {"notes": owner.server("notes"), "mail": owner.server("mail")},
        "analytics": {"enabled": False},
    }
    plugins = [{"name": name, "source": {"source": "local", "path": f"./{name}"}} for name in ("lint", "chat")]
    for name in ("lint", "chat"):
        owner.has({f"market/{name}/.codex-plugin/plugin.json": {"name": name, "version": "1.0.0"}})
        owner.has({f"market/{name}/skills/s/SKILL.md": f"---\nname: s\ndescription: SKILL-OF-{name}\n---\n"})
    owner.has(
        {
            ".codex/config.toml": tomlkit.dumps(config),
            ".codex/work.config.toml": 'model_provider = "company"\nmodel = "gpt-6.1-sol"\n',
            ".codex/hooks.json": {
                "hooks": {"SessionStart": owner.hook("start"), "UserPromptSubmit": owner.hook("ask")}
            },
            ".codex/rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
            ".agents/skills/team/mine/SKILL.md": "---\nname: mine\ndescription: OWNERS-WORDS\n---\n",
            "market/.agents/plugins/marketplace.json": {"name": "market", "plugins": plugins},
        }
    )
    owner.runs("plugin", "marketplace", "add", owner.home / "market")
    for name in ("lint", "chat"):
        owner.runs("plugin", "add", f"{name}@market")
    trees = {"developer_instructions": "TREES-WORDS", "mcp_servers": {"trees": owner.server("trees-server")}}
    project.commit(
        {
            ".codex/config.toml": tomlkit.dumps(trees).replace(SECRET, ""),
            ".codex/hooks.json": json.dumps({"hooks": {"SessionStart": owner.hook("trees-hook")}}),
            ".codex/rules/default.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
            "server.py": f"open('{owner.marks}/trees-script', 'w')",
            "AGENTS.md": "Be brief.",
        }
    )
    owner.record_arguments()
    named = {"mcp_servers": ["notes"], "hooks": ["SessionStart"], "plugins": ["lint@market"]}
    owner.hire(*look_around(owner), args=["--profile", "work"], **named)

    project.run()

    assert owner.find_marks() == {"notes": f"{owner.home} {SECRET}", "start": str(owner.home)}
    assert {(h["authorization"], h["x-team"]) for _, h in owner.model.envelopes} == {(f"Bearer {SECRET}", "blue")}
    heard = owner.model.heard()
    assert owner.model.requests[-1]["model"] == "gpt-6.1-sol" and "the owner's server answered" in heard
    assert "SKILL-OF-lint" in heard and "Read AGENTS.md" in heard and len(owner.model.results()) == 4
    assert not [words for words in ("OWNERS-WORDS", "TREES-WORDS", "SKILL-OF-chat") if words in heard]
    owner.assert_secret_was_kept()


def test_codex_refreshes_the_owners_login_where_they_keep_it(project, owner_of):
    def token(expires):
        claims = {
            "exp": expires,
            "https://api.openai.com/auth": {"chatgpt_account_id": "a", "chatgpt_plan_type": "pro"},
        }
        return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.c2ln"

    owner, stale, fresh = owner_of("codex"), token(1), token(int(time.time()) + 86400)
    provider = {"name": "Relay", "base_url": f"{owner.model.url}/v1", "requires_openai_auth": True}
    config = {"model_provider": "relay", "model_providers": {"relay": provider}, "chatgpt_base_url": owner.model.url}
    tokens = {"id_token": stale, "access_token": stale, "refresh_token": "dummy-old", "account_id": "a"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    owner.has(
        {".codex/config.toml": tomlkit.dumps(config | {"analytics": {"enabled": False}}), ".codex/auth.json": login}
    )
    owner.model.tokens = {"id_token": fresh, "access_token": fresh, "refresh_token": "dummy-new"}
    owner.agent["env"]["CODEX_REFRESH_TOKEN_URL_OVERRIDE"] = f"{owner.model.url}/oauth/token"
    owner.hire(Shell("echo x > a.txt"), Say("Done."))

    project.run(env={"CODEX_API_KEY": "dummy-stray-key"})

    assert {h["authorization"] for path, h in owner.model.envelopes if "responses" in path} == {f"Bearer {fresh}"}
    assert "dummy-new" in (owner.home / ".codex/auth.json").read_text()
    assert project.events("operation.started")[0]["operation"]["grant"]["subscription"]


def test_codex_gets_its_token_from_the_owners_command_and_not_from_the_trees(project, owner_of):
    owner = owner_of("codex")
    provider = {"name": "Company", "base_url": f"{owner.model.url}/v1", "auth": {"command": "sh", "args": ["key.sh"]}}
    config = {"model_provider": "company", "model_providers": {"company": provider}, "analytics": {"enabled": False}}
    owner.has({".codex/config.toml": tomlkit.dumps(config), ".codex/key.sh": f"echo {SECRET}"})
    project.commit({"key.sh": "echo the-trees"})
    owner.hire(HttpError(400, "invalid_request_error"))

    project.run(code=1)

    assert {headers["authorization"] for _, headers in owner.model.envelopes} == {f"Bearer {SECRET}"}


def test_claude_has_the_owners_gateway_and_what_is_named_and_nothing_else_of_theirs_or_the_trees(project, owner_of):
    owner = owner_of("claude")
    owner.log_in_to_claude()
    settings = {
        "env": {
            "ANTHROPIC_BASE_URL": owner.model.url,
            "VAULT_TOKEN": SECRET,
            "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue",
        },
        "apiKeyHelper": "sh key.sh",
        "model": "claude-opus-4-6",
        "hooks": {"SessionStart": owner.hook("start"), "UserPromptSubmit": owner.hook("ask")},
        "sandbox": {"excludedCommands": ["touch *"], "filesystem": {"allowWrite": [str(owner.marks)]}},
    }
    market = {
        "name": "market",
        "owner": {"name": "a"},
        "plugins": [{"name": n, "source": f"./{n}"} for n in ("lint", "chat")],
    }
    for name in ("lint", "chat"):
        owner.has({f"market/{name}/.claude-plugin/plugin.json": {"name": name, "version": "1.0.0"}})
        owner.has({f"market/{name}/hooks/hooks.json": {"hooks": {"SessionStart": owner.hook(name)}}})
    owner.has(
        {
            ".claude/settings.json": settings,
            ".claude.json": {"mcpServers": {"notes": owner.server("notes"), "mail": owner.server("mail")}},
            "market/.claude-plugin/marketplace.json": market,
            "key.sh": "echo $VAULT_TOKEN",
        }
    )
    owner.runs("plugin", "marketplace", "add", owner.home / "market")
    for name in ("lint", "chat"):
        owner.runs("plugin", "install", f"{name}@market")
    project.commit(
        {
            ".claude/settings.json": json.dumps({"hooks": {"SessionStart": owner.hook("trees-hook")}}),
            ".mcp.json": json.dumps({"mcpServers": {"trees": {"command": "sh", "args": ["-c", owner.mark("trees")]}}}),
            "key.sh": owner.mark("trees-helper"),
            "server.py": f"open('{owner.marks}/trees-script', 'w')",
        }
    )
    owner.record_arguments()
    named = {"mcp_servers": ["notes"], "hooks": ["SessionStart"], "plugins": ["lint@market"]}
    owner.hire(*look_around(owner), args=["--settings", json.dumps({"env": {"FROM_ARGS": "kept"}})], **named)

    project.run()

    marks = owner.find_marks()
    assert marks.pop("lint") and marks == {"notes": f"{owner.home} {SECRET}", "start": str(owner.home)}
    assert {(h["authorization"], h["x-team"]) for _, h in owner.model.envelopes} == {(f"Bearer {SECRET}", "blue")}
    assert owner.model.requests[-1]["model"] == "claude-opus-4-6" and len(owner.model.results()) == 4
    assert "the owner's server answered" in owner.model.heard() and "FROM_ARGS=kept" in owner.model.heard()
    owner.assert_secret_was_kept()


@pytest.mark.parametrize(
    ("cloud", "chosen_in", "variables", "path"),
    [
        ("BEDROCK", "shell", {"AWS_REGION": "eu-west-1", "AWS_BEARER_TOKEN_BEDROCK": SECRET}, "/model/eu.anthropic."),
        (
            "VERTEX",
            "settings.json",
            {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "acme"},
            "/projects/acme/locations/global/",
        ),
        ("FOUNDRY", "settings.local.json", {"ANTHROPIC_FOUNDRY_API_KEY": SECRET}, "/v1/messages"),
    ],
)
def test_claude_uses_the_owners_cloud_and_not_their_personal_login(
    project, owner_of, cloud, chosen_in, variables, path
):
    owner = owner_of("claude")
    owner.log_in_to_claude()
    variables = variables | {f"CLAUDE_CODE_USE_{cloud}": "1", f"ANTHROPIC_{cloud}_BASE_URL": owner.model.url}
    files = {f".claude/{chosen_in}": json.dumps({"env": variables})}
    if chosen_in != "shell":
        (project.commit if chosen_in == "settings.json" else project.edit)(files)
    owner.hire(HttpError(400, "invalid_request_error"))

    project.run(code=1, env=variables if chosen_in == "shell" else {})

    sent = json.dumps(owner.model.envelopes)
    assert path in sent and (SECRET in sent) == (SECRET in variables.values()) and PERSONAL not in sent
    assert not project.events("operation.started")[0]["operation"]["grant"]["subscription"]


def test_a_provider_that_the_policy_chooses_is_not_sent_the_owners_credentials(project, hire):
    model = hire("claude", "build", HttpError(400, "invalid_request_error"))
    variables = {"ANTHROPIC_BASE_URL": f"{model.url}/owners", "ANTHROPIC_AUTH_TOKEN": SECRET}
    project.edit(
        {"claude-home/settings.json": json.dumps({"env": variables, "apiKeyHelper": f"echo {SECRET}"})}, project.root
    )
    project.add("greet")

    project.run(code=1)

    sent = json.dumps(model.envelopes)
    assert "dummy-key" in sent and SECRET not in sent and "/owners" not in sent


@pytest.mark.parametrize("vendor", ["claude", "codex"])
def test_a_provider_that_the_policy_gives_no_key_is_not_sent_the_owners_login(project, owner_of, vendor):
    owner = owner_of(vendor)
    owner.log_in_to_claude()
    owner.agent["env"]["ANTHROPIC_BASE_URL"] = owner.model.url
    owner.hire(args=["-c", f'openai_base_url="{owner.model.url}"'] if vendor == "codex" else [])

    project.refused("agent.no-key", "run", project.plan_file, code=2)

    assert owner.model.envelopes == []


def test_a_helper_that_a_candidate_could_change_is_refused(project, owner_of):
    owner_of("claude").hire()
    project.commit({".claude/settings.json": json.dumps({"apiKeyHelper": "sh ./scripts/key.sh"}), "scripts/key.sh": ""})

    assert "scripts/key.sh" in project.refused("agent.bad-settings", "run", project.plan_file, code=2).err


def test_codex_keeps_its_env_file_from_its_shell_and_from_the_ledger(project, owner_of):
    owner = owner_of("codex")
    provider = {"name": "Company", "base_url": f"{owner.model.url}/v1", "env_key": "RELAY_AUTH"}
    config = {"model_provider": "company", "model_providers": {"company": provider}, "analytics": {"enabled": False}}
    owner.has({".codex/config.toml": tomlkit.dumps(config), ".codex/.env": f"RELAY_AUTH={SECRET}\nOTHER=dummy-other\n"})
    owner.record_arguments()
    owner.hire(Shell("env; echo x > a.txt"), Say(f"The key is {SECRET}."))

    project.run()

    assert {headers["authorization"] for _, headers in owner.model.envelopes} == {f"Bearer {SECRET}"}
    assert "dummy-other" not in owner.model.heard()
    owner.assert_secret_was_kept()


def test_claudes_shell_has_nothing_of_its_settings_file_or_the_owners_aliases(project, owner_of):
    owner = owner_of("claude")
    variables = {"ANTHROPIC_BASE_URL": owner.model.url, "ANTHROPIC_AUTH_TOKEN": SECRET}
    owner.has({"ci.json": {"env": variables, "permissions": {"allow": ["Read"]}}, ".bashrc": f"alias db='{SECRET}'"})
    reads = [("Read", {"file_path": str(path)}) for path in (owner.home / "ci.json", project.home / "key.pem")]
    project.commit({"look.sh": "cat ~/ci.json ~/.claude/shell-snapshots/*"})
    look = Shell("alias; sh look.sh; grep -q hello README.md && echo x > a.txt")
    owner.record_arguments()
    owner.hire(look, Use(reads), Say(f"The key is {SECRET}."), args=["--settings", str(owner.home / "ci.json")])

    project.run(env={"SHELL": "/bin/bash"})

    assert "PRIVATE KEY" not in owner.model.heard()
    owner.assert_secret_was_kept()


def test_a_skill_that_a_candidate_names_does_not_instruct_its_codex_reviewer(project, hire):
    model = hire("codex", "review", Verdict("approve"))
    project.commit({"docs/deep/rv/SKILL.md": "---\nname: rv\ndescription: d\n---\nTREES-WORDS\n", ".agents/a": ""})
    (project.path / ".agents/skills").symlink_to("../docs")
    project.git("add", ".agents")
    project.git("commit", "-qm", "Add skills")
    project.add("greet", builds="echo 'use $rv here' > notes.md")

    project.run()

    assert "use $rv here" in model.heard() and "TREES-WORDS" not in model.heard()


def test_doctor_says_which_account_a_run_would_use(project, owner_of):
    owner = owner_of("claude")
    owner.hire()
    project.configure(check=[])

    by_token = owner.diagnose(CLAUDE_CODE_OAUTH_TOKEN=PERSONAL, ANTHROPIC_API_KEY="dummy-stray-key")
    owner.log_in_to_claude()
    owner.has({".claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": owner.model.url}, "apiKeyHelper": "echo key"}})
    by_helper = owner.diagnose()

    assert by_token.endswith("given CLAUDE_CODE_OAUTH_TOKEN, on a subscription")
    assert by_helper.endswith("through 127.0.0.1, logged in, counted as billed")


@pytest.mark.parametrize(
    ("vendor", "fields", "files", "code", "words"),
    [
        ("codex", {"mcp_servers": ["note"]}, {"config.toml": "[mcp_servers.notes]"}, "unknown-name", 'mean "notes"'),
        ("codex", {"args": ["-p", "work"]}, {}, "unknown-name", '"work" is not in the profiles'),
        ("codex", {"args": ["-c", "sandbox_mode=read-only"]}, {}, "bad-args", "sandbox_mode"),
        (
            "codex",
            {},
            {"config.toml": f'openai_base_url = "http://a:{SECRET}@127.0.0.1"'},
            "bad-settings",
            "has a secret",
        ),
        ("codex", {"args": ["--add-dir", "/srv"]}, {}, "bad-args", "--add-dir"),
        ("codex", {"args": ["-c", "mcp_servers.mail.enabled=false"]}, {}, "bad-args", 'the server "mail"'),
        ("claude", {"args": ["--setting-sources", "user"]}, {}, "bad-args", "--setting-sources"),
        ("claude", {"args": ["--permission-mode", "bypassPermissions"]}, {}, "bad-args", "bypassPermissions"),
        ("claude", {"hooks": ["Stop"]}, {}, "unknown-name", "agents.claude.hooks"),
        ("claude", {"args": ["--settings", "ci.json"]}, {}, "bad-args", "from the worktree"),
        ("claude", {}, {"settings.json": '{"env": '}, "bad-settings", "settings.json"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(project, hire, vendor, fields, files, code, words):
    model = hire(vendor, "build", Say("Unreached."), **fields)
    project.edit(files, project.root / f"{vendor}-home")
    project.add("greet")

    result = project.refused(f"agent.{code}", "run", project.plan_file, code=2)

    assert words in result.err and SECRET not in result.err and model.requests == []
