"""The order in which changesets get what is scarce."""

from collections.abc import Collection, Mapping
from functools import partial

from harness.model.base.ids import TaskId
from harness.model.tasks import graph
from harness.model.tasks.task import Changeset

AGEING = 600.0
"""Seconds of waiting that are worth one point of priority, so that no task starves."""

Chains = Mapping[TaskId, int]
Rank = tuple[float, ...]


def in_order(changesets: Collection[Changeset], now: float, chains: Chains | None = None) -> list[Changeset]:
    """`chains` is needed where these are only part of the board."""
    return sorted(changesets, key=partial(rank, now=now, chains=chains or chains_of(changesets)))


def chains_of(changesets: Collection[Changeset]) -> Chains:
    specs = {task.id: task.spec for changeset in changesets for task in changeset.tasks}
    return graph.chain_lengths(specs, (contract for changeset in changesets for contract in changeset.contracts))


def rank(changeset: Changeset, now: float, chains: Chains) -> Rank:
    """Work in the gate before new work; then by aged priority, longest chain, and place in the plan.

    One that met an outage goes behind those that have not: it may itself be what the provider fails on.
    """
    urgency = max(task.spec.priority + max(now - task.since, 0) // AGEING for task in changeset.tasks)
    position = min(task.position for task in changeset.tasks)
    outages = max(task.outages for task in changeset.tasks)
    return (outages, not changeset.is_built, -urgency, -chains.get(changeset.ids[0], 1), position)
