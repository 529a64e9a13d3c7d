from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.cli import board, output, progress
from harness.cli.imports import show_import
from harness.cli.loading import describe_loaded
from harness.cli.options import Json, Workers
from harness.cli.output import columns, heading, tell
from harness.lane.receipts.verifying import suggest_push
from harness.model.base.text import listing
from harness.project.project import Project
from harness.project.workspace.containment import explain_missing_sandbox
from harness.scheduler import run as controller
from harness.scheduler.dry_run import DryRun, rehearse_run
from harness.scheduler.naming import admit_named, split_arguments
from harness.scheduler.preflight import find_warnings, require_task_budgets_hold
from harness.scheduler.table_repair import call_with_repair
from harness.tasks.plans.attaching import read_with_attachments
from harness.tasks.plans.loading import load_plan


def run(
    words: Annotated[list[str] | None, Parameter(name="FILE-OR-TASKS")] = None,
    /,
    *,
    workers: Workers = None,
    watch: bool = False,
    standby: bool = False,
    dry_run: bool = False,
    json: Json = False,
) -> int:
    """
    Parameters
    ----------
    words
        A plan to load first, the tasks to run, or both. Named tasks are unpaused, and only they and what they need run.
    watch
        Keep going as tasks arrive and as you answer, until stopped.
    standby
        If a controller is running, wait for it to end or stop responding, and then take over.
    dry_run
        Show what would start, with which agent, and why the rest waits. The board is not changed.
    """
    project = Project.at(Path.cwd())
    project.repository.objects.warm()
    file, only = split_arguments(project, words or ())
    if dry_run:
        _print_warnings(project)
        _show_dry_run(rehearse_run(project, file, workers, only), json=json)
        return 0
    plan = read_with_attachments(project, file) if file else None

    def load_and_run() -> controller.RunSummary:
        controller.require_fit_to_run(project)
        for line in describe_loaded(load_plan(project, *plan)) if plan else ():
            tell(line)
        require_task_budgets_hold(project, project.base())
        if only and (unpaused := admit_named(project, only)):
            tell(f"Unpaused: {listing(unpaused, 30)}")
        _print_warnings(project)
        with progress.follow_progress(project) as follow:
            return controller.run(project, workers, follow, watch=watch, standby=standby, only=only)

    summary = call_with_repair(project, load_and_run)
    if json:
        output.print_json(summary)
    else:
        progress.show_summary(summary, only)
        if summary.landings and (push := suggest_push(project)):
            output.say(("Nothing was pushed. To publish it with its receipts: ", "dim"), push)
        output.next_command(board.suggest_next(summary) or ("harness verify" if summary.landings else None))
    return 0 if summary.has_succeeded(only) else 1


def _print_warnings(project: Project) -> None:
    base = project.base()
    for warning in filter(None, (*find_warnings(project, base), explain_missing_sandbox(base.policy.sandbox))):
        output.warn(f"{warning}.")


def _show_dry_run(planned: DryRun, *, json: bool) -> None:
    if json:
        output.print_json(planned)
        return
    show_import(planned.imported)
    output.say(("Would start" if planned.start else "Nothing would start", "bold"))
    columns(([(s.task, "bold"), s.operation, s.agent or "", (s.reason, "dim")] for s in planned.start), indent=2)
    if planned.wait:
        heading("Would wait")
        columns(([(each.task, "bold"), each.reason] for each in planned.wait), indent=2)
    if planned.problems:
        heading("A real run would refuse to begin")
        output.block("\n".join(planned.problems), indent=2, style="yellow")
