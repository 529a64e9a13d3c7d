from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.cli.board import show_task_state
from harness.cli.commands.message import show_sent
from harness.cli.options import Json, TaskArgument, Why
from harness.memory import callers, messages
from harness.project.project import Project
from harness.tasks import decisions
from harness.tasks.delivery import INBOX_PREFIX

Reply = Annotated[str | None, Parameter(help="Your reply. It may be given with --why instead.")]


def answer(task: TaskArgument, text: Reply = None, /, *, why: Why = None, json: Json = False) -> None:
    project = Project.at(Path.cwd())
    reply = "\n".join(filter(None, (text, why)))
    if task.startswith(INBOX_PREFIX):
        show_sent(messages.send(project, callers.identify_caller(project), {"text": reply, "answers": task}), json=json)
    else:
        decisions.answer(project, task, reply)
        show_task_state(project.ledger.database, task, json=json)
