from pathlib import Path

from harness.cli import board, output, progress
from harness.cli.options import Json, Why
from harness.controller import run as controller
from harness.project.project import Project


def promote(*tasks: str, why: Why = None, json: Json = False) -> int:
    """
    Parameters
    ----------
    tasks
        By default, all that are previewed.
    """
    project = Project.at(Path.cwd())
    controller.require_fit_to_run(project, "promote a task")
    with progress.following(project) as follow:
        summary = controller.promote(project, tasks, why, follow)
    if json:
        output.document(summary)
    else:
        progress.show_summary(summary)
        output.next_command(board.next_for(summary) or "harness verify")
    return 0 if all(task.landed for task in summary.tasks if task.id in summary.promoted) else 1
