"""The machines that take attempts and checks, and which of them gets one."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.text import listing

HostState = Literal["working", "draining", "left", "lost", "silent"]
"""The last is never recorded. It is read from a lease that has not been renewed lately."""


class Host(Model):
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
        return self.state not in ("left", "lost")

    @property
    def lease(self) -> str:
        return lease_of(self.name)


def lease_of(host: str) -> str:
    return f"host-{host}"


def able(hosts: Sequence[Host], agent: str | None, labels: Collection[str]) -> list[Host]:
    """A silent one counts: it is not known to be gone."""
    there = (host for host in hosts if host.state in ("working", "silent"))
    return [host for host in there if agent in (None, *host.agents) and set(labels) <= set(host.labels)]


def emptiest(hosts: Sequence[Host], load: Mapping[str, int], preferred: str | None = None) -> Host | None:
    """Of those that are working, whether or not it has a free slot. A preferred one with room comes first."""

    def rank(host: Host) -> tuple[float, ...]:
        share = load.get(host.name, 0) / host.slots
        return share >= 1, host.name != preferred, share

    return min((host for host in hosts if host.state == "working"), key=rank, default=None)


def lack(agent: str | None, labels: Collection[str]) -> str:
    needs = [*([f"the agent {agent}"] if agent else []), *([f"the labels {listing(sorted(labels))}"] if labels else [])]
    return f"no working host has {' and '.join(needs)}" if needs else "no host is working"
