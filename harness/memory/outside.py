"""Exports and imports shared memory.

What arrives is attributed, read-only and never firm: anyone may have written it.
"""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from harness.memory.callers import accept_input
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import Files, Model, Name, Written
from harness.model.base.text import one_line
from harness.model.memory.authors import Author
from harness.model.memory.facts import Fact, NewFact, Source, identify_fact
from harness.model.memory.handoffs import LONGEST, STANDING_BRIEF, Save
from harness.model.memory.lessons import Lesson, NewLesson, make_lesson
from harness.project.project import Project


class SharedMemory(Model):
    """What a machine pushes, and an export holds beside its Markdown."""

    format: Literal[1]
    by: str
    facts: tuple[Fact, ...]
    saves: tuple[Save, ...]
    lessons: tuple[Lesson, ...]


class _Names(Written):
    """The names, files and times in shared memory, which are checked since they are shown outside a quotation."""

    names: tuple[Name, ...]
    files: Files
    times: tuple[Annotated[float, Field(ge=0, lt=2**36)], ...]


def parse_shared(project: Project, data: bytes, path: str, origin: str, place: str) -> SharedMemory:
    """Parse memory from elsewhere, held to the local limits and stripped of any authority that it claims."""
    written = documents.parse(data, path, "memory")
    with suppress(ValidationError):  # A later version may say more. Any other fault is reported below.
        written = SharedMemory.model_validate(written, extra="ignore").model_dump(mode="json", exclude_defaults=True)
    shared = accept_input(project, SharedMemory, written, path, "memory")
    by = one_line(shared.by, 60)

    def outside(author: Author) -> Author:
        name = by if author.kind == "owner" else f"{one_line(author.name, 30)} for {by}"
        return Author(kind="outside", name=f"{name} ({place})", task=author.task)

    def fact(theirs: Fact) -> Fact:
        if not theirs.sources:
            raise BadInput("memory.invalid", f"{path}: a fact has no source.")
        documents.validate(NewFact, theirs.model_dump(include={"text", "task", "paths", "importance"}), path, "memory")
        sources = tuple(
            Source(author=outside(s.author), at=s.at, evidence=s.evidence and s.evidence[:500])
            for s in theirs.sources[:50]
        )
        copy = theirs.but(sources=sources, vouched=False, origin=origin, cites=(), replaces=(), why=None)
        return identify_fact(copy).but(subject=theirs.subject, stance=theirs.stance)

    documents.validate(_Names, _collect_names(shared), path, "memory")
    if any(save.sections.size > LONGEST for save in shared.saves):
        raise BadInput("memory.invalid", f"{path}: a handoff is over the limit of {LONGEST:,} characters.")
    lessons = ((each.model_dump(include={"text", "paths", "words"}), each.author) for each in shared.lessons)
    return shared.but(
        by=by,
        facts=tuple(fact(each) for each in shared.facts if each.is_live),
        saves=tuple(
            s.but(author=outside(s.author), origin=origin, journal=one_line(s.journal, 300)) for s in shared.saves
        ),
        lessons=tuple(
            make_lesson(documents.validate(NewLesson, new, path, "memory"), outside(author)) for new, author in lessons
        ),
    )


def _collect_names(shared: SharedMemory) -> dict[str, list[object]]:
    sources = [source for fact in shared.facts for source in fact.sources]
    authors = [each.author for group in (sources, shared.saves, shared.lessons) for each in group]
    scopes = (save.scope for save in shared.saves if save.scope != STANDING_BRIEF)
    return {
        "names": list({*scopes, *(author.task for author in authors if author.task)}),
        "files": list({path for fact in shared.facts for path in fact.files}),
        "times": [*(source.at for source in sources), *(fact.expires_at or 0 for fact in shared.facts)],
    }


def collect_shared(project: Project) -> SharedMemory:
    """Return the memory that this project shares: its own facts and handoffs, and its active lessons."""
    by = project.repository.config("user.name") or "someone"
    with project.ledger.read() as reader:
        return SharedMemory(
            format=1,
            by=by,
            facts=tuple(fact for fact in reader.memory.facts_by_key("@all") if not fact.origin),
            saves=tuple(save for save, _ in reader.memory.saves() if not save.origin),
            lessons=tuple(each for each in reader.memory.lessons() if each.state == "active"),
        )
