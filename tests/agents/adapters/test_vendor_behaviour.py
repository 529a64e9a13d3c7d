"""Errors, costs and settings of Codex and Claude Code that differ by account, version or system."""

import json
import shlex

import pytest

from tests.agents.adapters.test_readings import INIT, RESULT, read
from tests.support.model import HttpError, Say


def assert_owner_is_asked_at_once(project, agent, words):
    project.configure(limits={"retry_delay": "10ms", "outages": 1})
    project.add("greet")

    project.run(code=1)

    [set_aside] = project.events("agent.set-aside")
    assert set_aside["until"] is None and words in set_aside["reason"]
    assert [item["next"] for item in project.status()["inbox"]] == [f"harness agents --retry {agent}"]


def test_a_plan_that_lacks_codex_is_no_outage(project, hire):
    hire("codex", "build", HttpError(429, "usage_not_included"))

    assert_owner_is_asked_at_once(project, "codex", "upgrade to Plus")


def test_a_key_that_codex_was_not_given_is_no_outage(project, hire):
    hire("codex", "build", Say("Never asked."))
    del project.policy["agents"]["codex"]["env"]["SCRIPTED_KEY"]

    assert_owner_is_asked_at_once(project, "codex", "Missing environment variable")


def test_an_organisation_that_claude_may_not_use_is_no_outage(project, hire):
    message = "OAuth authentication is currently not allowed for this organization."
    hire("claude", "build", HttpError(403, "permission_error", {"message": message}))
    env = project.policy["agents"]["claude"]["env"]
    env["CLAUDE_CODE_OAUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY")

    assert_owner_is_asked_at_once(project, "claude", "subscription")


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("Your workspace is out of credits. Add credits to continue.", "account"),
        ("You hit your spend cap set in your workspace. Increase your spend cap to continue.", "account"),
        ("Your access token could not be refreshed because your refresh token was revoked.", "account"),
        ("You've hit your usage limit. Upgrade to Plus to continue using Codex, or try again later.", "outage"),
        ("stream disconnected before completion: error sending request", "outage"),
        ("Selected model is at capacity. Please try a different model.", "outage"),
        ("unexpected status 529 <unknown status code>: scripted", "outage"),
        ("request timed out", "outage"),
        ("This request has been flagged for possible cybersecurity risk.", "setup"),
        ("unsupported operation: images", "setup"),
    ],
)
def test_codex_is_waited_for_only_where_waiting_can_help(message, kind):
    assert read("codex", {"type": "turn.failed", "error": {"message": message}}).failure.kind == kind


@pytest.mark.parametrize(
    ("error", "status", "kind"),
    [
        ("account_on_hold", None, "account"),
        ("named_in_a_later_version", None, "account"),
        ("unknown", 402, "account"),
        ("unknown", 413, "setup"),
        ("model_not_found", None, "setup"),
        ("unknown", 503, "outage"),
        ("unknown", None, "outage"),
    ],
)
def test_claude_is_waited_for_only_where_waiting_can_help(error, status, kind):
    result = RESULT | {"is_error": True, "api_error_status": status}

    assert read("claude", INIT, {"type": "assistant", "error": error}, result).failure.kind == kind


def stand_in_for_claude(project, first, resumed):
    """A program that records its settings and prints these events, for versions and systems that are not here."""

    def prints(events):
        return "printf '%s\\n' " + " ".join(shlex.quote(json.dumps(event)) for event in events)

    script = f"""case "$*" in *-p*) ;; *) exit 1;; esac
        for each; do case $each in */settings.json) cp $each {project.root};; esac; done; echo x > a.txt
        case "$*" in *--resume*) {prints(resumed)};; *) {prints(first)};; esac"""
    project.edit({"claude": script, "stand-ins/bwrap": "", "stand-ins/socat": ""}, project.root)
    for needed in (project.root / "stand-ins").iterdir():  # They are looked for, and never run.
        needed.chmod(0o755)
    project.env["PATH"] += f":{project.root}/stand-ins"
    agent = {"command": ["sh", str(project.root / "claude")], "mcp": False}
    project.configure(agents={"claude": agent}, roles={"build": ["claude"]}, limits={"retry_delay": "10ms"})
    project.add("greet")


@pytest.mark.parametrize(("version", "total"), [("2.1.276", 5), ("2.1.277", 3)])
def test_a_resumed_session_is_charged_as_its_version_of_claude_counts(project, version, total):
    init = INIT | {"session_id": "s", "claude_code_version": version}
    outage = [init, {"type": "assistant", "error": "server_error"}, RESULT | {"is_error": True, "total_cost_usd": 2}]
    stand_in_for_claude(project, outage, [init, RESULT | {"total_cost_usd": 3}])

    project.run()

    assert project.task("greet")["cost_usd"] == total


def test_a_claude_builder_with_the_network_may_listen_on_macos_too(project):
    project.configure(workspace={"network": True})
    stand_in_for_claude(project, [INIT, RESULT], [])

    project.run()

    assert json.loads((project.root / "settings.json").read_text())["sandbox"]["network"]["allowLocalBinding"]
