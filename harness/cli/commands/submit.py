from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.agents.attempts import submitting
from harness.cli import output
from harness.cli.board import show_task_state
from harness.cli.options import Json, TaskArgument, Token
from harness.project.project import Project


def submit(
    task: TaskArgument,
    /,
    *,
    claim: Token = None,
    ref: str | None = None,
    name: Annotated[str | None, Parameter(name="--as")] = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    ref
        A commit to offer instead of the worktree. It needs no claim while the task is unclaimed.
    name
        Who wrote that commit, if there is no claim. By default, git's user.name.
    """
    project = Project.at(Path.cwd())
    output.print_notes(caveat.text for caveat in submitting.submit(project, task, claim, ref, name).caveats)
    show_task_state(project.ledger.database, task, json=json)
