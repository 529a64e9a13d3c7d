from pathlib import Path

from harness.cli.commands.plan import show_loaded
from harness.cli.options import Json, given_fields
from harness.cli.task_fields import NO_FIELDS, TaskFields
from harness.project.project import Project
from harness.tasks.plans.loading import add_task


def add(
    title: str, /, *, id: str | None = None, fields: TaskFields = NO_FIELDS, paused: bool = False, json: Json = False
) -> None:
    """
    Parameters
    ----------
    title
        What to do, in a line.
    id
        By default, made from the title.
    paused
        Keep it from starting, until `edit --unpause` or a run that names it.
    """
    written = fields.as_written() | given_fields(id=id, paused=paused or None)
    show_loaded(add_task(Project.at(Path.cwd()), title, written), json=json, is_paused=paused)
