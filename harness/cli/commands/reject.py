from pathlib import Path

from harness.cli.board import show_task_states
from harness.cli.options import Json, TaskArguments, Why
from harness.project.project import Project
from harness.tasks import decisions


def reject(tasks: TaskArguments, /, *, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    decisions.reject(project, tasks, why)
    show_task_states(project.ledger.database, tasks, json=json)
