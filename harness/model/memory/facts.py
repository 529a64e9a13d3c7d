"""Defines facts, and the rules that decide what becomes of a proposed one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from harness.model.base import causes
from harness.model.base.fields import (
    EXACT,
    Exact,
    Files,
    IsName,
    Level,
    Model,
    Patterns,
    Seconds,
    Text,
    Written,
    at_most,
)
from harness.model.base.ids import TaskId, digest
from harness.model.memory.authors import Author, Viewer
from harness.model.memory.places import find_fixed_prefix, may_overlap
from harness.model.memory.terms import extract_terms, normalise_wording, stem

LONGEST = 2000
DAY = 86400.0

FactType = Literal["decision", "observation", "finding", "incident", "assumption"]
State = Literal["active", "proposed", "superseded", "retired"]
FactStatus = Literal["active", "proposed", "superseded", "retired", "expired", "stale"]

_LIFETIME = {"incident": DAY, "assumption": 30 * DAY}
_SOURCES_KEPT = 50
_USUAL = 3
_NEGATION = re.compile(r"\b(?:not|never|no longer)\b|n['\u2019]t\b|(?<=can)not\b")
_WHOLE = {"ca": "can", "wo": "will"}
_FILLER = re.compile(r"\b(?:do|does|always)\b")


class NewFact(Written):
    text: Annotated[Text, at_most(LONGEST)]
    type: FactType = "observation"
    task: Annotated[TaskId, IsName] | None = Field(None, description="It holds only for this task.")
    paths: Annotated[Patterns, at_most(20)] = Field((), description="It holds only for work on these.")
    files: Annotated[Files, at_most(20)] = Field((), description="It goes stale when one of these changes.")
    about: Annotated[Text, at_most(200)] | None = Field(None, description="Different facts about one thing conflict.")
    source: Annotated[Text, at_most(500)] | None = Field(None, description="The evidence: a place, command or link.")
    expires: Annotated[Seconds, Field(le=36500 * DAY)] | None = None
    importance: Level = _USUAL
    replaces: Exact | None = Field(None, description="The fact that it is a new version of.")
    contradicts: str | None = None


class Source(Model):
    """Who stated a fact, when, and on what evidence."""

    author: Author
    at: float
    evidence: str | None = None


class Fact(Model):
    """Something that is known about the project, with its sources and its scope."""

    id: Exact
    type: FactType | Literal["note"]
    """A note is a passage from a folder that the owner has opted in."""
    text: str
    sources: tuple[Source, ...]
    """The first, and the latest. The ledger's events hold every one."""
    state: State = "active"
    vouched: bool = False
    """The owner wrote or accepted it."""
    task: TaskId | None = None
    paths: tuple[Exact, ...] = ()
    files: Annotated[dict[str, str], EXACT] = {}
    """The blob that each had."""
    subject: str = ""
    stance: str = ""
    """Live facts with one subject and different stances conflict."""
    importance: int = _USUAL
    expires_at: float | None = None
    version: int = 1
    replaces: tuple[Exact, ...] = ()
    cites: tuple[Exact, ...] = ()
    origin: Exact | None = None
    """The machine or folder that it is a read-only copy from."""
    why: str | None = None
    """It was retired or superseded."""
    stored_cause: causes.Replaced | causes.SourceGone | None = Field(None, alias="cause", exclude_if=causes.is_absent)

    @property
    def cause(self) -> causes.Replaced | causes.SourceGone | None:
        return self.stored_cause or causes.read_fact(self.why or "", self.origin)

    @property
    def is_live(self) -> bool:
        return self.state in ("active", "proposed")

    @property
    def is_firm(self) -> bool:
        """Whether it is a decision that the owner wrote or accepted."""
        return self.vouched and self.type == "decision"

    @property
    def is_important(self) -> bool:
        return self.importance > _USUAL

    @property
    def deciders(self) -> set[TaskId]:
        """The tasks whose builders decided this. It binds them at once, and others never."""
        authors = (source.author for source in self.sources if self.type == "decision")
        return {author.task for author in authors if author.task and author.kind == "agent"}

    def get_status(self, now: float, blobs: Mapping[str, Iterable[str | None]]) -> FactStatus:
        """Return the fact's status, which may be expired or stale.

        `blobs` holds what each file is in the trees that the reader works from.
        """
        if not self.is_live:
            return self.state
        if self.expires_at is not None and self.expires_at <= now:
            return "expired"
        return "stale" if any(blob not in blobs[path] for path, blob in self.files.items()) else self.state

    def get_visible_sources(self, viewer: Viewer) -> tuple[Source, ...]:
        """Return the sources that are not sealed from this viewer."""
        return tuple(source for source in self.sources if not viewer.explain_seal(source.author))

    def applies_to(self, tasks: Sequence[TaskId], paths: Sequence[str]) -> bool:
        return self.task in (None, *tasks) and may_overlap(self.paths, paths)

    @property
    def index_keys(self) -> list[str]:
        """The keys that the index finds it by: its words and, after `@`, its structure."""
        places = (*self.paths, *self.files)
        structure = [
            *("all", *(["firm"] if self.is_firm else []), *(["important"] if self.is_important else [])),
            *(f"task:{task}" for task in {self.task, *self.deciders} if task),
            *(f"path:{'/'.join(find_fixed_prefix(f'/{place}')[:2])}" for place in places),
            *(f"cites:{other}" for other in self.cites),
            *([f"origin:{self.origin}"] if self.origin else []),
        ]
        return [*extract_terms(" ".join([self.text, *places])), *(f"@{key}" for key in dict.fromkeys(structure))]


def make_fact(new: NewFact, source: Source, files: Mapping[str, str]) -> Fact:
    """Make a fact from what someone stated.

    It is active at once, unless it is an agent's decision, which waits for its task or for the owner.
    """
    is_owners, lifetime = source.author.kind == "owner", new.expires or _LIFETIME.get(new.type)
    fact = Fact(
        id="",
        type=new.type,
        text=new.text.strip(),
        sources=(source,),
        state="proposed" if new.type == "decision" and not is_owners else "active",
        vouched=is_owners,
        task=new.task,
        paths=tuple(sorted(set(new.paths))),
        files=dict(files),
        importance=new.importance,
        expires_at=lifetime and source.at + lifetime,
    )
    return identify_fact(fact, new.about)


def identify_fact(fact: Fact, about: str | None = None) -> Fact:
    """Return the fact with its id, subject and stance filled in.

    The same words in the same scope are the same fact. The same words, but for a "not", conflict with it.
    """
    words, scope = normalise_wording(fact.text), [fact.task, fact.paths]
    id = f"f-{digest([fact.type, words, scope, fact.origin])[:10]}"
    if about:
        return fact.but(
            id=id, subject=digest(["about", normalise_wording(about), scope])[:16], stance=digest_stance(fact)
        )
    claim, negations = _NEGATION.subn(" ", re.sub(r"\b(ca|wo)(?=n['\u2019]t)", lambda m: _WHOLE[m[1]], words))
    subject = digest([_stem_words(_FILLER.sub(" ", claim)), scope])[:16]
    return fact.but(id=id, subject=subject, stance="no" if negations % 2 else "yes")


def _stem_words(text: str) -> list[str]:
    return [stem(word) for word in text.split()]


def digest_stance(fact: Fact) -> str:
    return digest(normalise_wording(fact.text))[:16]


def merge_facts(old: Fact, new: Fact) -> Fact:
    """Return a fact as it stands after being stated again, which confirms it.

    Only someone who could have replaced it may change anything else about it.
    """
    source = new.sources[-1]
    others = [s for s in old.sources if (s.author, s.evidence) != (source.author, source.evidence)]
    restated = old.but(sources=(*others[:1], *others[1:][2 - _SOURCES_KEPT :], source))
    takes_back = isinstance(cause := old.cause, causes.Replaced) and cause.by in new.replaces
    if not new.vouched and (old.vouched or not (old.is_live or takes_back)):
        return restated
    if not may_replace(source.author, old):
        return restated.but(expires_at=old.expires_at and new.expires_at and max(old.expires_at, new.expires_at))
    is_plain = new.stance in ("yes", "no") and not new.replaces
    has_lapsed = old.expires_at is not None and old.expires_at <= source.at
    return restated.but(
        state="active" if "active" in (old.state, new.state) else "proposed",
        vouched=new.vouched,
        files=old.files | new.files,
        importance=old.importance if new.importance == _USUAL else new.importance,
        expires_at=new.expires_at or (None if has_lapsed else old.expires_at),
        subject=old.subject if is_plain else new.subject,
        stance=old.stance if is_plain else new.stance,
        version=max(old.version, new.version),
        replaces=new.replaces or old.replaces,
        why=None,
        stored_cause=None,
    )


def may_replace(author: Author, old: Fact) -> bool:
    """Tell whether this author may replace a fact. The owner always may.

    An agent may correct only its own task's words. Anything else that it disagrees with becomes a conflict.
    """
    if author.kind == "owner":
        return True
    own = all((s.author.kind, s.author.task) == (author.kind, author.task) for s in old.sources)
    return own and not old.vouched
