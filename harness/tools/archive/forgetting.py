"""Removes the artifacts that the owner names, and says where else their words still are."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from harness.ledger.audit import list_artifacts
from harness.ledger.ledger import Ledger
from harness.model.base.ids import TASK_TRAILER, Digest, TaskId
from harness.model.records import events as ev
from harness.model.records.events import AttemptLaunched, Event
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.command import decode_output
from harness.system.git.repository import Repository
from harness.tools.archive.artifacts import Removed, remove_artifacts

_MIN_LINE = 8
"""Characters. A shorter line is as likely to match by chance."""
_MEMORY_EVENTS = (ev.FactRecorded, ev.HandoffSaved, ev.LessonRecorded, ev.MessageRecorded)
_PROSE_FIELDS = {
    *("title", "brief", "criteria", "text", "output", "summary", "detail", "reason", "evidence", "why", "result"),
    *("question", "answer", "advice", "notes", "message", "not_done", "journal", "saw", "symptom", "quote"),
    *("meaning", "transport", "failures", "open_questions"),
}
"""The fields in which an event keeps what a person, an agent or a check wrote. So is all of a handoff's `sections`."""


@dataclass(frozen=True)
class Forgotten(Removed):
    left: list[str] = field(default_factory=list)
    """Each place that still holds some of their words."""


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
    remove_artifacts(ledger, artifacts, why or "the owner asked")
    return Forgotten(artifacts, size, left=left)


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


def _list_written_lines(value: object, keys: tuple[str, ...] = ()) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _list_written_lines(each, (*keys, key))
    elif isinstance(value, list):
        for each in value:
            yield from _list_written_lines(each, keys)
    elif isinstance(value, str) and (keys[-1] in _PROSE_FIELDS or "sections" in keys):
        yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _MIN_LINE)
