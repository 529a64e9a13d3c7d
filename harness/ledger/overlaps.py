"""Reads which file each task waits for and what it is stacked on, in plain SQL and with no heavy import."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.ledger.database import Sql
from harness.model.base.marks import MARKS, UNPREDICTED, describe_wait
from harness.model.base.text import one_line
from harness.model.tasks.states import FINISHED, IN_GATE, State

_ACTIVE = ", ".join(f"'{state}'" for state in (State.READY, State.BUILDING, *sorted(IN_GATE)))
_CAN_START = "can start"


@dataclass(frozen=True)
class FileWait:
    """Why a ready task has not been started: it is likely to conflict with a task that goes first."""

    path: str | None
    """A file, or an `ordered` folder. None stands for files that no plan named."""
    behind: str

    def explain(self, reason: str) -> str:
        """Return a ready task's reason with this wait in it."""
        wait = describe_wait(one_line(self.path) if self.path else UNPREDICTED, self.behind)
        if reason.partition(";")[0] == _CAN_START:
            return wait + reason.removeprefix(_CAN_START)
        return f"{wait}; after that it {reason}" if reason.startswith(_CAN_START) else f"{wait}; {reason}"


def read_file_waits(sql: Sql) -> dict[str, FileWait]:
    """Return the wait of each ready task whose file is still held by an open task."""
    behind = _parse(sql.value("SELECT value FROM settings WHERE id = 'overlaps'"))
    states = dict(map(tuple, sql.among("SELECT id, state FROM tasks WHERE id IN (...)", behind.values())))
    waits = {
        path: FileWait(None if path in MARKS else path, task)
        for path, task in behind.items()
        if task in states and states[task] not in FINISHED
    }
    if not waits:
        return {}
    ready = set(sql.column("SELECT id FROM tasks WHERE state = 'ready'"))
    rows = sql.rows("SELECT task, other FROM links WHERE kind = 'waits'")
    return {task: waits[path] for task, path in rows if task in ready and path in waits and waits[path].behind != task}


def read_stacks(sql: Sql) -> dict[str, tuple[str, ...]]:
    """Return, for each task that is ready or under way, the unlanded tasks that it is stacked on, lowest first."""
    built = sql.column(f"SELECT id FROM tasks WHERE state IN ({_ACTIVE}, 'waiting') AND candidate IS NOT NULL")
    query = "SELECT task, other FROM links WHERE kind IN ('stacked', 'after', 'part') AND other IN (...)"
    if not (links := list(sql.among(query, built))):
        return {}
    docs = _read_docs(sql, {other for _, other in links})
    places = {task: doc["place"] for task, doc in docs.items() if doc.get("place") and not doc.get("previewed")}
    sides, beneath = _read_sides(sql), defaultdict(set)
    for task, other in (link for link in links if link["other"] in places):
        for side in sides.get(task, (task,)):
            beneath[side].add(other)
    rows = sql.among("SELECT id, state FROM tasks WHERE id IN (...)", beneath)
    active = (id for id, state in rows if state in (State.READY, State.BUILDING, *IN_GATE))
    return {task: tuple(sorted(beneath[task], key=lambda other: (places[other], other))) for task in active}


def _read_sides(sql: Sql) -> dict[str, set[str]]:
    """Map each unlanded party to a contract to all the tasks of its changeset."""
    parties = defaultdict(set)
    query = "SELECT task, other FROM links JOIN tasks ON id = task WHERE kind = 'party' AND landed IS NULL"
    for task, contract in sql.rows(query):
        parties[contract].add(task)
    sides: dict[str, set[str]] = {}
    for tasks in parties.values():
        joined = tasks.union(*(sides.get(task, ()) for task in tasks))
        sides |= dict.fromkeys(joined, joined)
    return sides


def _read_docs(sql: Sql, tasks: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {id: _parse(doc) for id, doc in sql.among("SELECT id, doc FROM tasks WHERE id IN (...)", tasks)}


def _parse(doc: str | None) -> dict[str, Any]:
    """Parse a row's JSON. A damaged one counts as empty, so that the rest of the board can still be shown."""
    with suppress(ValueError, TypeError):
        return dict(json.loads(doc or "{}"))
    return {}
