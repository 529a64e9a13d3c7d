"""Says what is being done for each task at this moment, and how long agents have worked on it.

It imports little, so that `status` starts quickly.
"""

import json
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.ledger.database import Database, Sql
from harness.ledger.status import TaskStatus
from harness.model.tasks.states import FINISHED, State

INTERRUPTED, _SETTING_UP = "interrupted", "setting up"
AT_REST = FINISHED | {State.PARKED}
"""These have no phase, though an operation of theirs may have yet to end."""
_PHASES = {
    "build": "building",
    "check": "checking",
    "review": "reviewing",
    "negotiate": "negotiating",
    "plan": "planning",
    "lookahead": "testing ahead",
    "train": "landing",
}
_LATEST_FINISHED = "SELECT id FROM tasks WHERE state IN ('landed', 'cancelled') ORDER BY since DESC LIMIT 200"
"""The attempts of earlier ones are not read, so that a long history costs nothing more."""


@dataclass
class Progress:
    phase: str | None = None
    phase_seconds: float | None = None
    seconds: float | None = None

    def explain(self, reason: str) -> str:
        """Return a task's reason, corrected where it would say that an agent is at work."""
        if self.phase == INTERRUPTED:
            return "the run died while working on it; the next one carries on"
        return "its workspace is being prepared; no agent has started yet" if self.phase == _SETTING_UP else reason


def add_progress(database: Database, tasks: Collection[TaskStatus], *, has_run: bool) -> None:
    """Fill in these tasks' phases and times. `has_run` says whether a run is alive."""
    if not tasks:
        return
    with database.transaction(writes=False) as sql:
        recent = set(sql.column(_LATEST_FINISHED))
        untouched = (State.WAITING, State.READY)
        wanted = {
            task.id: task
            for task in tasks
            if (task.id in recent if task.state in FINISHED else task.agent or task.state not in untouched)
        }
        found = read_progress(sql, wanted, has_run=has_run)
    for task in (task for task in tasks if task.id in found):
        progress = found[task.id]
        task.seconds = progress.seconds
        if task.state not in AT_REST:
            task.phase, task.phase_seconds = progress.phase, progress.phase_seconds
            task.reason = progress.explain(task.reason)


def read_progress(sql: Sql, task_ids: Iterable[str], *, has_run: bool) -> dict[str, Progress]:
    """Return the progress of each of these tasks that has any, and of every task that has an operation running."""
    found: dict[str, Progress] = {}
    query = """SELECT task, doc FROM mentions JOIN operations ON operations.seq = mentions.seq
               WHERE task IN (...) AND doc LIKE :ran"""
    for task, doc in sql.among(query, task_ids, ran='%"output":{%'):
        with suppress(ValueError, LookupError, TypeError):  # A damaged row must not hide the board.
            attempt = json.loads(doc)
            _add_time(
                found.setdefault(task, Progress()), attempt["output"]["exit"]["seconds"] / len(attempt["versions"])
            )
    for seq, doc in sql.rows("SELECT seq, doc FROM operations WHERE running = 1 ORDER BY seq"):
        with suppress(ValueError, LookupError, TypeError):
            _add_running(sql, found, seq, json.loads(doc), has_run=has_run)
    return found


def _add_running(sql: Sql, found: dict[str, Progress], seq: int, operation: dict[str, Any], *, has_run: bool) -> None:
    tasks, is_launched = operation["versions"], bool(operation.get("launch"))
    phase = _SETTING_UP if operation.get("agent") and not is_launched else _PHASES[operation["kind"]]
    launched_at = _find_launch_time(sql, seq, operation) if is_launched else None
    seconds = round(max(time.time() - (launched_at or operation["started_at"]), 0), 3)
    for progress in (found.setdefault(task, Progress()) for task in tasks):
        if not (has_run or operation.get("host")):  # A host carries on without the run.
            progress.phase = INTERRUPTED
            continue
        progress.phase, progress.phase_seconds = phase, seconds
        if is_launched and not operation.get("output"):
            _add_time(progress, seconds / len(tasks))


def _add_time(progress: Progress, seconds: float) -> None:
    progress.seconds = round((progress.seconds or 0) + seconds, 3)


def _find_launch_time(sql: Sql, seq: int, attempt: dict[str, Any]) -> float | None:
    query = """SELECT at_ms FROM events WHERE seq IN (SELECT seq FROM mentions WHERE task = :task AND seq > :seq)
               AND body LIKE :kind ORDER BY seq LIMIT 1"""
    at_ms = sql.value(query, task=next(iter(attempt["versions"])), seq=seq, kind='%"attempt.launched"%')
    return at_ms / 1000 if at_ms else None
