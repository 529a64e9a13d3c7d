from pathlib import Path

from harness.cli.loading import show_loaded
from harness.cli.options import Json, given_fields
from harness.cli.task_fields import NO_FIELDS, TaskFields
from harness.project.project import Project
from harness.tasks.plans.attaching import attach_file
from harness.tasks.plans.loading import add_task


def add(
    title: str,
    /,
    *,
    id: str | None = None,
    fields: TaskFields = NO_FIELDS,
    attach: list[Path] | None = None,
    paused: bool = False,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    title
        What to do, in a line.
    id
        By default, made from the title.
    attach
        A file for its builder and reviewer, such as a screenshot or a log. Repeat for more.
    paused
        Keep it from starting, until `edit --unpause` or a run that names it.
    """
    project = Project.at(Path.cwd())
    files = [attach_file(project, path).model_dump() for path in attach or ()]
    written = fields.as_written() | given_fields(id=id, attach=files or None, paused=paused or None)
    show_loaded(add_task(project, title, written), json=json, is_paused=paused)
