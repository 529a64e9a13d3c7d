from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from harness.cli import output
from harness.cli.commands import trial_paired
from harness.cli.options import Json
from harness.cli.output import columns, heading, say
from harness.gate import reviewer_trial
from harness.model.base.text import count
from harness.project.project import Project
from harness.system.process.launch import Control

trial = App(name="trial")
for command in (trial_paired.run, trial_paired.sample, trial_paired.new, trial_paired.suites):
    trial.command(command)


@trial.command
def reviewers(
    *,
    reviewer: list[str] | None = None,
    cases: Annotated[int, Parameter(validator=validators.Number(gte=2, lte=1000))] = 20,
    seed: int | None = None,
    rescore: bool = False,
    json: Json = False,
) -> int:
    """Put defects into changes that really landed, mix in clean ones, and see what each reviewer catches.

    Parameters
    ----------
    reviewer
        By default, all of the policy's. Repeat for more.
    cases
        How many changes each is asked to review, 20 by default. Each is a paid call.
    seed
        Picks the cases. By default it follows from the target's commit.
    rescore
        Use every case of the earlier trials instead, as after a change of model or prompt.
    """
    project = Project.at(Path.cwd())
    chosen = (
        reviewer_trial.read_archived_cases(project)
        if rescore
        else reviewer_trial.draw_fresh_cases(project, cases, seed)
    )
    result = reviewer_trial.measure_reviewers(project, reviewer or (), chosen, Control(), _progress)
    if json:
        output.print_json(result)
    else:
        _show(result)
    return 0 if all(each.is_sound for each in result.reviewers) else 1


def _progress(done: int, total: int) -> None:
    output.tell((f"case {done + 1} of {total}", "dim"))


def _show(result: reviewer_trial.ReviewerTrial) -> None:
    say(
        (
            f"{count(result.seeded, 'seeded case')} and {result.clean} clean, from {count(result.changes, 'commit')}",
            "bold",
        )
    )
    before = {each.reviewer: str(each.caught) for each in result.before}
    titles = ("reviewer", "model", "caught", "at the right line", "false alarms", "no verdict", "caught before")
    rows: list[list[output.Part]] = [[(title, "dim") for title in titles]]
    for each in result.reviewers:
        figures = str(each.caught), str(each.located.count), str(each.false_alarms), str(each.unanswered)
        rows.append([(each.reviewer, "bold"), each.model or "", *figures, before.get(each.reviewer, "")])
    columns(rows)
    if pairs := [each for each in result.overlaps if each.if_independent is not None]:
        heading("Missed by both")
        columns(
            (
                [" and ".join(p.reviewers), str(p.both_missed), f"{p.if_independent:.0%} if they were unrelated"]
                for p in pairs
            ),
            indent=2,
        )
    say()
    say(("The ranges are 95% intervals. Nobody has vetted the defects, and some may be harmless.", "dim"))
    for each in (each for each in result.reviewers if not each.is_sound):
        output.tell(("warning: ", "yellow"), f"{each.reviewer} gave too few verdicts for receipts to use this trial.")
    for problem in result.problems:
        output.tell(("warning: ", "yellow"), problem)
