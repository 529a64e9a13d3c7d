"""Reads an artifact that may have been removed, and removes artifacts.

The events that name an artifact stay, so the chain and every receipt still verify.
"""

from dataclasses import dataclass

from harness.ledger.ledger import Ledger
from harness.memory.seals import find_seals
from harness.model.base.errors import Refused
from harness.model.base.ids import Digest, digest_bytes
from harness.model.records.events import ArtifactsForgotten
from harness.project.project import Project

_BATCH = 500
"""Artifacts to an event, so that no event grows with the history."""


@dataclass(frozen=True)
class Removed:
    artifacts: list[Digest]
    bytes: int
    worktrees: int = 0
    refs: int = 0


def read_artifact(ledger: Ledger, prefix: str) -> bytes:
    """Read the artifact whose digest starts with `prefix`.

    One that was forgotten is refused with the reason, and is not reported as damage.
    """
    with ledger.read() as reader:
        forgotten = reader.forgotten(prefix)
    artifact = ledger.artifacts.complete(prefix, forgotten)
    if artifact in forgotten and not ledger.artifacts.is_intact(artifact):
        raise Refused("ledger.forgotten", f"{artifact[:12]} was forgotten: {forgotten[artifact]}.", "look in a backup")
    return ledger.artifacts.get(artifact)


def show_artifact(project: Project, prefix: str) -> bytes:
    """Read an artifact for whoever runs this command, which may be an agent under a seal."""
    data = read_artifact(project.ledger, prefix)
    find_seals(project).require_artifact(project, digest_bytes(data))
    return data


def remove_artifacts(ledger: Ledger, artifacts: list[Digest], why: str) -> None:
    """Record that artifacts are forgotten, and delete their bytes."""
    for start in range(0, len(artifacts), _BATCH):
        batch = tuple(artifacts[start : start + _BATCH])
        with ledger.record() as tx:
            tx.append(ArtifactsForgotten(artifacts=batch, why=why))
        for artifact in batch:
            ledger.artifacts.store.remove(artifact)
