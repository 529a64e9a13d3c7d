"""Gathers everything that `decide` may depend on."""

import time
from collections.abc import Collection
from dataclasses import replace
from itertools import islice

from harness.agents.adapters.registry import find_program
from harness.agents.logins import is_subscription
from harness.ledger.reader import Reader
from harness.model.base.marks import MARKS
from harness.model.config.policy import Base, Policy
from harness.model.scheduling.selection import select_for_run
from harness.model.scheduling.steps import Snapshot
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.status import is_met
from harness.project.project import Project
from harness.scheduler.backlog import Backlog
from harness.scheduler.footprints import Footprints

_MOST_RATES = 1000
"""Looked up for one footprint. The rest of a larger one are taken to be contested."""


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
    only: Collection[str] | None = None,
) -> Snapshot:
    """Read what the next decision depends on. With no `backlog` from earlier turns, read the whole board.

    `only` names the tasks of a run that leaves the others alone.
    """
    backlog, hosts = backlog or Backlog(), tuple(reader.hosts())
    agents = find_installed_agents(base.policy)
    if hosts:  # Those that have gone count too, so that work waits for a host and not for a change of policy.
        agents = frozenset(name for host in hosts for name in host.agents if name in base.policy.agents)
        unbilled = frozenset(a for a in agents if all(a in host.subscribed for host in hosts if a in host.agents))
        workers = workers or sum(host.slots for host in hosts if host.is_there)
    workers = workers or base.policy.workers
    board = backlog.changesets(reader, workers) if only is None else reader.open_changesets()
    changesets = tuple(board if only is None else select_for_run(board, only))
    lookaheads = tuple(
        map(reader.operation, {t.gate.lookahead for c in changesets for t in c.tasks if t.gate.lookahead})
    )
    on_board = {task for changeset in changesets for task in changeset.ids}
    assumed = {task for each in lookaheads for task in each.behind}
    assumed.update(task for each in changesets for task in each.beneath if task not in on_board)
    return Snapshot(
        now=time.time(),
        base=base,
        workers=workers,
        installed=agents,
        hosts=hosts,
        changesets=changesets,
        left_out=tuple(each for each in board if each.ids[0] not in on_board),
        chains=backlog.chains,
        reviews={c.subject: tuple(reader.reviews(c)) for c in changesets if c.checked},
        running=tuple(reader.running()),
        lookaheads=lookaheads,
        landed={task: sha for task in assumed if (sha := reader.task(task).delivery.landed)},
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


def add_footprints(project: Project, snapshot: Snapshot, footprints: Footprints) -> Snapshot:
    """Return a snapshot with its tasks' footprints and the rates of their paths. It may run git."""
    found = footprints.read(snapshot.base, (task for changeset in snapshot.changesets for task in changeset.tasks))
    if not found:
        return snapshot
    with project.ledger.read() as reader:
        rates = reader.conflict_rates(MARKS.union(*(islice(each, _MOST_RATES) for each in found.values())))
    return replace(snapshot, footprints=found, rates=rates)


def _can_negotiate(reader: Reader, changeset: Changeset) -> bool:
    """Return whether the changeset has a contract to agree, and its prerequisites are there to be read."""
    if all(contract.agreed for contract in changeset.contracts):
        return False
    return all(is_met(task, changeset) for task in reader.prerequisites(changeset))
