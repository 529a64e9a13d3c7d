"""Gathers everything that `decide` may depend on.

On a large board, a turn leaves out the untouched tasks that wait for others, and all but the first few that are ready.
Any event about one has it read again. So the cost of a turn does not grow with the board.
"""

import heapq
import time

from harness.agents.adapters.registry import find_program
from harness.agents.logins import is_subscription
from harness.ledger.reader import Reader
from harness.model.base.ids import TaskId
from harness.model.config.policy import Base, Policy
from harness.model.records.events import TaskAdded, TaskEdited
from harness.model.scheduling.priority import Chains, Rank, measure_chains, rank
from harness.model.scheduling.steps import Attempt, Decision, Snapshot
from harness.model.tasks.changeset import Changeset, group_changesets
from harness.model.tasks.states import State
from harness.project.project import Project

_LARGE = 100
"""Open changesets."""
_FRESH_FOR = 60.0
"""Seconds until all are ranked again, since they age."""


class Backlog:
    """What is remembered of a large board between turns, so that a turn need not read all of it."""

    def __init__(self) -> None:
        self.chains: Chains | None = None
        self._active: set[TaskId] = set()
        self._ready: dict[TaskId, Rank] = {}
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
            self._ready.pop(task, None)
        wanted = self._active.union(touched, *(contract.parties for contract in contracts))
        active = self._set_aside(group_changesets(reader.open_among(wanted), contracts))
        first = heapq.nsmallest(workers + 1, self._ready, key=self._ready.__getitem__)
        self._best_hidden, self._until = self._ready[first.pop()] if len(first) > workers else None, until
        return [*active, *group_changesets(reader.open_among(first), ())]

    def may_hide_work(self, snapshot: Snapshot, decision: Decision) -> bool:
        """Return whether a task that was left out might have had a worker.

        If so, the next turn reads the whole board.
        """
        if self._best_hidden is None:
            return False
        attempts = [step for step in decision.steps if isinstance(step, Attempt)]
        is_idle = sum(operation.agent is not None for operation in snapshot.running) + len(attempts) < snapshot.workers
        ranks = (rank(step.changeset, snapshot.now, self.chains or {}) for step in attempts)
        if may := is_idle or any(each > self._best_hidden for each in ranks):
            self._until = 0
        return may

    def _read_whole_board(self, reader: Reader) -> list[Changeset]:
        board = reader.open_changesets()
        self.chains, self._ready, self._best_hidden = None, {}, None
        if len(board) > _LARGE:
            self.chains, self._until = measure_chains(board), time.monotonic() + _FRESH_FOR
            self._set_aside(board)
        return board

    def _set_aside(self, board: list[Changeset]) -> list[Changeset]:
        """Set the untouched changesets aside, ranking those that are ready, and return the others."""
        active = []
        for changeset in board:
            if not _is_untouched(changeset):
                active.append(changeset)
            elif changeset.is_in(State.READY):
                self._ready[changeset.ids[0]] = rank(changeset, time.time(), self.chains or {})
        self._active = {task for changeset in active for task in changeset.ids}
        return active


def _is_untouched(changeset: Changeset) -> bool:
    task = changeset.tasks[0]
    has_history = (
        changeset.contracts or task.build.candidate or task.question or task.hold or task.ownership.holds_resources
    )
    return task.state in (State.WAITING, State.READY) and not has_history


def find_installed_agents(policy: Policy) -> frozenset[str]:
    return frozenset(name for name, agent in policy.agents.items() if find_program(agent))


def find_subscribed_agents(project: Project, base: Base) -> frozenset[str]:
    """Return the agents that run on a subscription. One that only a task names is not asked about its login."""
    policy = base.policy
    asked = (name for name, agent in policy.agents.items() if agent.billing or name in policy.agents_in_use)
    return frozenset(name for name in asked if is_subscription(project, base, name))


def read_snapshot(
    reader: Reader,
    base: Base,
    workers: int | None,
    unbilled: frozenset[str] = frozenset(),
    backlog: Backlog | None = None,
) -> Snapshot:
    """Read what the next decision depends on. With no `backlog` from earlier turns, read the whole board."""
    backlog, hosts = backlog or Backlog(), tuple(reader.hosts())
    agents = find_installed_agents(base.policy)
    if hosts:  # Those that have gone count too, so that work waits for a host and not for a change of policy.
        agents = frozenset(name for host in hosts for name in host.agents if name in base.policy.agents)
        unbilled = frozenset(a for a in agents if all(a in host.subscribed for host in hosts if a in host.agents))
        workers = workers or sum(host.slots for host in hosts if host.is_there)
    workers = workers or base.policy.workers
    changesets = tuple(backlog.changesets(reader, workers))
    lookaheads = tuple(
        map(reader.operation, {t.gate.lookahead for c in changesets for t in c.tasks if t.gate.lookahead})
    )
    return Snapshot(
        now=time.time(),
        base=base,
        workers=workers,
        installed=agents,
        hosts=hosts,
        changesets=changesets,
        chains=backlog.chains,
        reviews={c.subject: tuple(reader.reviews(c)) for c in changesets if c.checked},
        running=tuple(reader.running()),
        lookaheads=lookaheads,
        landed={task: sha for each in lookaheads for task in each.behind if (sha := reader.task(task).delivery.landed)},
        availability=reader.availability(),
        spent=reader.spent(),
        subscribed=unbilled,
        standalone_grants=tuple(each.grant for each in reader.standalone_operations()),
        preview=reader.preview(),
        negotiations={
            c.id: reader.negotiation(c.id)
            for each in changesets
            if _can_negotiate(reader, each)
            for c in each.contracts
            if not c.agreed
        },
    )


def _can_negotiate(reader: Reader, changeset: Changeset) -> bool:
    """Return whether the changeset has a contract to agree, and its prerequisites are there to be read."""
    if all(contract.agreed for contract in changeset.contracts):
        return False
    return all(task.delivery.landed or task.gate.previewed for task in reader.prerequisites(changeset))
