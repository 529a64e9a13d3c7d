from pathlib import Path

from harness.cli.board import show_task_state
from harness.cli.options import Json, TaskArgument, Why
from harness.project.project import Project
from harness.tasks import decisions


def cancel(task: TaskArgument, /, *, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    decisions.cancel(project, task, why)
    show_task_state(project.ledger.database, task, json=json)
