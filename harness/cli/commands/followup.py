from pathlib import Path
from typing import Annotated

from harness.cli.loading import show_loaded
from harness.cli.options import Json, Prose, TaskArgument
from harness.project.project import Project
from harness.tasks.plans.followups import add_followup


def followup(
    task: TaskArgument,
    text: Annotated[str | None, Prose] = None,
    /,
    *,
    item: int | None = None,
    id: str | None = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    text
        What to do now. Its first line is the title.
    item
        The number of a loose end that `show` or `report` lists for the task, to make the task of.
    id
        By default, the earlier task's with a number.
    """
    show_loaded(add_followup(Project.at(Path.cwd()), task, text, item, id), json=json)
