from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.board import decisions
from harness.cli.board import show_where
from harness.cli.options import Json, TaskArgument, Why
from harness.project.project import Project

Reply = Annotated[str | None, Parameter(help="Your reply. It may be given with --why instead.")]


def answer(task: TaskArgument, text: Reply = None, /, *, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    decisions.answer(project, task, "\n".join(filter(None, (text, why))))
    show_where(project.ledger.database, task, json=json)
