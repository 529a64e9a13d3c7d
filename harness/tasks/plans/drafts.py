"""Lets the owner edit a task as a file. The file is kept until its text is on the board, so nothing typed is lost."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import tomlkit

from harness.model.base import documents
from harness.model.base.errors import BadInput, HarnessError, Refused
from harness.model.config.plan import TaskSpec
from harness.model.tasks.edits import apply_changes
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process.files import write_atomically
from harness.system.process.lock import Lock
from harness.tasks.plans.editing import Edited, require_editable, rewrite_tasks

_HEADER = "# Save and quit to change the task. Empty the file to leave it as it is.\n"
_ALWAYS_SHOWN = {"brief", "criteria", "after", "paths", "priority", "paused"}


def edit_as_file(project: Project, task_id: str, open_editor: Callable[[Path], None]) -> Edited:
    """Have the owner edit a task's draft, and apply the fields that they changed.

    A draft that was refused before is opened again. Emptying it changes nothing.
    """
    require_owner("edit a task")
    with project.ledger.read() as reader:
        spec = require_editable(reader.task(task_id)).spec
    draft, original = (project.repository.state / "drafts" / f"{spec.id}.{suffix}" for suffix in ("toml", "json"))
    if not (lock := Lock.try_acquire(draft.with_suffix(".lock"))):
        raise Refused("edit.open", f"{spec.id} is open in another editor.", "close that one first")
    with lock:
        shown = _start_draft(spec, draft, original)
        try:
            open_editor(draft)
            edit = _apply_draft(project, shown, draft)
        except HarnessError as error:
            if _has_typed_text(draft, shown):
                kept = f"Your text is kept in {draft}, and `harness edit {spec.id}` opens it again"
                error.hint = "\n".join(filter(None, (error.hint, kept)))
            raise
        draft.unlink(missing_ok=True)
        original.unlink(missing_ok=True)
    return edit


def _start_draft(spec: TaskSpec, draft: Path, original: Path) -> TaskSpec:
    """Write a draft unless there is one with typed text, and return the version of the task that it began from."""
    earlier = spec
    with suppress(ValueError):
        earlier = TaskSpec.model_validate_json(_read(original))
    if _has_typed_text(draft, earlier):
        return earlier
    write_atomically(original, spec.model_dump_json().encode())
    write_atomically(draft, _format(spec).encode())
    return spec


def _has_typed_text(draft: Path, shown: TaskSpec) -> bool:
    return _read(draft) not in (b"", _format(shown).encode())


def _apply_draft(project: Project, shown: TaskSpec, draft: Path) -> Edited:
    """Apply what was changed in the draft, and leave any other field as the board has it by now."""
    data = _read(draft)
    if not (written := documents.parse(data, str(draft), "plan")):
        return Edited(shown, shown, discarded_work=False)
    source = documents.Source(str(draft), data)
    typed = documents.validate(TaskSpec, {"id": shown.id} | written, source, "plan")
    if typed.id != shown.id:
        raise BadInput("edit.id", f"{documents.locate(source, 'id')}: a task's id cannot change.", "remove that line")
    return rewrite_tasks(project, [shown.id], lambda now: [apply_changes(shown, typed, now[0])])[0]


def _read(file: Path) -> bytes:
    with suppress(FileNotFoundError), file.open("rb") as stream:
        return stream.read(documents.LARGEST + 1)
    return b""


def _format(spec: TaskSpec) -> str:
    """Return a task as TOML, with a comment that names the keys that it leaves out."""
    usual = spec.model_dump(mode="json", include=_ALWAYS_SHOWN)
    given = usual | spec.model_dump(mode="json", exclude_defaults=True, exclude={"id"})
    others = [name for name in TaskSpec.model_fields if name not in given and name != "id"]
    fields = {name: _format_value(given[name]) for name in TaskSpec.model_fields if name in given}
    return f"{_HEADER}# Its other keys are {', '.join(others)}.\n\n{tomlkit.dumps(fields)}"


def _format_value(value: object) -> object:
    """Return a value as it is easiest to edit: text on its own lines, and a list with an item on each."""
    if isinstance(value, str) and "\n" in value and "\r" not in value:
        lines = (json.dumps(line, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f") for line in value.split("\n"))
        return tomlkit.value('"""\n' + "\n".join(lines) + '"""')
    if isinstance(value, dict):  # Under a [table]'s heading, a key that is typed at the end would belong to that.
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list) and value:
        items = tomlkit.array()
        items.extend(value)
        return items.multiline(multiline=True)
    return value
