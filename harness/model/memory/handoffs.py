"""Defines handoffs, which say where work stands. A save supersedes the version it was made on, and erases nothing."""

import shlex
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from harness.model.base.fields import EXACT, Exact, Many, Model, Text, Written, at_most
from harness.model.base.ids import digest
from harness.model.base.text import one_line
from harness.model.memory.authors import Author

LONGEST = 16_000
STANDING_BRIEF = "(brief)"
"""Its scope, which no task or other handoff can have. Its whole text is in `stands`."""
_BEFORE = "\n\nThe last save before that:\n"

Lines = Annotated[tuple[Text, ...], Many]
Time = Annotated[str, Field(pattern=r"^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T([01]\d|2[0-3])(:[0-5]\d){2}Z$")]


class Observation(Written):
    text: Text
    recheck: Annotated[Text, EXACT] | None = Field(None, description="A command that shows whether it still holds.")
    saw: Text | None = Field(None, description="Text that the command's output holds while it does.")
    at: Time | None = Field(None, description="When it was seen, in UTC. By default, when it was first saved.")

    @property
    def id(self) -> str:
        return self.digest_without()[:16]


def _coerce_observations(value: object) -> object:
    many = value if isinstance(value, list | tuple) else [value]
    return [{"text": each} if isinstance(each, str) else each for each in many]


class Sections(Written):
    stands: Text = Field(description="Where things stand.")
    decisions: Lines = Field((), description="Firm decisions: what not to do, and why.")
    traps: Lines = Field((), description="Traps and dead ends.")
    next: Lines = Field((), description="Next steps.")
    observations: Annotated[
        tuple[Observation, ...], BeforeValidator(_coerce_observations, json_schema_input_type=list[Observation | str])
    ] = ()
    questions: Lines = Field((), description="Open questions.")

    @property
    def size(self) -> int:
        seen = (part or "" for each in self.observations for part in (each.text, each.recheck, each.saw))
        lines = (*self.decisions, *self.traps, *self.next, *self.questions, *seen)
        return len(self.stands) + sum(len(line) + 3 for line in lines)


class NewHandoff(Sections):
    journal: Annotated[Text, at_most(300)] | None = Field(None, description="One line on what this save changes.")

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.size > LONGEST:
            raise ValueError(f"it has {self.size:,} characters, and the limit is {LONGEST:,}")
        return self


class Save(Model):
    """One saved version of a handoff."""

    id: Annotated[Exact, Field(pattern="^[0-9a-f]{10}$")]
    scope: Exact
    sections: Sections
    journal: str
    author: Author
    at: Annotated[float, Field(ge=0, lt=2**36)]
    parents: tuple[Exact, ...] = ()
    """The versions that it was made on."""
    origin: Exact | None = None
    """The machine that it was pulled from."""


Place = Literal["current", "conflict", "superseded"]
Outcome = Literal["holds", "changed", "recorded", "not-allowed", "error"]


class Recheck(Model):
    """The result of running an observation's command again."""

    observation: Exact
    outcome: Outcome
    """`recorded` is a first result, with nothing to compare it with."""
    at: float
    exit: int | None = None
    output: str = ""


class Handoff(Model):
    """A version of a handoff as it is shown, with its conflicts and rechecks."""

    save: Save
    place: Place
    conflicts: tuple[str, ...] = ()
    """The other versions that nothing has superseded."""
    rechecks: tuple[Recheck, ...] = ()
    """The latest of each observation."""


def make_save(
    scope: str, sections: Sections, journal: str | None, author: Author, at: float, parents: Iterable[str]
) -> Save:
    """Make a version of a handoff, named by its digest. The journal line defaults to its first line."""
    journal = one_line(journal or sections.stands.strip().partition("\n")[0], 300)
    save = Save(id="0" * 10, scope=scope, sections=sections, journal=journal, author=author, at=at)
    save = save.but(parents=tuple(parents))
    return save.but(id=digest(save.model_dump(mode="json"))[:10])


def date_observations(new: Sections, earlier: Iterable[Observation], now: str) -> Sections:
    """Give each observation a time.

    One that is carried forward keeps its time, and with it the results of its rechecks.
    """
    times = {each.but(at=None): each.at for each in earlier}
    observations = tuple(each.but(at=each.at or times.get(each) or now) for each in new.observations)
    fields = {name: getattr(new, name) for name in Sections.model_fields}
    return Sections.model_validate(fields | {"observations": observations})


def classify_save(save: Save, current: str | None) -> Place:
    """Return whether a new save becomes the current version, or conflicts with it.

    A standing brief is the owner's word on this machine, so one that was pulled never takes its place.
    """
    if save.origin and save.scope == STANDING_BRIEF:
        return "conflict"
    return "current" if current in (None, *save.parents) else "conflict"


def authorise_recheck(command: str, permitted: Sequence[str]) -> str | tuple[str, ...] | None:
    """Return what may be run for a recheck command: a shell line, arguments, or None if it is not permitted.

    Only the owner's own words go to a shell: after a `*`, the rest are plain arguments.
    """
    if command in permitted and not command.endswith(" *"):
        return command
    try:
        words = shlex.split(command)
        prefixes = [shlex.split(each)[:-1] for each in permitted if each.endswith(" *")]
    except ValueError:
        return None
    return tuple(words) if any(prefix and words[: len(prefix)] == prefix for prefix in prefixes) else None


def judge_recheck(observation: Observation, exit: int, output: str, first: Recheck | None) -> Outcome:
    """Return whether an observation still holds, given its command's result.

    `first` is the earliest result that said anything, which later ones are compared with.
    """
    if observation.saw:
        return "holds" if " ".join(observation.saw.split()) in " ".join(output.split()) else "changed"
    if exit:
        return "changed"
    return "recorded" if not first else "holds" if first.output == shorten_output(output) else "changed"


def shorten_output(output: str) -> str:
    """Return the output or, if it is long, its end under a digest of all of it."""
    output = output.strip()
    return output if len(output) <= 2000 else f"[output {digest(output)[:10]} ends:]\n{output[-2000:]}"


def make_fallback_handoff(account: str, last: Save | None) -> Sections:
    """Make a handoff for an attempt that saved none.

    Only where things stand is new, and the last words that an author wrote are kept.
    """
    if not last:
        return Sections(stands=account)
    before = last.sections.stands.rpartition(_BEFORE)[2] if last.author.kind == "harness" else last.sections.stands
    has_more = last.author.kind != "harness" or _BEFORE in last.sections.stands
    kept = last.sections.but(stands=_BEFORE + before if has_more else "")
    if (room := LONGEST - kept.size) < 40:  # It is full, and the journal has the account.
        return last.sections
    return kept.but(stands=account[:room] + kept.stands)
