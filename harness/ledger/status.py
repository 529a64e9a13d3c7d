"""Reads the board as `status` shows it: plain SQL into plain values, with no heavy import on the way."""

import json
import time
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from harness.ledger.database import Database, Sql
from harness.ledger.overlaps import FileWait, find_hot_file, read_file_waits, read_stacks
from harness.model.base.ids import TaskId, make_lease_name
from harness.model.base.text import listing
from harness.model.scheduling.hot_file import HotFile
from harness.model.tasks.states import FINISHED, MEND, State

_STATES = {state.value: state for state in State}
_COLUMNS = "id, title, state, reason, next, agent, candidate, landed, pull_request, cost_usd, unpriced_attempts"


@dataclass  # Frozen, thousands of these would take most of the time of a `status`.
class TaskStatus:
    id: str
    title: str
    state: State
    reason: str
    next: str | None
    agent: str | None
    candidate: str | None
    landed: str | None
    pull_request: str | None
    """Its address."""
    cost_usd: float | None
    """The sum of what its attempts reported, or None if none did."""
    unpriced_attempts: int
    waits_for: FileWait | None = None
    stacked_on: tuple[str, ...] = ()
    """The unlanded tasks that it is built on, lowest first."""
    paused: bool = False
    """It waits because it is paused, or a task that it needs is."""
    phase: str | None = None
    """What is being done for it now, such as `setting up`, or `interrupted` if the run that was doing it has died."""
    phase_seconds: float | None = None
    seconds: float | None = None
    """How long agents have worked on it. None if none has, or it finished before the last 200 that did."""


@dataclass(frozen=True)
class ObligationStatus:
    id: str
    text: str
    state: str
    tasks: list[str]
    cancelled: list[str]
    """Tasks that were to cover it too."""
    evidence: list[str]
    """The commits that its tasks landed as."""
    reason: str | None
    """Why it is deferred."""
    next: str | None
    undone: tuple[str, ...] = ()
    """Tasks that landed for it, and were undone."""
    lost: tuple[str, ...] = ()
    """Those of its tasks whose landing the target no longer holds."""


@dataclass(frozen=True)
class InboxItem:
    id: str
    task: str | None
    reason: str
    next: str
    evidence: str | None = None
    since: float | None = None


@dataclass(frozen=True)
class CoolDown:
    agent: str
    until: float
    reason: str


@dataclass(frozen=True)
class HostStatus:
    name: str
    state: str
    """`working`, `silent`, `draining`, `left` or `lost`."""
    agents: list[str]
    subscribed: list[str]
    labels: list[str]
    slots: int
    operations: list[str]
    """Those that it has been given, and that have not ended."""


@dataclass(frozen=True)
class Status:
    target: str | None
    done: bool
    """Every task is landed or cancelled, and every obligation is met or deferred."""
    tasks: list[TaskStatus]
    obligations: list[ObligationStatus]
    inbox: list[InboxItem]
    cooling_down: list[CoolDown]
    hosts: list[HostStatus]
    hot_file: HotFile | None = field(default=None, kw_only=True)


def read_status(database: Database) -> Status:
    """Return the whole board, which is empty if there is no ledger yet."""
    if not database.exists:
        database.require_reachable()
        return Status(None, True, [], [], [], [], [])
    with database.transaction(writes=False) as sql:
        rows = sql.rows(f"SELECT {_COLUMNS} FROM tasks ORDER BY position")
        undone, asking = find_undone_tasks(sql), list_inbox_items(sql)
        obligations = _read_obligations(sql, undone)
        cooling = sql.rows("SELECT id, until, reason FROM agents WHERE until > :now ORDER BY id", now=time.time())
        target = sql.value("SELECT value FROM settings WHERE id = 'target'")
        forge, hosts = _read_forge_backoff(sql), read_host_statuses(sql)
        waits, stacks = read_file_waits(sql), read_stacks(sql)
        paused = set(
            sql.column("SELECT id FROM tasks WHERE state = 'waiting' AND doc LIKE :mark", mark='%"is_paused":true%')
        )
        unfinished = sum(row["state"] not in FINISHED for row in rows) if waits or stacks else 0
        hot_file = find_hot_file(sql, waits, stacks, unfinished)
    no_agent = [f"{item.id.removeprefix('agent:')} is down" for item in asking if item.id.startswith("agent:")]
    no_agent += [f"{row['id']} is cooling down" for row in cooling]
    no_agent += [item.reason for item in asking if item.id == "budget"]

    def task(row: Any) -> TaskStatus:
        task = TaskStatus(*row)
        if task.state not in _STATES:
            from harness.ledger.rows import UnreadableRow

            raise UnreadableRow("tasks", "state", task.state)
        task.state = _STATES[task.state]
        task.stacked_on, task.paused = stacks.get(task.id, ()), task.id in paused
        if wait := waits.get(task.id):
            task.waits_for, task.reason = wait, wait.explain(task.reason)
        if task.id in undone:
            task.reason += f"; undone by {undone[task.id]}"
        elif no_agent and task.state in (State.READY, State.REVIEWING):
            task.reason = "; ".join([task.reason, *no_agent])
        return task

    tasks = list(map(task, rows))
    done = all(each.state in FINISHED for each in tasks) and all(each.state != "uncovered" for each in obligations)
    resting = [CoolDown(*row) for row in cooling]
    resting += (
        [CoolDown("the forge", forge["until"], forge["reason"])] if (forge.get("until") or 0) > time.time() else []
    )
    return Status(target, done, tasks, obligations, asking, resting, hosts, hot_file=hot_file)


def list_inbox_items(sql: Sql) -> list[InboxItem]:
    """Return all that waits for the owner."""
    asking = "SELECT id, reason, next, evidence, since FROM tasks WHERE needs_owner = 1 ORDER BY position"
    items = _join_held_by_tests([InboxItem(f"task:{row['id']}", *row) for row in sql.rows(asking)])
    items += [
        _make_uncovered_item(each)
        for each in _read_obligations(sql, find_undone_tasks(sql))
        if each.state == "uncovered"
    ]
    for name, reason, doc in sql.rows("SELECT id, reason, doc FROM agents WHERE down = 1 ORDER BY id"):
        since = json.loads(doc).get("failed_at")
        items.append(InboxItem(f"agent:{name}", None, reason, f"harness agents --retry {name}", since=since))
    if (forge := _read_forge_backoff(sql)) and not forge["until"]:
        items.append(InboxItem("forge", None, forge["reason"], "harness run"))
    wants_agent = "EXISTS (SELECT 1 FROM tasks WHERE state IN ('waiting', 'ready', 'reviewing'))"
    alerts = sql.rows(f"SELECT id, since, doc FROM alerts WHERE id != 'budget' OR {wants_agent} ORDER BY id")
    return items + [InboxItem(id, None, **json.loads(doc), since=since) for id, since, doc in alerts]


def _join_held_by_tests(items: list[InboxItem]) -> list[InboxItem]:
    """Make one item of those of all the tasks that wait for the target's failing tests."""
    if not (held := [item for item in items if item.next == MEND]):
        return items
    first = min(held, key=lambda item: item.since or 0)
    evidence = f"{first.evidence or ''}\nThis holds {listing(item.task or '' for item in held)}.".strip()
    return [InboxItem("tests", None, first.reason, MEND, evidence, first.since), *(i for i in items if i.next != MEND)]


def read_host_statuses(sql: Sql) -> list[HostStatus]:
    """Return each host's status. There are none on SQLite, even for a ledger that remembers its hosts."""
    if (leases := sql.read_lease_states()) is None:
        return []
    running = [json.loads(doc) for doc in sql.column("SELECT doc FROM operations WHERE running > 0 ORDER BY seq")]
    found = []
    for host in map(json.loads, sql.column("SELECT doc FROM hosts ORDER BY id")):
        is_silent = host["state"] == "working" and leases.get(make_lease_name(host["name"])) != "held"
        given = [each["id"] for each in running if each.get("host") == host["name"]]
        found.append(HostStatus(**host | {"state": "silent" if is_silent else host["state"]}, operations=given))
    return found


def _read_forge_backoff(sql: Sql) -> dict[str, Any]:
    """Return why the forge is not being asked, or nothing."""
    return dict(json.loads(sql.value("SELECT value FROM settings WHERE id = 'forge'") or "{}"))


def find_lost_tasks(sql: Sql) -> list[TaskId]:
    """Return the tasks that are parked because the target no longer holds their landing's change."""
    return sql.column("SELECT id FROM tasks WHERE state = 'parked' AND doc LIKE :kind", kind='%"kind":"lost"%')


def find_undone_tasks(sql: Sql) -> dict[str, str]:
    """Map each task that a landed undo has taken back to that undo. An undo can itself be undone."""
    undos = sql.rows(
        """SELECT task, other FROM links JOIN tasks ON tasks.id = links.task
           WHERE kind = 'undoes' AND state = 'landed' ORDER BY position DESC"""
    )
    undone: dict[str, str] = {}
    for undo, task in undos:
        if undo not in undone:
            undone[task] = undo
    return undone


def _read_obligations(sql: Sql, undone: Container[str]) -> list[ObligationStatus]:
    found, obligations = [], sql.rows("SELECT id, text, deferred FROM obligations ORDER BY id")
    lost = set(find_lost_tasks(sql) if obligations else ())
    for id, text, deferred in obligations:
        rows = sql.rows(
            """SELECT tasks.id, state, landed, next FROM links JOIN tasks ON tasks.id = links.task
               WHERE kind = 'covers' AND other = :id ORDER BY position""",
            id=id,
        )
        cancelled = [row["id"] for row in rows if row["state"] == State.CANCELLED]
        covering = [row for row in rows if row["id"] not in undone and row["id"] not in cancelled]
        landed, left = (
            [row["landed"] for row in covering if row["landed"]],
            [row for row in covering if not row["landed"]],
        )
        state = "met" if landed and not left else "deferred" if deferred else "open" if left else "uncovered"
        next = (
            left[0]["next"] if state == "open" else f"harness add TITLE --covers {id}" if state == "uncovered" else None
        )
        tasks, reason = [row["id"] for row in covering], deferred if state == "deferred" else None
        gone = tuple(row["id"] for row in rows if row["id"] in undone), tuple(id for id in tasks if id in lost)
        found.append(ObligationStatus(id, text, state, tasks, cancelled, [*dict.fromkeys(landed)], reason, next, *gone))
    return found


def _make_uncovered_item(obligation: ObligationStatus) -> InboxItem:
    reason = f"neither covered by a task nor deferred: {obligation.text}"
    return InboxItem(f"obligation:{obligation.id}", None, reason, obligation.next or "")
