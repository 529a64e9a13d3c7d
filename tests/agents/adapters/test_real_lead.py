"""The `lead` arm of a trial, with the real binaries on a scripted model."""

import pytest
import tomlkit

from tests.support import binaries
from tests.support.model import Say, ScriptedModel, Shell
from tests.support.project import approves
from tests.support.suites import BY_HAND, NOTHING, Suite, measured

BUILD = 'git worktree add -q -b a "$TRIAL_WORK/a" && trial-build --background a "$TRIAL_WORK/a" && trial-wait'
LAND = """(cd "$TRIAL_WORK/a" && git add -A && git commit -qm 'Task: a' && trial-check . a && trial-review a .) &&
git merge -q --ff-only a"""


@pytest.mark.parametrize("vendor", ["codex", "claude"])
def test_a_real_lead_coordinates_the_same_workers(project, vendor):
    suite, model = Suite(project), ScriptedModel(Shell(BUILD), Shell(LAND), Say("All is merged."))
    agent = getattr(binaries, vendor)(model, project.root / "vendor-home")
    (project.home / "settings.toml").write_text(tomlkit.dumps({"agents": {vendor: agent}}))

    try:
        project.refused("trial.no-cap", *suite.words(f"lead:{vendor}", BY_HAND), code=2)
        report = suite.run(f"lead:{vendor}", BY_HAND, "--max-tokens", "1000000")
    finally:
        model.close()

    assert "Write a.txt" in model.heard(0) and "Approved." in model.heard(2)
    assert [span["role"] for span in report["runs"][0]["spans"]] == ["lead", "build", "check", "review"]
    assert measured(report, "completed") == [1, 1] and measured(report, "coordination_tokens")[0] > 0
    assert "version unknown" not in report["protocol"]["agents"][vendor]


def test_claude_code_builds_behind_the_probe_which_sees_its_prompt(project):
    suite, model = Suite(project), ScriptedModel(Shell("echo right > a.txt"), Say("Done."))
    agent = binaries.claude(model, project.root / "vendor-home") | {"mcp": False, "start_time": 20}
    suite.policy |= {"agents": {"claude": agent, "second": {"command": ["sh", "-c", approves()], "family": "other"}}}
    suite.policy |= {"roles": {"build": ["claude"], "review": ["second"]}}
    suite.plan["task"][0]["brief"], suite.script = 'Say "right".\nSay no more.', None

    try:
        report = suite.run("harness", NOTHING, "--live", "--max-tokens", "1000000")
    finally:
        model.close()

    build = next(span for run in report["runs"] for span in run["spans"] if span["role"] == "build")
    assert build["has_brief"] and measured(report, "completed") == [1, 0]
