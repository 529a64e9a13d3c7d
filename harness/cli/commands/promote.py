from pathlib import Path

from harness.cli import board, output, progress
from harness.cli.options import Json, Why
from harness.project.project import Project
from harness.scheduler import run as controller


def promote(*tasks: str, commit: str | None = None, why: Why = None, json: Json = False) -> int:
    """
    Parameters
    ----------
    tasks
        By default, all that are previewed.
    commit
        Refuse unless the preview is still this commit, the one that you looked at.
    """
    project = Project.at(Path.cwd())
    controller.require_fit_to_run(project, "promote a task")
    with progress.follow_progress(project) as follow:
        summary = controller.promote(project, tasks, why, commit, follow)
    if json:
        output.print_json(summary)
    else:
        progress.show_summary(summary)
        output.next_command(board.suggest_next(summary) or "harness verify")
    return 0 if all(task.landed for task in summary.tasks if task.id in summary.promoted) else 1
