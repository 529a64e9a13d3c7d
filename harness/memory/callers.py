"""Identifies who reads or writes memory: the owner, an attempt under its grant, or an agent in someone's chat."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base import documents
from harness.model.base.errors import Refused
from harness.model.base.fields import Model
from harness.model.base.ids import ClaimId, OperationId, TaskId
from harness.model.base.redaction import redact_record, refuse_secrets
from harness.model.base.text import sanitize
from harness.model.memory.authors import Author, Viewer
from harness.model.records import events as ev
from harness.model.records.brief import Brief
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.tasks import claims
from harness.tasks.writes import write

M = TypeVar("M", bound=Model)
MOST_NOTES = 100
"""Facts, lessons and messages from one attempt."""


@dataclass(frozen=True)
class Caller:
    """Whoever is reading or writing memory."""

    author: Author
    brief: Brief | None = None
    """What it was given, if it works on a task."""
    claim: ClaimId | None = None
    worktree: Path | None = None

    @property
    def may_write(self) -> bool:
        return not self.brief or self.brief.role == "build"


OWNER = Caller(Author(kind="owner", name="owner"))


def identify_caller(project: Project) -> Caller:
    """Return the attempt that this command runs inside, or else the owner."""
    if not (attempt := os.environ.get("HARNESS_ATTEMPT")):
        if project.repository.current_worktree and project.repository.current_worktree.parent == project.worktrees:
            raise Refused("attempt.not-owner", "this is an attempt's worktree.", "run it in your own checkout")
        return OWNER
    with project.ledger.read() as reader:
        operation = reader.find_operation(OperationId(attempt))
    if not (operation and operation.launch):
        raise Refused("attempt.unknown", f"{attempt} is not an attempt on this repository.", "unset HARNESS_ATTEMPT")
    return make_attempt_caller(
        operation, Brief.model_validate_json(project.ledger.artifacts.get(operation.launch.package))
    )


def make_attempt_caller(attempt: Operation, brief: Brief) -> Caller:
    assert attempt.agent and attempt.launch
    author = Author(kind="agent", name=attempt.agent.name, task=next(iter(attempt.tasks), None), attempt=attempt.id)
    return Caller(author, brief, attempt.claim, Path(attempt.launch.worktree))


def make_viewer(reader: Reader, brief: Brief | None) -> Viewer:
    """Return the viewer for an attempt's brief, or the owner's if there is no brief.

    The siblings of a task are the other sides of its contracts, and the tasks that share its `seal`.
    """

    @cache
    def has_landed(task: TaskId) -> bool:
        return bool((found := reader.find_task(task)) and found.delivery.landed)

    if brief and brief.role == "review":
        return Viewer(tuple(task.id for task in brief.tasks), at_work=True, reviews=True, has_landed=has_landed)
    if not (brief and brief.tasks and (task := reader.find_task(brief.tasks[0].id))):
        return Viewer(at_work=brief is not None)
    return Viewer(
        (task.id,),
        at_work=True,
        siblings=frozenset({*reader.changeset(task.id).ids, *reader.sealed_with(task)} - {task.id}),
    )


@contextmanager
def write_as(project: Project, caller: Caller, *, is_note: bool = True) -> Iterator[Writer]:
    """Yield a writer if this caller may write to memory.

    Whoever works on a task writes under its claim, as it would submit. With `is_note`, the limit on an attempt's notes
    applies.
    """
    if not caller.may_write:
        raise Refused("attempt.read-only", "only a builder may write to memory.", "say it in your answer")
    with write(project) as tx:
        task = caller.author.task
        if not (refused := claims.check_claim(tx, tx.task(task), caller.claim, None) if task else None):
            if is_note and task and caller.author.attempt and _count_notes(tx, task, caller.author) >= MOST_NOTES:
                message = f"an attempt may leave {MOST_NOTES} facts, lessons and messages."
                raise Refused("attempt.too-many-notes", message, "put the rest in your handoff")
            yield tx
            return
    raise refused


def _count_notes(reader: Reader, task: TaskId, author: Author) -> int:
    def by(event: ev.Event) -> Author | None:
        match event:
            case ev.FactRecorded():
                return event.fact.sources[-1].author
            case ev.LessonRecorded():
                return event.lesson.author
            case ev.MessageRecorded(message=message) if message.open and not message.read:
                return message.sender
        return None

    return sum(by(entry.event) == author for entry in reader.entries(task))


def accept_input(project: Project, model: type[M], written: object, source: str, kind: str) -> M:
    """Validate, sanitise and redact what someone wrote. All text enters memory this way.

    Secrets and whatever could act are taken out before it is stored or named.
    """
    project.learn_secrets()
    documents.validate(model, written, source, kind)  # Limits first, so that nothing huge is scanned.
    record, secrets = documents.validate(model, _sanitize_all(written), source, kind), project.ledger.secrets
    refuse_secrets(record, secrets, source, kind)
    return documents.validate(model, redact_record(record, secrets).model_dump(exclude_unset=True), source, kind)


def _sanitize_all(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sanitize_all(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_sanitize_all, value))
    return sanitize(value) if isinstance(value, str) else value
