"""Tasks that are known by their title alone, from `add` or a checklist. None takes another's place unasked."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import digest
from harness.model.base.redaction import redacted
from harness.model.base.text import slug
from harness.model.config.plan import TaskSpec
from harness.model.records.events import TaskAdded, TaskEdited
from harness.model.tasks.task import Task


def id_for(tx: Writer, title: str, wanted: str) -> str:
    """The id of the task that has this title, or else `wanted` if that is free and gives no secret away."""
    stored = tx.secrets.redact_text(title)
    plain, distinct = slug(stored), f"{slug(stored)}-{digest(stored)[:6]}"
    known = (id for id in (plain, distinct) if (task := tx.find_task(id)) and task.spec.title == stored)
    wanted = wanted if stored == title else plain
    return next(known, distinct if tx.find_task(wanted) else wanted)


def laid_over(reader: Reader, fields: Mapping[str, object]) -> dict[str, object]:
    """A task's fields, with those that are not given as the board has them. Giving one cap never lifts another."""
    if not (earlier := reader.find_task(str(fields.get("id")))):
        return dict(fields)
    written = earlier.spec.model_dump() | dict(fields)
    if isinstance(caps := fields.get("budget"), dict):
        written["budget"] = earlier.spec.budget.model_dump() | caps
    return written


def refuse_namesake(tx: Writer, spec: TaskSpec) -> None:
    """Refuse to replace what the owner asked of a task only because a new one has the same title."""
    if not (earlier := tx.find_task(spec.id)):
        return
    if earlier.spec.digest != redacted(spec, tx.secrets).digest or not set(earlier.spec.covers) <= set(spec.covers):
        edit = "" if earlier.landed else f", or --id {spec.id} to edit that one"
        raise Refused("task.exists", _taken(earlier), f"give --id with a new name to add this one{edit}")


def checklist_tasks(tx: Writer, items: Sequence[TaskSpec], source: str) -> tuple[TaskSpec, ...]:
    """A checklist's items as tasks. What an item does not say stays as the board has it."""
    specs = tuple(_checklist_task(tx, item, source) for item in items)
    new, listed = [spec.title for spec in specs if not tx.find_task(spec.id)], {spec.id for spec in specs}
    for task in (task for task in (tx.open_tasks() if new else ()) if task.id not in listed and tx.rejections(task)):
        if reworded := get_close_matches(task.spec.title, new, 1, 0.85):
            message = f'{source}: "{reworded[0]}" looks like a new title for {task.id}, which you rejected.'
            raise Refused("plan.reworded-task", message, f"put its title back, or first: harness cancel {task.id}")
    return specs


def _checklist_task(tx: Writer, item: TaskSpec, source: str) -> TaskSpec:
    given = item.model_dump(exclude_defaults=True) | {"id": id_for(tx, item.title, item.id)}
    if (task := tx.find_task(given["id"])) and task.landed:  # Notes beneath work that is done ask for nothing.
        return task.spec
    if task and item.brief and task.spec.brief not in ("", tx.secrets.redact_text(item.brief)):
        versions = (event for event in tx.events(task.id) if isinstance(event, TaskAdded | TaskEdited))
        if not any(event.by_checklist and event.spec.brief == task.spec.brief for event in versions):
            hint = f"reword the item, or edit that task with harness add --id {task.id}"
            raise Refused("task.exists", f"{source}: {_taken(task)}", hint)
    return TaskSpec.model_validate(laid_over(tx, given))


def _taken(task: Task) -> str:
    return f'a different task with this title is on the board: "{task.id}", which is {task.state}.'
