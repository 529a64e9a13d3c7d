from pathlib import Path

from harness.cli.board import show_task_states
from harness.cli.options import Json, TaskArguments, Why
from harness.project.project import Project
from harness.tasks import decisions


def cancel(tasks: TaskArguments, /, *, why: Why = None, done: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    done
        It was done elsewhere. It counts as landed, so the tasks that come after it can start.
    """
    project = Project.at(Path.cwd())
    if done:
        decisions.close(project, tasks, why)
    else:
        decisions.cancel(project, tasks, why)
    show_task_states(project.ledger.database, tasks, json=json)
