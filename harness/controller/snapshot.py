"""Gathers everything that `decide` may depend on."""

import time

from harness.agents.adapters import program_of
from harness.core.policy import Base, Policy
from harness.core.states import State
from harness.core.steps import Snapshot
from harness.ledger.reader import Reader


def installed(policy: Policy) -> frozenset[str]:
    return frozenset(name for name, agent in policy.agents.items() if program_of(agent))


def take(reader: Reader, base: Base, workers: int | None, first_seq: int) -> Snapshot:
    """`first_seq` is where this run's part of the ledger begins."""
    changesets = tuple(reader.open_changesets())
    return Snapshot(
        now=time.time(),
        base=base,
        workers=workers or base.policy.workers,
        installed=installed(base.policy),
        changesets=changesets,
        reviews={c.subject: tuple(reader.reviews(c.subject)) for c in changesets if c.is_in(State.REVIEWING)},
        running=tuple(reader.running()),
        availability=reader.availability(),
        spent_usd=reader.spent_since(first_seq),
    )
