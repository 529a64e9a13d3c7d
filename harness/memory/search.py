"""Finds facts, and shows each as it stands for one reader."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from harness.core.errors import BadInput, Refused
from harness.core.ids import Sha
from harness.core.memory import ranking
from harness.core.memory.authors import Viewer
from harness.core.memory.facts import Fact, Source
from harness.core.memory.places import surely_overlap
from harness.core.memory.recalled import Recalled, Rival
from harness.core.model import matching
from harness.core.text import one_line
from harness.ledger.reader import Reader
from harness.memory import embeddings, sources
from harness.memory.callers import Caller, viewer_of
from harness.project.project import Project

_RIVALS = 3
_NEAR = 200
"""The recent facts that an embedding may find to be close, though they share no word with the query."""


@dataclass(frozen=True)
class Visible:
    """A fact as one reader may have it. Nothing in it still needs the ledger."""

    fact: Fact
    seal: str | None
    rivals: tuple["Visible", ...] = ()

    def recalled(self, now: float, blobs: Mapping[str, Iterable[str | None]]) -> Recalled:
        fact = self.fact
        standing = (rival.fact for rival in self.rivals if rival.fact.standing(now, blobs) in ("active", "proposed"))
        rivals = (
            Rival(id=f.id, text=one_line(f.text, 300), by=_names(f)[0], standing=f.state)
            for f in standing
            if fact.is_live
        )
        sources = sorted(fact.sources, key=lambda source: source.author.kind != "owner")

        def evidence(source: Source) -> str | None:
            is_added = source.evidence and fact.vouched and source.author.kind != "owner"
            return f"by {source.author}: {source.evidence}" if is_added else source.evidence

        return Recalled(
            id=fact.id,
            type=fact.type,
            text=fact.text,
            task=fact.task,
            paths=fact.paths,
            cites=fact.cites,
            version=fact.version,
            why=fact.why,
            standing=fact.standing(now, blobs),
            firm=fact.is_firm,
            by=_names(fact),
            at=max((source.at for source in fact.sources), default=0),
            evidence=tuple(dict.fromkeys(filter(None, map(evidence, sources)))),
            files=tuple(fact.files),
            expires_at=fact.expires_at,
            conflicts_with=tuple(islice(rivals, _RIVALS)),
        )


def _names(fact: Fact) -> tuple[str, ...]:
    names = [*(["the owner"] if fact.vouched else []), *(str(source.author) for source in fact.sources)]
    return tuple(dict.fromkeys(names))


def seen_by(reader: Reader, viewer: Viewer, fact: Fact, *, with_rivals: bool = True) -> Visible:
    shown = fact.sources_for(viewer)
    seal = None if shown or fact.vouched else viewer.seal_on(fact.sources[0].author)
    rivals = reader.memory.rivals(fact, 4 * _RIVALS) if with_rivals and not seal else []
    rivals = [r for r in rivals if r.state != "proposed" or not viewer.at_work or r.deciders.intersection(viewer.tasks)]
    visible = (seen_by(reader, viewer, rival, with_rivals=False) for rival in rivals)
    return Visible(fact.but(sources=shown), seal, tuple(each for each in visible if not each.seal))


def as_they_stand(project: Project, seen: Sequence[Visible], commits: Sequence[Sha]) -> list[Recalled]:
    paths = (path for each in seen for fact in (each, *each.rivals) for path in fact.fact.files)
    blobs, now = project.repository.objects.blobs(commits, paths), time.time()
    return [each.recalled(now, blobs) for each in seen]


def commits_of(project: Project, caller: Caller) -> list[Sha]:
    """Those whose files say whether a fact is stale."""
    tip = project.repository.objects.find(project.target_ref) or Sha("HEAD")
    return [tip, *([caller.brief.earlier_work] if caller.brief and caller.brief.earlier_work else [])]


def look_up(project: Project, caller: Caller, id: str) -> Recalled:
    with project.ledger.read() as reader:
        seen = seen_by(reader, viewer_of(reader, caller.brief), reader.memory.fact(id))
    if seen.seal:
        raise Refused("fact.sealed", f"{id} is {seen.seal}.")
    return as_they_stand(project, [seen], commits_of(project, caller))[0]


def versions(project: Project, caller: Caller, id: str) -> list[Recalled]:
    """That fact, and then those that it replaced, however indirectly."""
    ids = [id]
    with project.ledger.read() as reader:
        for each in ids:
            ids += [older for older in reader.memory.fact(each).replaces if older not in ids]
    found = [look_up(project, caller, id)]
    for older in ids[1:]:
        with suppress(Refused):
            found.append(look_up(project, caller, older))
    return found


@dataclass(frozen=True)
class Filter:
    types: Collection[str] = ()
    task: str | None = None
    path: str | None = None
    origin: str | None = None
    standings: Collection[str] = ("active", "proposed", "stale")
    only_conflicts: bool = False

    def admits(self, fact: Fact) -> bool:
        tasks, places = {fact.task, *(source.author.task for source in fact.sources)}, (*fact.paths, *fact.files)
        at_path = self.path and places and (matching(fact.paths, [self.path]) or surely_overlap(places, [self.path]))
        return (
            (not self.types or fact.type in self.types)
            and self.task in (None, *tasks)
            and self.origin in (None, fact.origin)
            and bool(self.path is None or at_path)
        )


@dataclass(frozen=True)
class Found:
    facts: list[Recalled]
    """Best first."""
    notes: list[str]


def search(project: Project, caller: Caller, text: str, wanted: Filter, limit: int) -> Found:
    """Any text is a query. With none, the filters alone choose, newest first."""
    notes, query, settings = sources.refresh(project), ranking.query_of(text), None
    with suppress(BadInput):  # Memory can be used before there is a policy.
        settings = project.base().policy.embeddings if text.strip() else None
    numbers, weights, total = _candidates(project, query if text.strip() else {"@all": 1}, wanted, near=bool(settings))
    found: dict[int, tuple[Fact, Recalled]] = {}
    commits, enough = commits_of(project, caller), limit + (2 * _NEAR if settings else limit if query else 0)
    for start in range(0, len(numbers), 200):
        with project.ledger.read() as reader:
            viewer, batch = viewer_of(reader, caller.brief), reader.memory.numbered(numbers[start : start + 200])
            seen = {n: seen_by(reader, viewer, fact) for n, fact in batch.items() if wanted.admits(fact)}
        seen = {number: each for number, each in seen.items() if not each.seal}
        for number, shown in zip(seen, as_they_stand(project, list(seen.values()), commits), strict=True):
            if shown.standing in wanted.standings and (shown.conflicts_with or not wanted.only_conflicts):
                found[number] = batch[number], shown
        if len(found) >= enough:
            break
    facts = {number: fact for number, (fact, _) in found.items()}
    similarity = embeddings.similarity(project, settings, text, facts.values(), notes)
    matches = ranking.ranked(facts, weights, total, similarity)
    order = [m.number for m in matches if m.is_relevant] if text.strip() else sorted(found, reverse=True)
    return Found([found[number][1] for number in order[:limit]], notes)


def _candidates(
    project: Project, query: Mapping[str, float], wanted: Filter, *, near: bool
) -> tuple[list[int], dict[str, float], int]:
    ended = bool({"retired", "superseded"} & set(wanted.standings))
    with project.ledger.read() as reader:
        memory, total = reader.memory, reader.memory.count()
        if wanted.origin:
            sources.require_known(reader, wanted.origin)
        if wanted.task:
            reader.task(wanted.task)
        postings = {key: memory.postings(key) + (memory.postings(key, live=False) if ended else []) for key in query}
        disputed = set(memory.disputed()) if wanted.only_conflicts else None
        recent = memory.postings("@all", _NEAR) if near else []
    weights = {key: query[key] * rarity for key, rarity in ranking.rarities(postings, {}, total).items()}
    matches = ranking.likeliest(postings, weights)
    numbers = dict.fromkeys((*matches[:_NEAR], *recent, *matches[_NEAR:]))
    return [number for number in numbers if disputed is None or number in disputed], weights, total
