"""Finds facts for one reader."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from harness.memory import embeddings, sources
from harness.memory.callers import Caller, make_viewer
from harness.memory.showing import apply_seals, list_reader_commits, present_facts
from harness.model.base.errors import BadInput
from harness.model.base.fields import match_paths
from harness.model.memory import ranking
from harness.model.memory.facts import Fact
from harness.model.memory.places import surely_overlap
from harness.model.memory.recalled import Recalled
from harness.project.project import Project

_NEAR = 200
"""The recent facts that an embedding may find to be close, though they share no word with the query."""


@dataclass(frozen=True)
class Filter:
    """The conditions that a search's facts must meet."""

    types: Collection[str] = ()
    task: str | None = None
    path: str | None = None
    origin: str | None = None
    standings: Collection[str] = ("active", "proposed", "stale")
    only_conflicts: bool = False

    def admits(self, fact: Fact) -> bool:
        tasks, places = {fact.task, *(source.author.task for source in fact.sources)}, (*fact.paths, *fact.files)
        at_path = self.path and places and (match_paths(fact.paths, [self.path]) or surely_overlap(places, [self.path]))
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
    """Return the best facts that the caller may see. With no text, the filters alone choose, newest first."""
    notes, query, settings = sources.refresh(project), ranking.build_query(text), None
    with suppress(BadInput):  # Memory can be used before there is a policy.
        settings = project.base().policy.embeddings if text.strip() else None
    numbers, weights, total = _find_candidates(
        project, query if text.strip() else {"@all": 1}, wanted, near=bool(settings)
    )
    found: dict[int, tuple[Fact, Recalled]] = {}
    commits, enough = list_reader_commits(project, caller), limit + (2 * _NEAR if settings else limit if query else 0)
    for start in range(0, len(numbers), 200):
        with project.ledger.read() as reader:
            viewer, batch = (
                make_viewer(reader, caller.brief),
                reader.memory.facts_by_number(numbers[start : start + 200]),
            )
            seen = {n: apply_seals(reader, viewer, fact) for n, fact in batch.items() if wanted.admits(fact)}
        seen = {number: each for number, each in seen.items() if not each.seal}
        for number, shown in zip(seen, present_facts(project, list(seen.values()), commits), strict=True):
            if shown.standing in wanted.standings and (shown.conflicts_with or not wanted.only_conflicts):
                found[number] = batch[number], shown
        if len(found) >= enough:
            break
    facts = {number: fact for number, (fact, _) in found.items()}
    similarity = embeddings.measure_similarity(project, settings, text, facts.values(), notes)
    matches = ranking.rank_facts(facts, weights, total, similarity)
    order = [m.number for m in matches if m.is_relevant] if text.strip() else sorted(found, reverse=True)
    return Found([found[number][1] for number in order[:limit]], notes)


def _find_candidates(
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
        disputed = set(memory.find_disputed()) if wanted.only_conflicts else None
        recent = memory.postings("@all", _NEAR) if near else []
    weights = {key: query[key] * rarity for key, rarity in ranking.compute_rarities(postings, {}, total).items()}
    matches = ranking.rank_postings(postings, weights)
    numbers = dict.fromkeys((*matches[:_NEAR], *recent, *matches[_NEAR:]))
    return [number for number in numbers if disputed is None or number in disputed], weights, total
