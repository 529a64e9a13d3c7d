from pathlib import Path
from typing import Annotated

from harness.cli import output
from harness.cli.board import show_task_state
from harness.cli.options import Json, Prose, TaskArgument
from harness.project.project import Project
from harness.tasks import decisions, steering


def steer(task: TaskArgument, text: Annotated[str, Prose], /, *, json: Json = False) -> None:
    """
    Parameters
    ----------
    text
        What its builder should do. Later rounds and the reviewer are told too.
    """
    project = Project.at(Path.cwd())
    steering.steer(project, task, text)
    output.print_notes(decisions.list_path_limits(project, [task]))
    show_task_state(project.ledger.database, task, json=json)
