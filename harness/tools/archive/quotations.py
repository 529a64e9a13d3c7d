"""Finds where the words of an artifact are kept besides, so that `forget` can name what it does not remove."""

import json
from collections.abc import Collection, Iterator
from itertools import chain

from harness.ledger.audit import artifacts_of
from harness.model.base.ids import TASK_TRAILER, Digest, TaskId
from harness.model.records import events as ev
from harness.project.project import Project
from harness.system.git.command import decoded
from harness.system.git.repository import Repository

_SHORTEST = 8
"""Characters. A shorter line is as likely to match by chance."""
_MEMORY = (ev.FactRecorded, ev.HandoffSaved, ev.LessonRecorded, ev.MessageRecorded)
_WORDS = {"title", "brief", "criteria", "text", "output", "summary", "detail", "reason", "evidence", "why", "result"}
_WORDS |= {"question", "answer", "advice", "journal"}
"""The fields in which an event keeps what a person, an agent or a check wrote."""


def find_quotations(project: Project, artifacts: Collection[Digest], tasks: Collection[TaskId]) -> list[str]:
    """Describe each event, commit and other artifact that shares a line with the artifacts, and each backup."""
    ledger, store = project.ledger, project.ledger.artifacts.store
    text = "\n".join((store.read(artifact) or b"").decode(errors="replace") for artifact in artifacts)
    events: dict[int, str] = {}
    quoted: set[str] = set()
    others: set[Digest] = set()
    for entry in chain(*(ledger.scan(task=task) for task in tasks), ledger.scan(*_MEMORY)):
        others.update(artifacts_of(entry.event))
        if shared := {line for line in _lines_in(entry.event.model_dump(mode="json")) if line in text}:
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
    for refs in (owners, ("--all", "--not", *owners)) if tasks else ():  # A branch says more than a ref of ours.
        form = ("-z", "--no-show-signature", "--format=%H %S%n%B")
        for commit in repository.git.run("log", *form, "--basic-regexp", *of_tasks, *refs, "--").split(b"\0")[:-1]:
            head, *message = decoded(commit).splitlines()
            lines = (" ".join(line.removeprefix("- ").split()) for line in message)
            if any(len(line) >= _SHORTEST and line in words for line in lines):
                sha, _, ref = head.partition(" ")
                yield f"the message of commit {sha[:12]}, in the history of {ref}"


def _lines_in(value: object, *, is_words: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _lines_in(each, is_words=key in _WORDS)
    elif isinstance(value, list):
        for each in value:
            yield from _lines_in(each, is_words=is_words)
    elif is_words and isinstance(value, str):
        yield from (line for line in map(str.strip, value.splitlines()) if len(line) >= _SHORTEST)
