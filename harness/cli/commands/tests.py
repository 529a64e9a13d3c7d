from pathlib import Path

from harness.cli import output
from harness.cli.loading import show_loaded
from harness.cli.options import Json
from harness.cli.output import columns, heading, say
from harness.gate.results.overview import CheckTests, add_mending_task, read_target_tests
from harness.model.base.text import format_place, one_line
from harness.model.tasks.states import MEND
from harness.project.project import Project


def tests(*, mend: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    mend
        Add the task that mends the failing ones. It is not held by them.
    """
    project = Project.at(Path.cwd())
    if mend:
        show_loaded(add_mending_task(project), json=json)
        return
    found = read_target_tests(project)
    if json:
        output.print_json(found)
        return
    for check in found.checks:
        _show_check(
            check, found.target if check.commit == found.tip else f"{check.commit or '':.10}, an earlier commit"
        )
    output.next_command(MEND if any(check.failing for check in found.checks) else None)


def _show_check(check: CheckTests, where: str) -> None:
    counts = f"{check.passed:,} passed, {check.failed:,} failed and {check.skipped:,} skipped on {where}"
    say((check.check, "bold"), ": ", counts if check.commit else "it has not been run on the target yet")
    if check.failing:
        heading("Failing")
        columns(([(format_place(f.path, f.line), "dim"), one_line(f.text)] for f in check.failing), indent=2)
    if check.flaky:
        heading("Flaky")
        columns(([f"failed {each.failures} of {each.runs}", one_line(each.test)] for each in check.flaky), indent=2)
    if check.slowest:
        heading("Slowest")
        columns(([f"{seconds:.2f}s", one_line(test)] for test, seconds in check.slowest.items()), indent=2)
