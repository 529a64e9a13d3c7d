import sys
from dataclasses import replace
from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.cli.output import columns, say
from harness.model.config.kinds import Land
from harness.model.config.policy import ForgeKind
from harness.project.project import Project
from harness.tools.onboarding.init import initialise
from harness.tools.onboarding.proposal import propose_policy


def init(
    *,
    yes: bool = False,
    target: str | None = None,
    check: str | None = None,
    land: Land | None = None,
    forge: ForgeKind | None = None,
    ci: bool = False,
    ci_source: str | None = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    yes
        Accept what was detected, and ask nothing.
    target
        The branch that work lands on.
    check
        The command that runs the tests. A policy that has a check already keeps its own.
    land
        With `branch`, work waits on harness/next until you promote it. With `pull-request`, people merge it.
    forge
        The kind of forge that the remote is on, unless it is github.com, gitea.com or codeberg.org.
    ci
        Also write a workflow that verifies each pull request's receipt.
    ci_source
        What that workflow installs with pip, such as a git URL with a commit.
    """
    project = Project.at(Path.cwd())
    proposal = propose_policy(project, target)
    if sys.stdin.isatty() and not (yes or json or proposal.exists):
        check = check or _ask_user("Command that runs the tests", proposal.recipe.check)
        question = f"Look at work on a preview branch before {proposal.target} moves? (y/n)"
        land = land or ("branch" if str(_ask_user(question, "n")).lower().startswith("y") else "direct")
    proposal = replace(proposal, check=check, land=land, forge=forge, ci=ci or bool(ci_source), ci_source=ci_source)
    done = initialise(project, proposal)
    if json:
        output.print_json(done)
        return
    say(f"{'Wrote' if done.created else 'Updated' if done.changed else 'Nothing to change in'} {done.path}")
    agents = ", ".join(done.agents) or "none"
    setup = [["set-up", proposal.gate.recipe.setup]] if done.created and proposal.gate.recipe.setup else []
    checks = [["check", run] for run in done.checks.values() or ["none"]]
    columns([["target", done.target], *setup, *checks, ["agents", agents]], indent=2)
    if done.workflow:
        say(f"Wrote {done.workflow}")
    output.print_notes(done.notes, stderr=False)
    output.next_command(done.next)


def _ask_user(question: str, default: str | None) -> str | None:
    try:
        return input(f"{question} [{default}]: " if default else f"{question}: ").strip() or default
    except EOFError:
        return default
