from pathlib import Path

from harness.agents.attempts.undoing import undo_task
from harness.cli import output
from harness.cli.board import show_task_state
from harness.cli.options import Json, TaskArgument, Why
from harness.model.base.text import listing
from harness.project.project import Project


def undo(task: TaskArgument, /, *, why: Why = None, dry_run: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    dry_run
        Say what would be reverted, and which landed tasks were built on it. Add no task.
    """
    project = Project.at(Path.cwd())
    found = undo_task(project, task, why, dry_run=dry_run)
    if dry_run and json:
        output.print_json(found)
        return
    for later, reason in found.built_on_it.items():
        output.warn(f"{later} has landed since, and may depend on {listing(found.undoes)}: {reason}.")
    if dry_run:
        output.say(f"{found.id} would revert {listing(commit[:10] for commit in found.commits)}.")
        return
    if found.built_on_it:
        output.warn(f"nothing is spent until a run takes it up. To think again: harness cancel {found.id}")
    show_task_state(project.ledger.database, found.id, json=json)
