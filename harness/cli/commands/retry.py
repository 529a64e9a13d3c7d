from pathlib import Path

from harness.cli import output
from harness.cli.board import show_task_states
from harness.cli.options import Json, TaskArguments, Why
from harness.project.project import Project
from harness.tasks import decisions


def retry(tasks: TaskArguments, /, *, why: Why = None, fresh: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    fresh
        Discard its work so far, so that the next build starts from nothing.
    """
    project = Project.at(Path.cwd())
    decisions.retry(project, tasks, why, fresh=fresh)
    output.print_notes(decisions.list_path_limits(project, tasks) if why else ())
    show_task_states(project.ledger.database, tasks, json=json)
