"""Shares memory through a git ref. What arrives is attributed, read-only and never firm: anyone may have pushed it."""

import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from harness.board.writes import write
from harness.core import documents
from harness.core.errors import BadInput, did_you_mean
from harness.core.events import HandoffSaved, LessonRecorded
from harness.core.ids import TaskId, digest
from harness.core.memory.authors import Author
from harness.core.memory.facts import Fact, NewFact, Source, named
from harness.core.memory.handoffs import LONGEST, STANDING_BRIEF, Save
from harness.core.memory.lessons import Lesson, NewLesson, proposed
from harness.core.model import Files, Model, Name, Written
from harness.core.text import one_line
from harness.git.shelf import Shelf
from harness.ledger.ledger import Writer
from harness.memory.callers import taken_in
from harness.memory.mirror import mirror
from harness.project.home import require_owner
from harness.project.project import Project

REF = "refs/harness/memory"
_LARGEST = 2**28


class Shared(Model):
    """One machine's `memory.json`."""

    model_config = ConfigDict(extra="ignore")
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


@dataclass(frozen=True)
class Pushed:
    remote: str
    machine: str
    changed: bool
    facts: int
    saves: int
    lessons: int


@dataclass
class Pulled:
    remote: str
    machines: list[str] = field(default_factory=list)
    facts: int = 0
    withdrawn: int = 0
    saves: int = 0
    lessons: int = 0
    conflicts: list[str] = field(default_factory=list)
    """The scopes that have more than one version standing."""
    problems: list[str] = field(default_factory=list)
    """Machines whose memory could not be read. What was pulled from them earlier stays."""


def push(project: Project, remote: str | None) -> Pushed:
    require_owner("push memory")
    remote, machine = _remote(project, remote), _machine(project)
    by = project.repository.config("user.name") or "someone"
    with project.ledger.read() as reader:
        own = tuple(fact for fact in reader.memory.keyed("@all") if not fact.origin)
        saves = tuple(save for save, _ in reader.memory.saves() if not save.origin)
        lessons = tuple(each for each in reader.memory.lessons() if each.state == "active")
    text = Shared(format=1, by=by, facts=own, saves=saves, lessons=lessons).model_dump_json(
        indent=1, exclude_defaults=True
    )
    files = {f"{machine}/memory.json": text.encode()}
    changed = Shelf(project.repository, remote, REF).put(files, f"Memory of {machine}")
    return Pushed(remote, machine, changed, len(own), len(saves), len(lessons))


def pull(project: Project, remote: str | None) -> Pulled:
    require_owner("pull memory")
    pulled, own, others = Pulled(_remote(project, remote)), _machine(project), {}
    shelf = Shelf(project.repository, pulled.remote, REF)
    tip = shelf.fetch()
    for path, size in shelf.sizes(tip).items() if tip else ():
        if (found := re.fullmatch(r"([0-9a-f]{12})/memory\.json", path)) and found[1] != own:
            try:
                if size > _LARGEST:
                    raise BadInput("memory.too-large", f"{path}: the limit is 256 MiB.")
                data = project.repository.objects.file(str(tip), path) or b""
                others[found[1]] = _as_outsiders(project, found[1], documents.parse(data, path, "memory"), path)
            except BadInput as error:
                pulled.problems.append(error.message)
    with write(project) as tx:
        for machine, shared in others.items():
            _take(tx, machine, shared, pulled)
        for save in _parents_first(save for shared in others.values() for save in shared.saves):
            if not tx.memory.find_save(save.id):
                tx.append(HandoffSaved(tasks=(TaskId(save.scope),) if tx.find_task(save.scope) else (), save=save))
                pulled.saves += 1
        heads = {scope: tx.memory.heads(scope) for scope in tx.memory.scopes()}
        pulled.conflicts = [s for s, found in heads.items() if len(found) > 1 or not tx.memory.current(s)]
    return pulled


def _take(tx: Writer, machine: str, shared: Shared, pulled: Pulled) -> None:
    pulled.machines.append(f"{shared.by} ({machine})")
    mirrored = mirror(tx, f"machine:{machine}", shared.facts)
    pulled.facts, pulled.withdrawn = pulled.facts + mirrored.added, pulled.withdrawn + mirrored.removed
    for lesson in (each for each in shared.lessons if not tx.memory.find_lesson(each.id)):
        tx.append(LessonRecorded(lesson=lesson, change=f"is proposed by {lesson.author}"))
        pulled.lessons += 1


def _as_outsiders(project: Project, machine: str, written: object, path: str) -> Shared:
    """Held to the limits that it would have met here, and stripped of any authority that it claims."""
    shared = taken_in(project, Shared, written, path, "memory")
    by, origin = one_line(shared.by, 60), f"machine:{machine}"

    def outside(author: Author) -> Author:
        name = by if author.kind == "owner" else f"{one_line(author.name, 30)} for {by}"
        return Author(kind="outside", name=f"{name} (machine {machine[:6]})", task=author.task)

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
    if any(save.sections.size > 2 * LONGEST for save in shared.saves):  # A mechanical one adds to a full one.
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
        "times": [source.at for source in sources],
    }


def _parents_first(saves: Iterable[Save]) -> Iterator[Save]:
    by_id = {save.id: save for save in sorted(saves, key=lambda save: save.at)}
    try:
        order = list(TopologicalSorter({id: save.parents for id, save in by_id.items()}).static_order())
    except CycleError:
        order = list(by_id)
    return (by_id[id] for id in order if id in by_id)


def _machine(project: Project) -> str:
    """Names this clone on this host. A restored or copied ledger is another, and so overwrites no one."""
    project.learn_secrets()  # Which also gives a new ledger its first event.
    with project.ledger.read() as reader:
        first = reader.first_hash()
    return digest([platform.node(), ascii(project.repository.common_dir), first])[:12]


def _remote(project: Project, named: str | None) -> str:
    known = project.repository.remotes()
    if (remote := named or project.remote or next(iter(known), None)) and remote in known:
        return remote
    message = f'there is no remote "{named}".' if named else "this repository has no remote."
    raise BadInput("git.no-remote", message, did_you_mean(named or "", known, "git remote add origin URL"))
