"""Turns a task into the JSON of its row, and back.

A row is flat, so the fields can be grouped and named anew without a migration.
"""

from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from harness.ledger.rows import UnreadableRow
from harness.model.tasks.task import Task

_STORED_AS = {"status": "standing", "is_needed": "owes_build"}
_GROUPS = {each.name: fields(each.type) for each in fields(Task) if is_dataclass(each.type)}
_FIELDS = [("", each.name) for each in fields(Task) if each.name not in _GROUPS]
_FIELDS += [(group, each.name) for group, members in _GROUPS.items() for each in members]
_PLACES = {_STORED_AS.get(name, name): (group, name) for group, name in _FIELDS}
assert len(_PLACES) == len(_FIELDS), "two of a task's fields would share a key in its row"


@cache
def _get_adapter() -> TypeAdapter[Task]:
    return TypeAdapter(Task)


def write_task(task: Task) -> str:
    values = _get_adapter().dump_python(task, mode="json", exclude_defaults=True, by_alias=True)
    for group in _GROUPS:
        values |= values.pop(group, {})
    return to_json({_STORED_AS.get(name, name): value for name, value in values.items()}).decode()


@lru_cache(maxsize=512)
def read_task(doc: str) -> Task:
    """Parse a task's row, with a cache: most rows are as they were on the last turn, and tasks are frozen."""
    values: dict[str, Any] = {}
    try:
        for key, value in from_json(doc).items():
            group, name = _PLACES[key]
            (values.setdefault(group, {}) if group else values)[name] = value
        return _get_adapter().validate_python(values)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise UnreadableRow("tasks", "doc", doc) from None
