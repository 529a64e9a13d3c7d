"""Orders changesets for scarce workers and resources."""

import math
from collections.abc import Collection, Mapping
from functools import partial

from harness.model.base.ids import TaskId
from harness.model.tasks import graph
from harness.model.tasks.changeset import Changeset

AGEING = 600.0
"""Seconds of waiting that are worth one point of priority, so that no task starves."""
_OUTAGES_BY_CHANCE = 2

Chains = Mapping[TaskId, int]
Rank = tuple[float, ...]


def sort_by_priority(
    changesets: Collection[Changeset], now: float, chains: Chains | None = None, *, is_in_outage: bool = False
) -> list[Changeset]:
    """Return the changesets, most urgent first. `chains` is needed where these are only part of the board."""
    chains = chains or measure_chains(changesets)
    return sorted(changesets, key=partial(rank, now=now, chains=chains, is_in_outage=is_in_outage))


def measure_chains(changesets: Collection[Changeset]) -> Chains:
    """Return, for each task, the length of the longest chain of work that starts with it."""
    specs = {task.id: task.spec for changeset in changesets for task in changeset.tasks}
    return graph.compute_chain_lengths(
        specs, (contract for changeset in changesets for contract in changeset.contracts)
    )


def rank(changeset: Changeset, now: float, chains: Chains, *, is_in_outage: bool = False) -> Rank:
    """Return a changeset's sort key: built work first, then aged priority, place in a stack, chain and plan order.

    One that met an outage goes behind those that have not: it may itself be what the provider fails on. Once the agents
    answer again it has its place back, unless it has met many, or the whole run could end up waiting for it.
    """
    urgency = max(task.spec.priority + max(now - task.since, 0) // AGEING for task in changeset.tasks)
    position = min(task.position for task in changeset.tasks)
    outages = max(task.counters.outages for task in changeset.tasks)
    outages = outages if is_in_outage or outages > _OUTAGES_BY_CHANCE else 0
    place = math.inf if changeset.is_built else changeset.place or math.inf  # Others may be waiting for a repair.
    return (outages, not changeset.is_built, -urgency, place, -chains.get(changeset.ids[0], 1), position)
