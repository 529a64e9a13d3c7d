"""Reads the ledger as typed values. The reads that a step uses are indexed, and do not grow with the history."""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeVar

from harness.ledger.memory_reader import MemoryReader
from harness.ledger.overlaps import read_conflict_rates
from harness.ledger.rows import DocReader, read_doc
from harness.ledger.status import read_host_statuses
from harness.ledger.task_rows import read_task
from harness.model.base.errors import BadInput, Broken, did_you_mean
from harness.model.base.ids import ContractId, Digest, OperationId, Sha, TaskId
from harness.model.config.plan import Contract, Obligation
from harness.model.design.pins import Pin
from harness.model.design.studies import Design
from harness.model.gate.measures import Measure
from harness.model.gate.verdicts import is_owners_rejection
from harness.model.records.availability import Availability
from harness.model.records.events import DecisionWithdrawn, Entry, Event, ReviewRecorded, read_event
from harness.model.records.hosts import Host
from harness.model.records.negotiation import NegotiationState
from harness.model.records.pull import Backoff, Pull
from harness.model.records.spend import Spend
from harness.model.records.work import CheckRun, Landing, Operation, Preview, Review
from harness.model.tasks.changeset import Changeset, group_changesets
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.task import Alert, Task

GENESIS = Digest("0" * 64)
_OPEN = ", ".join(f"'{state}'" for state in State if state not in FINISHED)
_LARGE_BOARD, _NEAR_EVENTS = 500, 25
_E = TypeVar("_E", bound=Event)


def parse_entry(row: Any) -> Entry:
    try:
        event = read_event(row["body"])
        return Entry.model_construct(seq=row["seq"], at=row["at_ms"] / 1000, hash=row["hash"], event=event)
    except (ValueError, TypeError):
        message = f"event {row['seq']} is damaged, or from a newer version."
        raise Broken("ledger.unreadable-event", message, "harness ledger check") from None


def _filter_by_kind(kinds: Sequence[type[Event]]) -> tuple[str, dict[str, str]]:
    """Build a condition, with its values, that every event of these kinds meets. With no kinds, all do."""
    names = {f"kind{place}": f'%"{kind.model_fields["type"].default}"%' for place, kind in enumerate(kinds)}
    return f"({' OR '.join(f'body LIKE :{name}' for name in names) or '1 = 1'})", names


class Reader(DocReader):
    """Queries on one transaction. A `find_` method returns None where its plain twin raises."""

    @property
    def memory(self) -> MemoryReader:
        return MemoryReader(self.sql)

    def head(self) -> tuple[int, Digest]:
        """Return the number and the hash of the newest event."""
        rows = self.sql.rows("SELECT seq, hash FROM events ORDER BY seq DESC LIMIT 1")
        return (rows[0]["seq"], rows[0]["hash"]) if rows else (0, GENESIS)

    def identity(self) -> str:
        """Return the first event's hash, which tells this ledger from any other and survives a backup."""
        return str(self.sql.value("SELECT hash FROM events WHERE seq = 1"))

    def setting(self, name: str) -> str | None:
        value: str | None = self.sql.value("SELECT value FROM settings WHERE id = :id", id=name)
        return value

    def entries(self, task: TaskId | None = None, after: int = 0, limit: int = 2**62) -> list[Entry]:
        about = "AND seq IN (SELECT seq FROM mentions WHERE task = :task)" if task else ""
        query = f"SELECT * FROM events WHERE seq > :after {about} ORDER BY seq LIMIT :limit"
        return [parse_entry(row) for row in self.sql.each(query, task=task, after=after, limit=limit)]

    def events(self, task: TaskId | None = None, after: int = 0) -> list[Event]:
        return [entry.event for entry in self.entries(task, after)]

    def page(self, after: int, task: TaskId | None, kinds: Sequence[type[Event]], holding: str) -> list[Entry]:
        """Read the next few events that may be about that task, of those kinds, and have that text in their JSON."""
        about = "AND seq IN (SELECT seq FROM mentions WHERE task = :task AND seq > :after)" if task else ""
        named, names = _filter_by_kind(kinds)
        quoting = "AND body LIKE :text" if holding else ""
        query = f"SELECT * FROM events WHERE seq > :after {about} AND {named} {quoting} ORDER BY seq LIMIT 200"
        return [parse_entry(row) for row in self.sql.each(query, task=task, after=after, text=f"%{holding}%", **names)]

    def events_of(self, *kinds: type[_E], after: int = 0) -> list[_E]:
        """Return the events of these kinds. The database passes over most others, so that they are not parsed."""
        named, names = _filter_by_kind(kinds)
        query = f"SELECT * FROM events WHERE seq > :after AND {named} ORDER BY seq"
        found = (parse_entry(row).event for row in self.sql.each(query, after=after, **names))
        return [event for event in found if isinstance(event, kinds)]

    def find_task(self, task: str) -> Task | None:
        return next(iter(self._tasks("id = :id", id=task)), None)

    def _tasks(self, condition: str, **values: object) -> list[Task]:
        return list(map(read_task, self.sql.column(f"SELECT doc FROM tasks WHERE {condition}", **values)))

    def task(self, task: str) -> Task:
        if found := self.find_task(task):
            return found
        hint = did_you_mean(task, self.task_ids(), "`harness status` lists the tasks")
        raise BadInput("task.unknown", f'there is no task "{task}".', hint)

    def task_ids(self) -> list[TaskId]:
        return self.sql.column("SELECT id FROM tasks ORDER BY position")

    def open_tasks(self) -> list[Task]:
        return self._tasks(f"state IN ({_OPEN}) ORDER BY position")

    def ids_in(self, state: State) -> list[TaskId]:
        return self.sql.column("SELECT id FROM tasks WHERE state = :state ORDER BY position", state=state.value)

    def tasks_in(self, state: State) -> list[Task]:
        return self._tasks("state = :state ORDER BY position", state=state.value)

    def open_among(self, tasks: Iterable[TaskId]) -> list[Task]:
        rows = self.sql.among("SELECT state, doc FROM tasks WHERE id IN (...)", tasks)
        found = (read_task(doc) for state, doc in rows if State(state) not in FINISHED)
        return sorted(found, key=lambda task: task.position)

    def unlanded_tasks(self) -> list[Task]:
        """Return the open tasks, and the cancelled ones, which the owner may yet retry."""
        return self._tasks(f"state IN ({_OPEN}, 'cancelled') ORDER BY position")

    def dependants(self, task: TaskId) -> list[TaskId]:
        """Return the tasks that wait directly for this one to land."""
        query = "SELECT task FROM links WHERE kind IN ('after', 'part') AND other = :id ORDER BY task"
        return self.sql.column(query, id=task)

    def is_undo(self, task: TaskId) -> bool:
        return bool(self.sql.rows("SELECT 1 FROM links WHERE kind = 'undoes' AND task = :id", id=task))

    def open_titles_near(self, position: int, each_way: int) -> list[tuple[TaskId, str]]:
        """Return the id and title of the open tasks that were added just before and after this position.

        Positions have no index, but each is the number of the event that added its task. So on a large board, only the
        tasks of the nearest events are read.
        """
        query = "SELECT position, id, title, state FROM tasks WHERE "
        if self.sql.rows(f"SELECT 1 FROM tasks WHERE state IN ({_OPEN}) LIMIT 1 OFFSET {_LARGE_BOARD}"):
            entries = self.entries(after=position - _NEAR_EVENTS - 1, limit=2 * _NEAR_EVENTS + 1)
            rows = self.sql.among(f"{query} id IN (...)", {task for each in entries for task in each.event.tasks})
        else:
            rows = self.sql.each(f"{query} state IN ({_OPEN})")
        found = sorted((at, id, title) for at, id, title, state in rows if state not in FINISHED)
        before, after = [each for each in found if each[0] < position], [each for each in found if each[0] > position]
        return [(id, title) for _, id, title in (*before[-each_way:], *after[:each_way])]

    def followers(self, task: TaskId) -> list[TaskId]:
        """Return the tasks that were added as follow-ups of this one."""
        return self.sql.column("SELECT task FROM links WHERE kind = 'follows' AND other = :id ORDER BY task", id=task)

    def affected_by(self, task: TaskId) -> list[TaskId]:
        """Return the tasks whose status can depend on this one's: its dependants, and those that are stacked on it."""
        query = "SELECT task FROM links WHERE kind IN ('after', 'part', 'stacked') AND other = :id ORDER BY task"
        return self.sql.column(query, id=task)

    def conflict_rates(self, paths: Iterable[str]) -> dict[str, float]:
        return read_conflict_rates(self.sql, paths)

    def contested_paths(self) -> dict[str, TaskId]:
        """Return each path that ready tasks were last seen to wait for, and the task that had it."""
        return dict(json.loads(self.setting("overlaps") or "{}"))

    def awaited_paths(self) -> dict[TaskId, str]:
        """Return the path that each task was last seen to wait for."""
        return {
            row["task"]: row["other"] for row in self.sql.rows("SELECT task, other FROM links WHERE kind = 'waits'")
        }

    def orderings(self, tasks: Collection[str]) -> list[tuple[TaskId, TaskId]]:
        """Return each pair of an earlier and a later task that has one of these in it."""
        query = "SELECT other, task FROM links WHERE kind IN ('after', 'part') AND {} IN (...)"
        return sorted({(a, b) for end in ("task", "other") for a, b in self.sql.among(query.format(end), tasks)})

    def sealed_with(self, task: Task) -> list[TaskId]:
        """Return the other unlanded tasks that have this task's seal."""
        query = """SELECT task FROM links JOIN tasks ON tasks.id = links.task
                   WHERE kind = 'seal' AND other = :seal AND task != :id AND state != 'landed' ORDER BY task"""
        return self.sql.column(query, seal=task.spec.seal, id=task.id)

    def prerequisites(self, changeset: Changeset) -> list[Task]:
        return [self.task(other) for other in changeset.after]

    def changeset(self, task: str) -> Changeset:
        """Return the changeset that a task belongs to. A landed task is a changeset by itself."""
        first = self.task(task)
        tasks, contracts = {first.id: first}, {}
        pending = [] if first.delivery.landed else [first.id]
        while pending:
            for contract in self.contracts_of(pending.pop()):
                contracts[contract.id] = contract
                for party in (self.task(party) for party in contract.parties if party not in tasks):
                    if not party.delivery.landed:
                        tasks[party.id] = party
                        pending.append(party.id)
        return group_changesets(tasks.values(), contracts.values())[0]

    def open_changesets(self) -> list[Changeset]:
        return group_changesets(self.open_tasks(), self.contracts())

    def contracts(self) -> list[Contract]:
        return self._docs(Contract, "contracts ORDER BY id")

    def find_contract(self, contract: ContractId) -> Contract | None:
        return self._doc(Contract, "contracts", contract)

    def contracts_of(self, task: TaskId) -> list[Contract]:
        where = "id IN (SELECT other FROM links WHERE kind = 'party' AND task = :id)"
        return self._docs(Contract, f"contracts WHERE {where} ORDER BY id", id=task)

    def find_negotiation(self, contract: ContractId) -> NegotiationState | None:
        """Return a contract's negotiation, which outlasts the contract's retirement, or None."""
        return self._doc(NegotiationState, "talks", contract)

    def negotiation(self, contract: ContractId) -> NegotiationState:
        return self._docs(NegotiationState, "talks WHERE id = :id", id=contract)[0]

    def obligations(self) -> dict[str, Obligation]:
        return {row["id"]: Obligation(**row) for row in self.sql.each("SELECT id, text, quote FROM obligations")}

    def measure(self, reviewer: str) -> Measure | None:
        """Return a reviewer's latest trial results, or None."""
        return Measure.model_validate_json(doc) if (doc := self.setting(f"measure:{reviewer}")) else None

    def landings_since_measured(self) -> int:
        query = "SELECT COUNT(*) FROM landings WHERE seq > :seq AND state = 'observed'"
        return int(self.sql.value(query, seq=int(self.setting("measured-at") or 0)))

    def find_operation(self, operation: OperationId) -> Operation | None:
        return self._doc(Operation, "operations", operation)

    def operation(self, operation: OperationId) -> Operation:
        return self._docs(Operation, "operations WHERE id = :id", id=operation)[0]

    def running(self) -> list[Operation]:
        """Return the running operations that are for tasks."""
        return self._docs(Operation, "operations WHERE running = 1 ORDER BY seq")

    def standalone_operations(self) -> list[Operation]:
        """Return the running operations that are for no task."""
        return self._docs(Operation, "operations WHERE running = 2 ORDER BY seq")

    def ended_attempts(self) -> list[Operation]:
        """Return every ended attempt that has output. It reads all of history: for reports, never for a step."""
        return [each for each in self._docs(Operation, "operations WHERE running = 0 ORDER BY seq") if each.output]

    def count_operations(self) -> int:
        return int(self.sql.value("SELECT COUNT(*) FROM operations"))

    def count_operations_before(self, at: float) -> int:
        return int(self.sql.value("SELECT COUNT(*) FROM operations WHERE seq <= :seq", seq=self.last_seq_before(at)))

    def latest_operations(self, limit: int, skip: int) -> list[Operation]:
        return self._docs(Operation, "operations ORDER BY seq DESC LIMIT :limit OFFSET :skip", limit=limit, skip=skip)

    def availability(self) -> dict[str, Availability]:
        names = self.sql.column("SELECT id FROM agents ORDER BY id")
        return dict(zip(names, self._docs(Availability, "agents ORDER BY id"), strict=True))

    def spent(self) -> Spend:
        """Return what has been spent since the owner last renewed the budget."""
        return Spend.model_validate_json(self.setting("spent") or "{}")

    def preview(self) -> Preview | None:
        return Preview.model_validate_json(doc) if (doc := self.setting("preview")) else None

    def alert(self, id: str) -> Alert | None:
        return self._doc(Alert, "alerts", id)

    def forgotten(self, prefix: str = "") -> dict[Digest, str]:
        """Map each forgotten artifact whose digest has this prefix to the reason."""
        query = "SELECT id, why FROM forgotten WHERE id >= :prefix AND id < :beyond"
        return {row["id"]: row["why"] for row in self.sql.each(query, prefix=prefix, beyond=f"{prefix}g")}

    def unfinished_notices(self) -> list[str]:
        return self.sql.column("SELECT id FROM notices WHERE state = 'intended' ORDER BY id")

    def notice(self, id: str) -> str | None:
        """Return a notice's state: `intended`, `delivered` or `failed`. None if there is no such notice."""
        state: str | None = self.sql.value("SELECT state FROM notices WHERE id = :id", id=id)
        return state

    def last_seq_before(self, at: float) -> int:
        return self.sql.value("SELECT seq FROM events WHERE at_ms < :at ORDER BY seq DESC LIMIT 1", at=at * 1000) or 0

    def last_seq_of(self, kind: type[Event]) -> int:
        """Return the number of the newest event of a kind, or 0."""
        named, names = _filter_by_kind([kind])
        found = map(parse_entry, self.sql.rows(f"SELECT * FROM events WHERE {named} ORDER BY seq DESC", **names))
        return next((entry.seq for entry in found if isinstance(entry.event, kind)), 0)

    def passed(self, key: Digest) -> CheckRun | None:
        """Return the latest passing run with this key, or None."""
        return self._doc(CheckRun, "passes", key)

    def reviews(self, changeset: Changeset) -> list[Review]:
        """Return this very changeset's reviews, and the owner's rejections of its tasks' candidates, oldest first."""
        rows = self.sql.rows("SELECT seq, doc FROM reviews WHERE subject = :subject", subject=changeset.subject)
        found = {seq: read_doc(Review, doc, "reviews") for seq, doc in rows}
        for task in changeset.tasks:
            found |= self._find_rejections(task)
        return [found[seq] for seq in sorted(found)]

    def rejections(self, task: Task) -> list[Review]:
        """Return the owner's rejections of any of a task's candidates.

        Those of a task also bind the parts that are split off from it.
        """
        return list(self._find_rejections(task).values())

    def _find_rejections(self, task: Task) -> dict[int, Review]:
        if task.history.round == 1 and not task.part_of:  # A rejection begins a new round.
            return {}
        about = "seq IN (SELECT seq FROM mentions WHERE task IN (:id, :whole))"
        named, kinds = _filter_by_kind([ReviewRecorded, DecisionWithdrawn])
        query = f"SELECT * FROM events WHERE {about} AND {named} ORDER BY seq"
        found: dict[int, Review] = {}
        for entry in map(parse_entry, self.sql.rows(query, id=task.id, whole=task.part_of or task.id, **kinds)):
            if isinstance(event := entry.event, DecisionWithdrawn):
                found.pop(event.decision, None)
            elif isinstance(event, ReviewRecorded) and is_owners_rejection(event.review):
                found[entry.seq] = event.review
        return {seq: review for seq, review in found.items() if review.findings[0].task in (task.id, task.part_of)}

    def landing(self, commit: Sha) -> Landing:
        return self._docs(Landing, "landings WHERE id = :id", id=commit)[0]

    def is_landing(self, commit: Sha) -> bool:
        """Tell whether this ledger's lane made a commit to move the target to."""
        return bool(self.sql.rows("SELECT 1 FROM landings WHERE id = :id", id=commit))

    def find_landing_with(self, receipt: str) -> Landing | None:
        """Return the landing that has the receipt with this digest, or None."""
        found = self._docs(Landing, "landings WHERE state = 'observed' AND doc LIKE :digest", digest=f"%{receipt}%")
        return next((each for each in found if each.receipt == receipt), None)

    def count_landings(self) -> int:
        return int(self.sql.value("SELECT COUNT(*) FROM landings WHERE state = 'observed'"))

    def latest_landings(self, limit: int, skip: int) -> list[tuple[float, Landing]]:
        """Return a page of landings, newest first, each with its time.

        The `|| ''` keeps SQLite from the index of states, with which it would sort every landing.
        """
        query = """SELECT at_ms, doc FROM landings JOIN events ON events.seq = landings.seq
                   WHERE state || '' = 'observed' ORDER BY landings.seq DESC LIMIT :limit OFFSET :skip"""
        rows = self.sql.rows(query, limit=limit, skip=skip)
        return [(at_ms / 1000, read_doc(Landing, doc, "landings")) for at_ms, doc in rows]

    def find_pull(self, branch: str) -> Pull | None:
        return self._doc(Pull, "pulls", branch)

    def pull(self, branch: str) -> Pull:
        return self._docs(Pull, "pulls WHERE id = :id", id=branch)[0]

    def live_pulls(self) -> list[Pull]:
        return self._docs(Pull, "pulls WHERE live = 1 ORDER BY seq")

    def forge_backoff(self) -> Backoff | None:
        """Return why the forge is not being asked, or None."""
        return Backoff.model_validate_json(doc) if (doc := self.setting("forge")) else None

    def intended_landings(self) -> list[Landing]:
        return self._docs(Landing, "landings WHERE state = 'intended'")

    def find_design(self, design: str) -> Design | None:
        return self._doc(Design, "designs", design)

    def designs(self) -> list[Design]:
        return self._docs(Design, "designs ORDER BY id")

    def pins(self) -> dict[str, Pin]:
        return {design.id: design.pin for design in self.designs() if design.pin}

    def hosts(self) -> list[Host]:
        """Return the hosts, as their leases stand at this moment."""
        fields = Host.model_fields
        return [Host(**{name: getattr(each, name) for name in fields}) for each in read_host_statuses(self.sql)]

    def on_host(self, host: str) -> list[Operation]:
        """Return the operations that are running on a host."""
        return [each for each in (*self.running(), *self.standalone_operations()) if each.host == host]

    def are_unchanged(self, tasks: Iterable[Task]) -> bool:
        """Tell whether all these tasks are still at the versions given."""
        return all(self.task(task.id).version == task.version for task in tasks)
