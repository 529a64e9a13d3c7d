"""Saves and reads handoffs, and the standing brief, which has versions in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.memory.callers import OWNER, Caller, accept_input, make_viewer, write_as
from harness.memory.pages import format_time
from harness.model.base import documents
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.fields import Name, Text, Written, at_most
from harness.model.base.ids import TaskId
from harness.model.memory.authors import Author
from harness.model.memory.handoffs import (
    LONGEST,
    STANDING_BRIEF,
    Handoff,
    NewHandoff,
    Place,
    Save,
    Sections,
    date_observations,
    make_save,
)
from harness.model.records.events import HandoffSaved
from harness.project.home import require_owner
from harness.project.project import Project

NONE = "none"
"""As a version: the writer knows of no earlier one."""


class _Scope(Written):
    scope: Name


class _Brief(Written):
    text: Annotated[Text, at_most(LONGEST)]


def save(
    project: Project, caller: Caller, scope: str, written: object, on: str | None = None, *, resolves: bool = False
) -> Handoff:
    """Save a new version of a scope's handoff. With `resolves`, it supersedes every conflicting version.

    `on` is the version that the writer last saw. For an attempt it is known, and otherwise it is the current one.
    """
    documents.validate(_Scope, {"scope": scope}, "the handoff", "handoff")
    new = accept_input(project, NewHandoff, written, "the handoff", "handoff")
    if caller.author.attempt and scope != caller.author.task and caller.may_write:
        message = f"an attempt saves only its own task's handoff, and this one is for {caller.author.task}."
        raise Refused("handoff.other-scope", message, "send the other task a message")
    with write_as(project, caller, is_note=False) as tx:
        parents = tx.memory.heads(scope) if resolves else _find_parents(tx, caller, scope, on)
        # Having read the current version, a writer also takes back its own last one that conflicted with it.
        own = (head for head in tx.memory.heads(scope)[1:] if head.author == caller.author and head not in parents)
        parents += own if on and caller.author.kind == "agent" else ()
        return _append(tx, scope, new, new.journal, caller.author, parents)


def save_brief(project: Project, text: str) -> Handoff:
    """Save a new version of the standing brief, unless its text is unchanged."""
    require_owner("change the standing brief")
    new = accept_input(project, _Brief, {"text": text.strip()}, "the standing brief", "handoff")
    with write_as(project, OWNER) as tx:
        heads = tx.memory.heads(STANDING_BRIEF)
        if [head.sections.stands for head in heads if not head.origin] == [new.text] and len(heads) == 1:
            return tx.memory.handoff(heads[0])
        return _append(tx, STANDING_BRIEF, Sections(stands=new.text), None, OWNER.author, heads)


def resolve(project: Project, version: str) -> Handoff:
    """Make this version the current one, in place of every other."""
    require_owner("choose between handoffs")
    with write_as(project, OWNER) as tx:
        chosen = _get_version(tx, version)
        journal = f"took {chosen.id}, by {chosen.author}"
        return _append(tx, chosen.scope, chosen.sections, journal, OWNER.author, tx.memory.heads(chosen.scope))


def find_scope_tasks(reader: Reader, scope: str) -> tuple[TaskId, ...]:
    """Return the task that a scope names, for an event about it. There is none for a mere line of work."""
    return (TaskId(scope),) if reader.find_task(scope) else ()


def _find_parents(reader: Reader, caller: Caller, scope: str, on: str | None) -> list[Save]:
    if on:
        return [] if on == NONE else [_get_version(reader, on, scope)]
    if not (caller.brief and caller.author.task == scope):
        return list(filter(None, [reader.memory.current(scope)]))
    own = [each for each, _ in reader.memory.saves(scope) if each.author == caller.author]
    given = caller.brief.memory.handoff
    if given and (not own or own[-1].at < given.save.at):
        return [given.save]
    return own[-1:]


def _append(
    tx: Writer, scope: str, new: Sections, journal: str | None, author: Author, parents: Sequence[Save]
) -> Handoff:
    earlier = (each for parent in parents for each in parent.sections.observations)
    save = make_save(
        scope,
        date_observations(new, earlier, format_time(tx.now)),
        journal,
        author,
        tx.now,
        (each.id for each in parents),
    )
    if not tx.memory.find_save(save.id):
        tx.append(HandoffSaved(tasks=find_scope_tasks(tx, scope), save=save))
    return tx.memory.handoff(save)


def _get_version(reader: Reader, id: str, scope: str | None = None) -> Save:
    if (found := reader.memory.find_save(id)) and scope in (None, found.scope):
        return found
    message = f'there is no version "{id}"{f" of {scope}" if scope else ""}.'
    raise BadInput("handoff.unknown-version", message, "`harness handoff log` lists them")


def read(project: Project, caller: Caller, scope: str | None, version: str | None = None) -> list[Handoff]:
    """Return that version, or else the current one followed by those that conflict with it."""
    with project.ledger.read() as reader:
        saves = [_get_version(reader, version, scope)] if version else reader.memory.heads(scope or "")
        found, scopes = list(map(reader.memory.handoff, saves)), [] if saves else reader.memory.scopes()
    if found:
        require_unsealed(project, caller, found[0].save.scope)
        return found
    if scope == STANDING_BRIEF:
        raise Refused("handoff.none", "there is no standing brief.", "harness memory brief FILE")
    hint = did_you_mean(scope or "", scopes, f"harness handoff save {scope} --stands TEXT")
    raise Refused("handoff.none", f'there is no handoff for "{scope}".', hint)


def require_unsealed(project: Project, caller: Caller, scope: str) -> None:
    with project.ledger.read() as reader:
        if _is_sealed(reader, caller, scope):
            raise Refused("handoff.sealed", f"the notes of {scope} are sealed from you.")


def _is_sealed(reader: Reader, caller: Caller, scope: str) -> bool:
    viewer = make_viewer(reader, caller.brief)
    return scope != STANDING_BRIEF and (viewer.reviews or scope in viewer.siblings)


@dataclass(frozen=True)
class JournalLine:
    version: str
    scope: str
    at: float
    by: str
    place: Place
    text: str


@dataclass(frozen=True)
class Journal:
    saves: list[JournalLine]


def read_journal(project: Project, caller: Caller, scope: str | None) -> Journal:
    """List the saves that the caller may see, oldest first."""
    with project.ledger.read() as reader:
        open_to_it = {each for each in reader.memory.scopes() if not _is_sealed(reader, caller, each)}
        saves = [each for each in reader.memory.saves(scope) if each[0].scope in open_to_it]
    return Journal([JournalLine(s.id, s.scope, s.at, str(s.author), place, s.journal) for s, place in saves])
