from pathlib import Path

from harness.agents.attempts import external
from harness.cli.board import show_where
from harness.cli.options import Json, TaskArgument, Token, Why
from harness.project.project import Project


def release(task: TaskArgument, /, *, claim: Token = None, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    external.release(project, task, claim, why)
    show_where(project.ledger.database, task, json=json)
