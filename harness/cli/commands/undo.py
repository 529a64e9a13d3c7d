from pathlib import Path

from harness.agents.attempts.prebuilt import undo_task
from harness.cli.board import show_task_state
from harness.cli.options import Json, TaskArgument, Why
from harness.project.project import Project


def undo(task: TaskArgument, /, *, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    show_task_state(project.ledger.database, undo_task(project, task, why), json=json)
