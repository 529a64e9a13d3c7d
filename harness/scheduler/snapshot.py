"""Gathers everything that `decide` may depend on."""

import time

from harness.agents.adapters.registry import program_of
from harness.agents.logins import is_subscription
from harness.ledger.reader import Reader
from harness.model.config.policy import Base, Policy
from harness.model.scheduling.steps import Snapshot
from harness.model.tasks.task import Changeset
from harness.project.project import Project
from harness.scheduler.backlog import Backlog


def installed(policy: Policy) -> frozenset[str]:
    return frozenset(name for name, agent in policy.agents.items() if program_of(agent))


def subscribed(project: Project, base: Base) -> frozenset[str]:
    """An agent that only a task names is not asked about its login."""
    policy = base.policy
    asked = (name for name, agent in policy.agents.items() if agent.billing or name in policy.agents_in_use)
    return frozenset(name for name in asked if is_subscription(project, base, name))


def take(
    reader: Reader,
    base: Base,
    workers: int | None,
    unbilled: frozenset[str] = frozenset(),
    backlog: Backlog | None = None,
) -> Snapshot:
    """With no `backlog` from earlier turns, of the whole board."""
    backlog, hosts = backlog or Backlog(), tuple(reader.hosts())
    agents = installed(base.policy)
    if hosts:  # Those that have gone count too, so that work waits for a host and not for a change of policy.
        agents = frozenset(name for host in hosts for name in host.agents if name in base.policy.agents)
        unbilled = frozenset(a for a in agents if all(a in host.subscribed for host in hosts if a in host.agents))
        workers = workers or sum(host.slots for host in hosts if host.is_there)
    workers = workers or base.policy.workers
    changesets = tuple(backlog.changesets(reader, workers))
    lookaheads = tuple(map(reader.operation, {t.lookahead for c in changesets for t in c.tasks if t.lookahead}))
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
        landed={task: sha for each in lookaheads for task in each.behind if (sha := reader.task(task).landed)},
        availability=reader.availability(),
        spent=reader.spent(),
        subscribed=unbilled,
        standalone_grants=tuple(each.grant for each in reader.standalone_operations()),
        preview=reader.preview(),
        talks={
            c.id: reader.talks(c.id)
            for each in changesets
            if _could_talk(reader, each)
            for c in each.contracts
            if not c.agreed
        },
    )


def _could_talk(reader: Reader, changeset: Changeset) -> bool:
    """Not before its prerequisites are there to be read."""
    if all(contract.agreed for contract in changeset.contracts):
        return False
    return all(task.landed or task.previewed for task in reader.prerequisites(changeset))
