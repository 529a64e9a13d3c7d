"""Removes the bytes of artifacts. The events that name them stay, so the chain and every receipt still verify."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from harness.ledger.audit import artifacts_of
from harness.ledger.ledger import Ledger
from harness.memory.seals import find_seals
from harness.model.base.errors import Refused
from harness.model.base.ids import Digest, TaskId, digest_bytes
from harness.model.records.events import ArtifactsForgotten, AttemptLaunched, Event
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tools.archive.quotations import find_quotations

_BATCH = 500
"""Artifacts to an event, so that no event grows with the history."""


@dataclass(frozen=True)
class Removed:
    artifacts: list[Digest]
    bytes: int
    worktrees: int = 0
    refs: int = 0


@dataclass(frozen=True)
class Forgotten(Removed):
    left: list[str] = field(default_factory=list)
    """Each place that still holds some of their words."""


def read_artifact(ledger: Ledger, prefix: str) -> bytes:
    """One that was forgotten is refused with the reason, and is not taken for damage."""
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


def forget(project: Project, prefixes: Iterable[str], why: str | None) -> Forgotten:
    """Remove these artifacts. A prompt and its package hold the same words, so either takes the other with it."""
    require_owner("forget an artifact")
    project.learn_secrets()
    ledger, store = project.ledger, project.ledger.artifacts.store
    artifacts, tasks = [_complete(ledger, prefix) for prefix in prefixes], set[TaskId]()
    for event in [event for artifact in artifacts for event in _find_naming(ledger, artifact)]:
        tasks.update(event.tasks)
        if isinstance(event, AttemptLaunched):
            artifacts += [event.launch.prompt, event.launch.package]
    artifacts = list(dict.fromkeys(artifacts))
    size = sum(stored.size for artifact in artifacts for _, stored in store.listing(artifact))
    left = find_quotations(project, artifacts, tasks)
    remove(ledger, artifacts, why or "the owner asked")
    return Forgotten(artifacts, size, left=left)


def remove(ledger: Ledger, artifacts: list[Digest], why: str) -> None:
    for start in range(0, len(artifacts), _BATCH):
        batch = tuple(artifacts[start : start + _BATCH])
        with ledger.write() as tx:
            tx.append(ArtifactsForgotten(artifacts=batch, why=why))
        for artifact in batch:
            ledger.artifacts.store.remove(artifact)


def _complete(ledger: Ledger, prefix: str) -> Digest:
    """Find the artifact that is meant, even if it is lost or was forgotten before."""
    with ledger.read() as reader:
        forgotten = reader.forgotten(prefix)
    named = (each for event in _find_naming(ledger, prefix) for each in artifacts_of(event))
    return ledger.artifacts.complete(prefix, chain(forgotten, named))


def _find_naming(ledger: Ledger, prefix: str) -> Iterator[Event]:
    """Yield the events that name an artifact whose digest starts so."""
    for entry in ledger.scan(holding=f'"{prefix}') if re.fullmatch("[0-9a-f]+", prefix) else ():
        if any(each.startswith(prefix) for each in artifacts_of(entry.event)):
            yield entry.event
