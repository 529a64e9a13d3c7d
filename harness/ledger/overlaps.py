"""Reads which file each task waits for and what it is stacked on, in plain SQL and with no heavy import."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.ledger.database import Sql
from harness.model.base.marks import MARKS, UNPREDICTED, describe_wait
from harness.model.base.text import one_line
from harness.model.scheduling.hot_file import HotFile, choose_hot_file, is_most
from harness.model.scheduling.overlap import orders_tasks
from harness.model.tasks.states import ACTIVE, FINISHED

_ACTIVE = ", ".join(f"'{state}'" for state in sorted(ACTIVE))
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
    active = (id for id, state in rows if state in ACTIVE)
    return {task: tuple(sorted(beneath[task], key=lambda other: (places[other], other))) for task in active}


def read_conflict_rates(sql: Sql, paths: Iterable[str]) -> dict[str, float]:
    """Return the learned rate of each of these paths that has one."""
    rows = sql.among("SELECT id, value FROM settings WHERE id IN (...)", (f"conflicts:{p}" for p in paths))
    return {id.removeprefix("conflicts:"): float(value) for id, value in rows}


def find_hot_file(
    sql: Sql, waits: Mapping[str, FileWait], stacks: Mapping[str, tuple[str, ...]], unfinished: int
) -> HotFile | None:
    """Return the file that most of the unfinished tasks wait for or are stacked because of, or None."""
    if not is_most(len(waits.keys() | stacks.keys()), unfinished):
        return None
    ordered = defaultdict(set)
    for task, wait in waits.items():
        ordered[wait.path or UNPREDICTED].add(task)
    shared = list(_list_shared_paths(sql, stacks))
    rates = read_conflict_rates(sql, {each[1] for each in shared})
    for task, path, is_predicted in shared:
        # A path that never counts as overlap, such as a generated one, is neither predicted nor given a rate.
        if orders_tasks(rates, path) if path in rates else is_predicted:
            ordered[path].add(task)
    return choose_hot_file({path: len(tasks) for path, tasks in ordered.items()}, rates, unfinished)


def _list_shared_paths(sql: Sql, stacks: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str, bool]]:
    """Yield each stacked task with each path that it shares with one beneath, and whether that is only predicted.

    The tasks that it comes after are left out: it would be stacked on those whatever they changed.
    """
    docs, changed_by = _read_docs(sql, set(stacks).union(*stacks.values())), defaultdict(set)
    changed = {task: doc.get("candidate", {}).get("paths", ()) for task, doc in docs.items()}
    for task, paths in changed.items():
        for path in paths:
            changed_by[path].add(task)
    running = map(_parse, sql.column("SELECT doc FROM operations WHERE running = 1"))
    predicted = {task: each.get("predicted", ()) for each in running for task in each.get("versions", ())}
    for task, beneath in stacks.items():
        after = docs[task].get("spec", {}).get("after", ())
        overlapped = set(beneath).difference(after, *(stacks.get(other, ()) for other in after))
        for path in changed[task] or predicted.get(task, ()):
            if not overlapped.isdisjoint(changed_by[path]):
                yield task, path, not changed[task]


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
