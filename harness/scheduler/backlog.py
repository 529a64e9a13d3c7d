"""Keeps the cost of a turn from growing with the board.

On a large board, a turn leaves out the untouched tasks that wait for others, and all but the first few that are ready.
Any event about one has it read again. If those few wait for a file, the first few that do not are added.
"""

import heapq
import time
from collections import defaultdict
from collections.abc import Collection

from harness.ledger.reader import Reader
from harness.model.base.ids import TaskId
from harness.model.records.events import TaskAdded, TaskEdited
from harness.model.scheduling.overlap import Contention
from harness.model.scheduling.priority import AGEING, Chains, Rank, measure_chains, rank
from harness.model.scheduling.steps import Attempt, Decision, Snapshot
from harness.model.tasks.changeset import Changeset, group_changesets
from harness.model.tasks.states import State
from harness.model.tasks.task import Task
from harness.scheduler.footprints import Footprints

_LARGE = 100
"""Open changesets."""
_FRESH_FOR, _FRESH_PER_TASK = 60.0, 0.05
"""Seconds until all are ranked again, since they age. A larger board waits longer, as it takes longer to read."""
_MOST_ADDED = 100
"""Tasks in one turn. Beyond that, the whole board is read."""
_ANY = ""
"""In the index, the path that every task has."""


class Backlog:
    """What is remembered of a large board between turns, so that a turn need not read all of it."""

    def __init__(self) -> None:
        self.chains: Chains | None = None
        self._active: set[TaskId] = set()
        self._ready = _ReadyTasks()
        self._shown: list[TaskId] = []
        self._added: list[TaskId] = []
        self._best_hidden: Rank | None = None
        self._seq, self._until = 0, 0.0

    def changesets(self, reader: Reader, workers: int) -> list[Changeset]:
        """Return the changesets that could move now."""
        until, self._until = self._until, 0  # If reading fails part-way, the next turn starts afresh.
        news = reader.events(after=self._seq) if time.monotonic() < until else None
        self._seq = reader.head()[0]
        if news is None or any(isinstance(event, TaskAdded | TaskEdited) for event in news):
            return self._read_whole_board(reader)
        touched, contracts = {task for event in news for task in event.tasks}, reader.contracts()
        for task in touched:
            self._ready.remove(task)
        wanted = self._active.union(touched, *(contract.parties for contract in contracts))
        active = self._set_aside(group_changesets(reader.open_among(wanted), contracts))
        first = self._ready.list_best(workers + 1)
        self._best_hidden, self._until = self._ready.ranks[first.pop()] if len(first) > workers else None, until
        self._shown = [*dict.fromkeys((*first, *(task for task in self._added if task in self._ready.ranks)))]
        return [*active, *group_changesets(reader.open_among(self._shown), ())]

    def may_hide_work(self, snapshot: Snapshot, decision: Decision, footprints: Footprints) -> bool:
        """Return whether a task that was left out might have had a worker.

        If so, the next reading has more of the board, or all of it.
        """
        added, self._added = self._added, []
        if self._best_hidden is None:
            return False
        attempts = [step for step in decision.steps if isinstance(step, Attempt)]
        is_idle = sum(operation.agent is not None for operation in snapshot.running) + len(attempts) < snapshot.workers
        ranks = [rank(step.changeset, snapshot.now, self.chains or {}) for step in attempts]
        if not (is_idle or any(each > self._best_hidden for each in ranks)):
            return False
        waits = [decision.waits[task] for task in self._shown if task in decision.waits]
        if len(added) < _MOST_ADDED and any(wait.path for wait in waits):
            free = self._ready.list_best_free(snapshot, decision.contention, footprints, without=self._shown)
            more = [task for task in free if is_idle or self._ready.ranks[task] < max(ranks)]
            self._added = [*added, *more] if more else []
            return bool(more)
        self._until = 0
        return True

    def _read_whole_board(self, reader: Reader) -> list[Changeset]:
        board = reader.open_changesets()
        self.chains, self._ready, self._best_hidden = None, _ReadyTasks(), None
        if len(board) > _LARGE:
            self.chains = measure_chains(board)
            self._until = time.monotonic() + min(max(_FRESH_FOR, _FRESH_PER_TASK * len(board)), AGEING)
            self._set_aside(board)
        return board

    def _set_aside(self, board: list[Changeset]) -> list[Changeset]:
        """Set the untouched changesets aside, ranking those that are ready, and return the others."""
        active = []
        for changeset in board:
            if not _is_untouched(changeset):
                active.append(changeset)
            elif changeset.is_in(State.READY):
                self._ready.add(changeset.tasks[0], rank(changeset, time.time(), self.chains or {}))
        self._active = {task for changeset in active for task in changeset.ids}
        return active


class _ReadyTasks:
    """The untouched tasks that are ready, by rank and by the paths in their footprints."""

    def __init__(self) -> None:
        self.ranks: dict[TaskId, Rank] = {}
        self._unindexed: dict[TaskId, Task] = {}
        self._by_path: dict[str, dict[int, set[TaskId]]] = defaultdict(lambda: defaultdict(set))
        """Then by priority. It may still hold tasks that are no longer ready."""
        self._best: list[TaskId] = []
        self._contested: dict[str, int] | None = None
        """Each contested path when last asked, with the highest priority that held it."""
        self._free: set[TaskId] = set()
        """The tasks that those left free."""

    def add(self, task: Task, rank: Rank) -> None:
        self.ranks[task.id], self._unindexed[task.id] = rank, task
        if self._best and rank < self.ranks[self._best[-1]]:
            self._best = []

    def remove(self, task: TaskId) -> None:
        self.ranks.pop(task, None)
        self._unindexed.pop(task, None)
        self._free.discard(task)
        if task in self._best:
            self._best = []

    def list_best(self, count: int) -> list[TaskId]:
        if len(self._best) != count:
            self._best = heapq.nsmallest(count, self.ranks, key=self.ranks.__getitem__)
        return [*self._best]

    def list_best_free(
        self, snapshot: Snapshot, contention: Contention, footprints: Footprints, without: Collection[TaskId]
    ) -> list[TaskId]:
        """Return the best tasks that need not wait for a contested path, as many as there are workers."""
        blockers = {**contention.by_path, _ANY: contention.with_all}
        contested = {path: max(each.priority for each in some) for path, some in blockers.items() if some}
        new = self._index(snapshot, footprints)
        unsorted, self._free = (new, self._free) if contested == self._contested else (set(self.ranks), set())
        for path, highest in contested.items():
            for priority, tasks in self._by_path.get(path, {}).items():
                unsorted = unsorted - tasks if priority <= highest else unsorted
        self._free |= unsorted
        self._contested = contested
        return heapq.nsmallest(snapshot.workers, self._free.difference(without), key=self.ranks.__getitem__)

    def _index(self, snapshot: Snapshot, footprints: Footprints) -> set[TaskId]:
        """Index the tasks that have been added since the last time, and return them."""
        tasks, self._unindexed = self._unindexed, {}
        for id, footprint in footprints.read(snapshot.base, tasks.values()).items():
            for path in () if tasks[id].spec.seal else (*footprint, _ANY):
                self._by_path[path][tasks[id].spec.priority].add(id)
        return set(tasks)


def _is_untouched(changeset: Changeset) -> bool:
    task = changeset.tasks[0]
    has_history = (
        changeset.contracts or task.build.candidate or task.question or task.hold or task.ownership.holds_resources
    )
    return task.state in (State.WAITING, State.READY) and not (has_history or task.counters.outages)
