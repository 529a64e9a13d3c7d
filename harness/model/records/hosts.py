"""Defines the machines that take attempts and checks, and chooses among them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import make_lease_name
from harness.model.base.text import listing

HostState = Literal["working", "draining", "left", "lost", "silent"]
"""The last is never recorded. It is read from a lease that has not been renewed lately."""


class Host(Model):
    """A machine that runs attempts and checks for a shared ledger."""

    name: Exact
    agents: tuple[Exact, ...]
    subscribed: tuple[Exact, ...] = ()
    """Those of its agents whose use is not billed."""
    labels: tuple[Exact, ...] = ()
    slots: int
    """How many agents it runs at once, and how many checks."""
    state: HostState = "working"

    @property
    def is_there(self) -> bool:
        """Whether it has neither left nor been lost."""
        return self.state not in ("left", "lost")

    @property
    def lease(self) -> str:
        return make_lease_name(self.name)


def find_capable(hosts: Sequence[Host], agent: str | None, labels: Collection[str]) -> list[Host]:
    """Return the hosts that have this agent and these labels. A silent one counts: it is not known to be gone."""
    there = (host for host in hosts if host.state in ("working", "silent"))
    return [host for host in there if agent in (None, *host.agents) and set(labels) <= set(host.labels)]


def choose_least_loaded(hosts: Sequence[Host], load: Mapping[str, int], preferred: str | None = None) -> Host | None:
    """Return the least loaded working host, even if it is full, or None if none is working.

    A preferred host with room comes first.
    """

    def rank(host: Host) -> tuple[float, ...]:
        share = load.get(host.name, 0) / host.slots
        return share >= 1, host.name != preferred, share

    return min((host for host in hosts if host.state == "working"), key=rank, default=None)


def describe_missing(agent: str | None, labels: Collection[str]) -> str:
    """Say what no working host has."""
    needs = [*([f"the agent {agent}"] if agent else []), *([f"the labels {listing(sorted(labels))}"] if labels else [])]
    return f"no working host has {' and '.join(needs)}" if needs else "no host is working"
