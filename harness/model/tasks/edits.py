"""Works out how the owner has changed a task: to tell its builder, and to keep that when its plan is loaded again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from harness.model.base.fields import Model
from harness.model.base.text import listing, truncate
from harness.model.config.plan import TaskSpec
from harness.model.records import events as ev
from harness.model.records.work import Finding

M = TypeVar("M", bound=Model)


@dataclass(frozen=True)
class EditHistory:
    built_for: TaskSpec | None = None
    """The version that the work so far was last offered for, or else begun for."""
    notes: int = 0
    """How many of the owner's notes came before the last edit."""
    findings: tuple[Finding, ...] = ()
    """Those that were raised before it."""


def list_changed_fields(old: Model, new: Model) -> list[str]:
    return [name for name, value in new if value != getattr(old, name)]


def apply_changes(old: M, new: M, onto: M) -> M:
    """Return `onto` with each field that differs between `old` and `new` set as in `new`.

    A table, such as a budget, is taken key by key.
    """

    def choose(name: str) -> object:
        value = getattr(new, name)
        return apply_changes(getattr(old, name), value, getattr(onto, name)) if isinstance(value, Model) else value

    return onto.but(**{name: choose(name) for name in list_changed_fields(old, new)})


def trace_edits(events: Iterable[ev.Event]) -> EditHistory:
    """Go through a task's events, and return what came before its last edit."""
    spec = built_for = None
    notes, findings, found = 0, list[Finding](), EditHistory()
    for event in events:
        match event:
            case ev.TaskAdded():
                spec = event.spec
            case ev.TaskEdited():
                is_changed = spec and spec.digest != event.spec.digest
                spec, found = event.spec, EditHistory(None, notes, tuple(findings)) if is_changed else found
            case ev.ClaimGranted():
                built_for = built_for or spec
            case ev.CandidateSubmitted():
                built_for, findings, found = spec, [], EditHistory(None, found.notes)
            case ev.WorkDiscarded():
                built_for = None
            case ev.TaskRetried(why=why) if why:
                notes += 1
            case ev.TaskSteered():
                notes += 1
            case ev.DecisionWithdrawn():
                notes = len(event.notes)
            case ev.FindingsRaised():
                findings += event.findings
    return EditHistory(built_for, found.notes, found.findings)


def describe_edits(old: TaskSpec, new: TaskSpec) -> Iterator[str]:
    """Yield a sentence for each change that a builder must act on."""
    if old.title != new.title:
        yield f"The title was: {old.title}"
    before, after = (dict.fromkeys(filter(None, map(str.strip, spec.brief.splitlines()))) for spec in (old, new))
    for label, one, other in (("no longer says", before, after), ("now says", after, before)):
        if lines := [line for line in one if line not in other]:
            yield truncate(f"The brief {label}: " + "\n".join(lines), 4000)
    yield from (f"This is no longer a criterion: {each}" for each in old.criteria if each not in new.criteria)
    yield from (f"This criterion is new: {each}" for each in new.criteria if each not in old.criteria)
    if old.paths != new.paths:
        were, are = (listing(spec.paths, 50) or "any" for spec in (old, new))
        yield f"The paths that may be changed were {were}, and are now {are}."
    yield from (f"It no longer has to write {each}." for each in old.deliverables if each not in new.deliverables)
    yield from (f"It must now write {each}." for each in new.deliverables if each not in old.deliverables)
    yield from (f"It no longer comes after {each}." for each in old.after if each not in new.after)
    if old.attach != new.attach:
        yield "Its attached files have changed."
    if old.check != new.check:
        yield "Its own checks have changed."
