from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.agents.attempts import submitting
from harness.cli import output
from harness.cli.board import show_task_state
from harness.cli.options import Json, Prose, TaskArgument, Token
from harness.project.project import Project


def submit(
    task: TaskArgument,
    /,
    *,
    claim: Token = None,
    ref: str | None = None,
    name: Annotated[str | None, Parameter(name="--as")] = None,
    message: Annotated[str | None, Prose] = None,
    removes: list[str] | None = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    ref
        Commits to offer instead of the worktree. They keep their authors, and need no claim while the task has none.
    name
        Who wrote that commit, if there is no claim. By default, git's user.name.
    message
        The commit message for the worktree's files. By default, the task's title.
    removes
        A test that the change removes, renames or skips, as "NAME: REASON". Repeat for more.
    """
    project = Project.at(Path.cwd())
    candidate = submitting.submit(project, task, claim, ref, name, message, removes or ())
    output.print_notes(caveat.text for caveat in candidate.caveats)
    show_task_state(project.ledger.database, task, json=json)
