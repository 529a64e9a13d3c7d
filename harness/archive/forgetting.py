"""Removes the bytes of artifacts. The events that name them stay, so the chain and every receipt still verify."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.core.errors import Refused
from harness.core.events import ArtifactsForgotten
from harness.core.ids import Digest
from harness.ledger.audit import artifacts_of
from harness.ledger.ledger import Ledger
from harness.project.home import require_owner
from harness.project.project import Project


@dataclass(frozen=True)
class Removed:
    artifacts: list[Digest]
    bytes: int
    worktrees: int = 0
    refs: int = 0


def read_artifact(ledger: Ledger, prefix: str) -> bytes:
    """One that was forgotten is refused with the reason, and is not taken for damage."""
    with ledger.read() as reader:
        forgotten = reader.forgotten()
    artifact = ledger.artifacts.complete(prefix, forgotten)
    if artifact in forgotten and not ledger.artifacts.is_intact(artifact):
        raise Refused("ledger.forgotten", f"{artifact[:12]} was forgotten: {forgotten[artifact]}.", "look in a backup")
    return ledger.artifacts.get(artifact)


def forget(project: Project, prefixes: Iterable[str], why: str | None) -> Removed:
    require_owner("forget an artifact")
    project.learn_secrets()
    ledger = project.ledger
    with ledger.read() as reader:
        named = {*reader.forgotten(), *(each for event in reader.every_event() for each in artifacts_of(event))}
    return remove(ledger, [ledger.artifacts.complete(prefix, named) for prefix in prefixes], why or "the owner asked")


def remove(ledger: Ledger, artifacts: list[Digest], why: str) -> Removed:
    size = size_of(ledger, artifacts)
    if artifacts:
        with ledger.write() as tx:
            tx.append(ArtifactsForgotten(artifacts=tuple(artifacts), why=why))
    for artifact in artifacts:
        ledger.artifacts.store.remove(artifact)
    return Removed(artifacts, size)


def size_of(ledger: Ledger, artifacts: Iterable[Digest]) -> int:
    stored = ledger.artifacts.store.listing()
    return sum(stored[artifact].size for artifact in artifacts if artifact in stored)
