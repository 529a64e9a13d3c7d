"""Memory as it travels. What arrives is attributed, read-only and never firm: anyone may have written it."""

from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from harness.memory.callers import taken_in
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import Files, Model, Name, Written
from harness.model.base.text import one_line
from harness.model.memory.authors import Author
from harness.model.memory.facts import Fact, NewFact, Source, named
from harness.model.memory.handoffs import LONGEST, STANDING_BRIEF, Save
from harness.model.memory.lessons import Lesson, NewLesson, proposed
from harness.project.project import Project


class Shared(Model):
    """What a machine pushes, and an export holds beside its Markdown."""

    format: Literal[1]
    by: str
    facts: tuple[Fact, ...]
    saves: tuple[Save, ...]
    lessons: tuple[Lesson, ...]


class _Names(Written):
    """Those that are shown outside a quotation."""

    names: tuple[Name, ...]
    files: Files
    times: tuple[Annotated[float, Field(ge=0, lt=2**36)], ...]


def as_outsiders(project: Project, data: bytes, path: str, origin: str, place: str) -> Shared:
    """Held to the limits that it would have met here, and stripped of any authority that it claims."""
    written = documents.parse(data, path, "memory")
    with suppress(ValidationError):  # A later version may say more. Any other fault is reported below.
        written = Shared.model_validate(written, extra="ignore").model_dump(mode="json", exclude_defaults=True)
    shared = taken_in(project, Shared, written, path, "memory")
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
        return named(copy).but(subject=theirs.subject, stance=theirs.stance)

    documents.validate(_Names, _names_in(shared), path, "memory")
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
            proposed(documents.validate(NewLesson, new, path, "memory"), outside(author)) for new, author in lessons
        ),
    )


def _names_in(shared: Shared) -> dict[str, list[object]]:
    sources = [source for fact in shared.facts for source in fact.sources]
    authors = [each.author for group in (sources, shared.saves, shared.lessons) for each in group]
    scopes = (save.scope for save in shared.saves if save.scope != STANDING_BRIEF)
    return {
        "names": list({*scopes, *(author.task for author in authors if author.task)}),
        "files": list({path for fact in shared.facts for path in fact.files}),
        "times": [*(source.at for source in sources), *(fact.expires_at or 0 for fact in shared.facts)],
    }


def own_share(project: Project) -> Shared:
    by = project.repository.config("user.name") or "someone"
    with project.ledger.read() as reader:
        return Shared(
            format=1,
            by=by,
            facts=tuple(fact for fact in reader.memory.keyed("@all") if not fact.origin),
            saves=tuple(save for save, _ in reader.memory.saves() if not save.origin),
            lessons=tuple(each for each in reader.memory.lessons() if each.state == "active"),
        )
