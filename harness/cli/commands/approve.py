from pathlib import Path

from harness.cli.board import show_task_states
from harness.cli.options import Json, TaskArguments, Why
from harness.project.project import Project
from harness.tasks import decisions


def approve(
    tasks: TaskArguments,
    /,
    *,
    why: Why = None,
    candidate: str | None = None,
    overrule: bool = False,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    candidate
        Refuse unless the task's candidate is still this commit.
    overrule
        Approve in place of the model reviews. Checks must still pass, and the receipt says what you did.
    """
    project = Project.at(Path.cwd())
    decisions.approve(project, tasks, why, candidate=candidate, overrule=overrule)
    show_task_states(project.ledger.database, tasks, json=json)
