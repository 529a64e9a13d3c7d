"""The board as `status` shows it: plain SQL into plain values, with no heavy import on the way."""

import json
import time
from dataclasses import dataclass, replace

from harness.core.states import FINISHED, State
from harness.ledger.database import Database, Sql


@dataclass(frozen=True)
class TaskStatus:
    id: str
    title: str
    state: State
    reason: str
    next: str | None
    agent: str | None
    candidate: str | None
    landed: str | None
    cost_usd: float | None
    """The sum of what its attempts reported, or None if none did."""
    unpriced_attempts: int


@dataclass(frozen=True)
class ObligationStatus:
    id: str
    text: str
    state: str
    tasks: list[str]


@dataclass(frozen=True)
class InboxItem:
    id: str
    task: str | None
    reason: str
    next: str


@dataclass(frozen=True)
class CoolDown:
    agent: str
    until: float
    reason: str


@dataclass(frozen=True)
class Status:
    target: str | None
    done: bool
    """Every task is landed or cancelled, and every obligation is met or deferred."""
    tasks: list[TaskStatus]
    obligations: list[ObligationStatus]
    inbox: list[InboxItem]
    cooling_down: list[CoolDown]


def status(database: Database) -> Status:
    if not database.exists:
        return Status(None, True, [], [], [], [])
    with database.transaction(writes=False) as sql:
        columns = ", ".join(TaskStatus.__dataclass_fields__)
        rows = sql.rows(f"SELECT {columns} FROM tasks ORDER BY position")
        tasks = [replace(TaskStatus(*row), state=State(row["state"])) for row in rows]
        asking = sql.rows("SELECT id, reason, next FROM tasks WHERE needs_owner = 1 ORDER BY position")
        obligations = [
            _obligation(sql, *row) for row in sql.rows("SELECT id, text, deferred FROM obligations ORDER BY id")
        ]
        down = sql.rows("SELECT id, reason FROM agents WHERE down = 1 ORDER BY id")
        cooling = sql.rows("SELECT id, until, reason FROM agents WHERE until > :now ORDER BY id", now=time.time())
        alerts = {id: json.loads(doc) for id, doc in sql.rows("SELECT id, doc FROM alerts ORDER BY id")}
        target = sql.value("SELECT value FROM settings WHERE id = 'target'")
    inbox = [InboxItem(f"task:{task}", task, reason, next) for task, reason, next in asking]
    inbox += [_uncovered(obligation) for obligation in obligations if obligation.state == "uncovered"]
    aside = [f"{name} is down" for name, _ in down] + [f"{row['id']} is cooling down" for row in cooling]
    if aside := aside + ([alerts["budget"]["reason"]] if "budget" in alerts else []):
        needs_agent = (State.READY, State.REVIEWING)
        tasks = [replace(t, reason="; ".join([t.reason, *aside])) if t.state in needs_agent else t for t in tasks]
    done = all(task.state in FINISHED for task in tasks) and not inbox
    inbox += [InboxItem(f"agent:{name}", None, reason, f"harness agents --retry {name}") for name, reason in down]
    inbox += [InboxItem(id, None, **alert) for id, alert in alerts.items()]
    return Status(target, done, tasks, obligations, inbox, [CoolDown(*row) for row in cooling])


def _obligation(sql: Sql, id: str, text: str, deferred: str | None) -> ObligationStatus:
    covering = sql.rows(
        """SELECT tasks.id, landed FROM links JOIN tasks ON tasks.id = links.task
           WHERE kind = 'covers' AND other = :id AND state != 'cancelled' ORDER BY position""",
        id=id,
    )
    if covering and all(row["landed"] for row in covering):
        state = "met"
    else:
        state = "deferred" if deferred else "open" if covering else "uncovered"
    return ObligationStatus(id, text, state, [row["id"] for row in covering])


def _uncovered(obligation: ObligationStatus) -> InboxItem:
    next = f"harness add TITLE --covers {obligation.id}"
    return InboxItem(
        f"obligation:{obligation.id}", None, f"neither covered by a task nor deferred: {obligation.text}", next
    )
