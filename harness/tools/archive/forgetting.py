"""Removes artifacts: those that the owner names, and old ones, together with idle worktrees and spare refs.

The events that name an artifact stay, so the chain and every receipt still verify.
"""

import json
import re
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from harness.agents.attempts import homes
from harness.ledger.audit import list_artifacts
from harness.ledger.ledger import Ledger
from harness.memory.seals import find_seals
from harness.model.base.errors import Refused
from harness.model.base.ids import PREVIEW_BRANCH, TASK_TRAILER, Digest, TaskId, digest_bytes
from harness.model.records import events as ev
from harness.model.records.events import ArtifactsForgotten, AttemptLaunched, Event, LandingIntended, PullRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import exchange
from harness.system.git.command import decode_output
from harness.system.git.packing import pack
from harness.system.git.remote import push_refs
from harness.system.git.repository import Repository
from harness.system.git.worktrees import pool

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


def forget(project: Project, prefixes: Iterable[str], why: str | None) -> Forgotten:
    """Remove these artifacts. A prompt and its package hold the same words, so either takes the other with it."""
    require_owner("forget an artifact")
    project.learn_secrets()
    ledger, store = project.ledger, project.ledger.artifacts.store
    artifacts, tasks = [_resolve_prefix(ledger, prefix) for prefix in prefixes], set[TaskId]()
    for event in [event for artifact in artifacts for event in _find_naming_events(ledger, artifact)]:
        tasks.update(event.tasks)
        if isinstance(event, AttemptLaunched):
            artifacts += [event.launch.prompt, event.launch.package]
    artifacts = list(dict.fromkeys(artifacts))
    size = sum(stored.size for artifact in artifacts for _, stored in store.listing(artifact))
    left = _find_quotations(project, artifacts, tasks)
    _remove_artifacts(ledger, artifacts, why or "the owner asked")
    return Forgotten(artifacts, size, left=left)


def _remove_artifacts(ledger: Ledger, artifacts: list[Digest], why: str) -> None:
    """Record that artifacts are forgotten, and delete their bytes."""
    for start in range(0, len(artifacts), _BATCH):
        batch = tuple(artifacts[start : start + _BATCH])
        with ledger.record() as tx:
            tx.append(ArtifactsForgotten(artifacts=batch, why=why))
        for artifact in batch:
            ledger.artifacts.store.remove(artifact)


def _resolve_prefix(ledger: Ledger, prefix: str) -> Digest:
    """Find the artifact that is meant, even if it is lost or was forgotten before."""
    with ledger.read() as reader:
        forgotten = reader.forgotten(prefix)
    named = (each for event in _find_naming_events(ledger, prefix) for each in list_artifacts(event))
    return ledger.artifacts.complete(prefix, chain(forgotten, named))


def _find_naming_events(ledger: Ledger, prefix: str) -> Iterator[Event]:
    """Yield the events that name an artifact whose digest starts so."""
    for entry in ledger.scan(holding=f'"{prefix}') if re.fullmatch("[0-9a-f]+", prefix) else ():
        if any(each.startswith(prefix) for each in list_artifacts(entry.event)):
            yield entry.event


_MIN_LINE = 8
"""Characters. A shorter line is as likely to match by chance."""
_MEMORY_EVENTS = (ev.FactRecorded, ev.HandoffSaved, ev.LessonRecorded, ev.MessageRecorded)
_PROSE_FIELDS = {
    "title",
    "brief",
    "criteria",
    "text",
    "output",
    "summary",
    "detail",
    "reason",
    "evidence",
    "why",
    "result",
}
_PROSE_FIELDS |= {"question", "answer", "advice", "journal"}
"""The fields in which an event keeps what a person, an agent or a check wrote."""


def _find_quotations(project: Project, artifacts: Collection[Digest], tasks: Collection[TaskId]) -> list[str]:
    """Describe each event, commit and other artifact that shares a line with the artifacts, and each backup."""
    ledger, store = project.ledger, project.ledger.artifacts.store
    text = "\n".join((store.read(artifact) or b"").decode(errors="replace") for artifact in artifacts)
    events: dict[int, str] = {}
    quoted: set[str] = set()
    others: set[Digest] = set()
    for entry in chain(*(ledger.scan(task=task) for task in tasks), ledger.scan(*_MEMORY_EVENTS)):
        others.update(list_artifacts(entry.event))
        if shared := {line for line in _list_written_lines(entry.event.model_dump(mode="json")) if line in text}:
            events[entry.seq] = f"event {entry.seq} ({entry.event.type}), which is part of the chain"
            quoted |= shared
    forms = {form.encode() for line in quoted for form in (line, json.dumps(line, ensure_ascii=False)[1:-1])}
    left = [events[seq] for seq in sorted(events)]
    for artifact in sorted(others.difference(artifacts)):
        data = store.read(artifact) or b""
        if any(form in data for form in forms):
            left.append(f"artifact {artifact[:12]}, which you can forget too")
    left += _find_commits(project.repository, tasks, " ".join(text.split()))
    return left + [f"the backup {path}, if it has them" for path in sorted(project.folder.glob("backups/*"))]


def _find_commits(repository: Repository, tasks: Collection[TaskId], words: str) -> Iterator[str]:
    """Describe each commit of these tasks whose message has some of the words. A message wraps them anew."""
    of_tasks = [f"--grep=^{TASK_TRAILER}: {task}$" for task in tasks]
    owners = ("--branches", "--tags", "--remotes")
    work = [f"--glob=refs/harness/tasks/{task}/" for task in tasks]  # Its commits have no trailer.
    searches = (*of_tasks, *owners), (*of_tasks, "--all", "--not", *owners), (*work, "--not", *owners)
    for search in searches if tasks else ():  # A branch says more than a ref of ours.
        form = ("-z", "--no-show-signature", "--format=%H %S%n%B")
        for commit in repository.git.records("log", *form, "--basic-regexp", *search, "--"):
            head, *message = decode_output(commit).splitlines()
            lines = (" ".join(line.removeprefix("- ").split()) for line in message)
            if any(len(line) >= _MIN_LINE and line in words for line in lines):
                sha, _, ref = head.partition(" ")
                yield f"the message of commit {sha[:12]}, in the history of {ref}"


def _list_written_lines(value: object, *, is_prose: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _list_written_lines(each, is_prose=key in _PROSE_FIELDS)
    elif isinstance(value, list):
        for each in value:
            yield from _list_written_lines(each, is_prose=is_prose)
    elif is_prose and isinstance(value, str):
        yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _MIN_LINE)


def collect_garbage(project: Project, age: float | None, *, dry_run: bool) -> Removed:
    """Remove unused artifacts, worktrees and refs that are older than `age`, or else the policy's retention.

    Receipts, work, design references, and whatever an open task's events name are never collected.
    """
    require_owner("collect garbage")
    ledger, before = project.ledger, time.time() - (project.base().policy.retention if age is None else age)
    with ledger.read() as reader:
        tasks, preview, running = reader.open_tasks(), reader.preview(), reader.running()
    kept = _find_artifacts_in_use(ledger, {task.id for task in tasks})
    before = min([before, *(operation.started_at for operation in running)])
    old, size = [], 0
    for artifact, stored in ledger.artifacts.store.listing():
        if artifact not in kept and stored.used_at < before:
            old.append(artifact)
            size += stored.size
    wanted: set[str] = {each.commit for each in (preview, *(task.gate.checked for task in tasks)) if each}
    remote = project.remote if project.is_shared else None
    if remote:
        exchange.obtain_all(project.repository, remote)
    refs = _find_spare_refs(project, wanted, before)
    worktrees = pool.remove_idle(project.repository, project.worktrees, before, dry_run=dry_run)
    if dry_run:
        return Removed(old, size, worktrees, len(refs))
    if remote:
        for start in range(0, len(refs), 500):
            push_refs(project.repository, remote, [f":{ref}" for ref in refs[start : start + 500]])
    project.repository.drop_refs(refs)
    homes.remove_unused(project, [task.id for task in tasks], running, before)
    _remove_artifacts(ledger, old, "older than the retention period")
    ledger.artifacts.store.remove_unfinished()
    pack(project.repository)
    return Removed(old, size, worktrees, len(refs))


def _find_artifacts_in_use(ledger: Ledger, open_tasks: set[TaskId]) -> set[Digest]:
    with ledger.read() as reader:
        kept = {each.screenshot for design in reader.designs() for each in design.references}
    for entries in (ledger.scan(LandingIntended, PullRecorded), *(ledger.scan(task=task) for task in open_tasks)):
        kept.update(artifact for entry in entries for artifact in list_artifacts(entry.event))
    return kept


def _find_spare_refs(project: Project, wanted: set[str], before: float) -> list[str]:
    """List the old, unwanted refs of merges that were made only to be checked or previewed."""
    repository = project.repository
    form = "--format=%(refname) %(objectname) %(committerdate:unix)"
    listed = repository.git.text("for-each-ref", form, "refs/harness/checked", "refs/harness/preview").splitlines()
    wanted = wanted | {repository.branch(PREVIEW_BRANCH) or ""}
    return [ref for ref, commit, made in map(str.split, listed) if commit not in wanted and int(made) + 1 < before]
