"""Identifies tasks from `add` or a checklist by their titles, so that none replaces another by accident."""

import itertools
from collections.abc import Container, Mapping, Sequence
from difflib import get_close_matches

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId, digest
from harness.model.base.redaction import redact_record
from harness.model.base.text import slug
from harness.model.config.plan import TaskSpec
from harness.model.records.events import TaskAdded, TaskEdited
from harness.model.tasks.task import Task


def choose_id(tx: Writer, title: str, wanted: str) -> str:
    """Return the id of the task with this title, or else `wanted` if that is free and reveals no secret.

    Otherwise derive an id from the redacted title.
    """
    stored = tx.secrets.redact_text(title)
    plain, distinct = slug(stored), f"{slug(stored)}-{digest(stored)[:6]}"
    known = (id for id in (plain, distinct) if (task := tx.find_task(id)) and stored in _list_titles(task))
    wanted = wanted if stored == title else plain
    return next(known, distinct if tx.find_task(wanted) else wanted)


def find_free_id(stem: str, taken: Container[str], first: int = 1) -> TaskId:
    """Return the first id that is not taken among `stem`, `stem-2`, `stem-3` and so on, from the `first` of those."""
    ids = (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(first))
    return TaskId(next(id for id in ids if id not in taken))


def _list_titles(task: Task) -> tuple[str, str]:
    return task.spec.title, task.planned_spec.title


def merge_fields(reader: Reader, fields: Mapping[str, object]) -> dict[str, object]:
    """Return a task's fields, taking those that are not given from the board. Giving one cap never lifts another."""
    if not (earlier := reader.find_task(str(fields.get("id")))):
        return dict(fields)
    written = earlier.spec.model_dump() | dict(fields)
    if isinstance(caps := fields.get("budget"), dict):
        written["budget"] = earlier.spec.budget.model_dump() | caps
    return written


def refuse_title_clash(tx: Writer, spec: TaskSpec) -> None:
    """Refuse to replace what the owner asked of a task only because a new one has the same title."""
    if not (earlier := tx.find_task(spec.id)):
        return
    is_same = earlier.spec.digest == redact_record(spec, tx.secrets).digest
    if not (is_same and set(spec.covers).issuperset(earlier.spec.covers)):
        edit = "" if earlier.delivery.landed else f", or --id {spec.id} to edit that one"
        raise Refused("task.exists", _describe_clash(earlier), f"give --id with a new name to add this one{edit}")


def resolve_checklist(tx: Writer, items: Sequence[TaskSpec], source: str) -> tuple[TaskSpec, ...]:
    """Turn a checklist's items into tasks. What an item does not say stays as the board has it."""
    specs = tuple(_resolve_item(tx, item, source) for item in items)
    new, listed = [spec.title for spec in specs if not tx.find_task(spec.id)], {spec.id for spec in specs}
    for task in (task for task in (tx.open_tasks() if new else ()) if task.id not in listed and tx.rejections(task)):
        if reworded := get_close_matches(task.spec.title, new, 1, 0.85):
            message = f'{source}: "{reworded[0]}" looks like a new title for {task.id}, which you rejected.'
            raise Refused("plan.reworded-task", message, f"put its title back, or first: harness cancel {task.id}")
    return specs


def _resolve_item(tx: Writer, item: TaskSpec, source: str) -> TaskSpec:
    given = item.model_dump(exclude_defaults=True) | {"id": choose_id(tx, item.title, item.id)}
    if (task := tx.find_task(given["id"])) and task.delivery.landed:  # Notes beneath work that is done ask for nothing.
        return task.spec
    brief = tx.secrets.redact_text(item.brief)
    if task and brief not in ("", task.planned_spec.brief) and task.spec.brief not in ("", brief):
        versions = (event for event in tx.events(task.id) if isinstance(event, TaskAdded | TaskEdited))
        if not any(event.by_checklist and event.spec.brief == task.spec.brief for event in versions):
            hint = f"reword the item, or edit that task with harness edit {task.id}"
            raise Refused("task.exists", f"{source}: {_describe_clash(task)}", hint)
    return TaskSpec.model_validate(merge_fields(tx, given))


def _describe_clash(task: Task) -> str:
    return f'a different task with this title is on the board: "{task.id}", which is {task.state}.'
