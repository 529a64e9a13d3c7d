from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.cli import output
from harness.cli.board import show_task_states
from harness.cli.editor import open_editor
from harness.cli.options import Json, Prose, TaskArguments, given_fields
from harness.cli.task_fields import NO_FIELDS, TaskFields
from harness.model.base.errors import BadInput
from harness.model.base.text import one_line
from harness.model.config.plan import TaskSpec
from harness.project.project import Project
from harness.tasks.plans.drafts import edit_as_file
from harness.tasks.plans.editing import Changes, Edited, edit_tasks


def edit(
    tasks: TaskArguments,
    /,
    *,
    title: Annotated[str | None, Prose] = None,
    fields: TaskFields = NO_FIELDS,
    follows: str | None = None,
    drop_after: list[str] | None = None,
    clear: list[str] | None = None,
    pause: Annotated[bool, Parameter(alias="--paused")] = False,
    unpause: bool = False,
    fresh: bool = False,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    title
        What to do, in a line.
    follows
        A task whose brief, diff and findings its builder is given.
    drop_after
        A task that it no longer comes after. Repeat for more.
    clear
        A key of the task to put back to its default, such as paths or usd. Repeat for more.
    pause
        Start nothing more for it, and do not land it. A build that is running finishes.
    unpause
        Let it go on.
    fresh
        Discard its work so far, so that the next build starts from nothing. Alone, this opens no editor.
    """
    if pause and unpause:
        raise BadInput("usage", "--pause and --unpause contradict each other.", "harness edit --help")
    project = Project.at(Path.cwd())
    given = fields.as_written() | given_fields(title=title, follows=follows, paused=pause if pause or unpause else None)
    if given or clear or drop_after or fresh:
        edits = edit_tasks(project, tasks, Changes(given, clear or (), drop_after or ()), fresh=fresh)
    elif len(tasks) == 1:
        edits = [edit_as_file(project, tasks[0], open_editor)]
    else:
        raise BadInput("usage", "the editor takes one task at a time.", "name one, or give the changes as options")
    for each in () if json else edits:
        _show_edit(each)
    show_task_states(project.ledger.database, tasks, json=json)


def _show_edit(edit: Edited) -> None:
    id = edit.after.id
    output.say(f"Changed {id}:" if edit.fields else f"No field of {id} was changed.")
    output.print_fields((name, f"{_quote(edit.before, name)} -> {_quote(edit.after, name)}") for name in edit.fields)
    if edit.discarded_work:
        output.say(f"Its earlier work is not built on. `harness show {id}` lists the refs that keep it.")


def _quote(spec: TaskSpec, field: str) -> str:
    value = spec.model_dump(mode="json", exclude_none=True).get(field)
    return "none" if value in (None, "", [], {}) else one_line(dumps(value, ensure_ascii=False), 70)
