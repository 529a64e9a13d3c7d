"""Orders facts by relevance, importance and recency. The same index and query always give the same order."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.model.memory.facts import Fact
from harness.model.memory.places import find_fixed_prefix
from harness.model.memory.terms import extract_terms

_MOST_TERMS = 96


@dataclass(frozen=True)
class Match:
    number: int
    fact: Fact
    score: float
    why: str
    is_relevant: bool


def build_query(main: str, rest: str = "", paths: Sequence[str] = ()) -> dict[str, float]:
    """Return the index keys to search for, each with its weight. The words of `main` count double."""
    weights = dict.fromkeys(extract_terms(main), 2.0)
    roots = [root for path in paths if (root := find_fixed_prefix(f"/{path}"))][:20]
    weights |= {f"@path:{'/'.join(root[:depth])}": 1.0 for root in roots for depth in (1, 2)}
    weights = weights | dict.fromkeys(extract_terms(" ".join([*paths[:20], rest])), 1.0) | weights
    return dict(list(weights.items())[:_MOST_TERMS])


def compute_rarities(postings: Mapping[str, Sequence[int]], depths: Mapping[str, int], total: int) -> dict[str, float]:
    """Return each key's inverse document frequency.

    Where only its newest postings were read, the count is estimated from how far back they reach.
    """

    def rarity(numbers: Sequence[int], depth: int | None) -> float:
        count = len(numbers) * (total / (total - numbers[-1] + 1) if len(numbers) == depth else 1)
        return math.log(1 + (total - count + 0.5) / (count + 0.5))

    return {key: rarity(numbers, depths.get(key)) for key, numbers in postings.items() if numbers}


def rank_postings(postings: Mapping[str, Sequence[int]], weights: Mapping[str, float]) -> list[int]:
    """Return fact numbers by the total weight of their matching keys, and the newest first among equals."""
    scores: dict[int, float] = defaultdict(float)
    for key, weight in weights.items():
        for number in postings[key]:
            scores[number] += weight
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)


def rank_facts(
    facts: Mapping[int, Fact], weights: Mapping[str, float], total: int, similarity: Mapping[str, float]
) -> list[Match]:
    """Score the facts, and return them best first.

    Relevance counts for up to 1, as does likeness by embedding. Importance adds up to 0.3, and recency 0.1.
    """
    shared = {number: [key for key in fact.index_keys if key in weights] for number, fact in facts.items()}
    raw = {n: sum(weights[key] for key in keys) / (1 + len(facts[n].text) / 2000) for n, keys in shared.items()}
    best, likeness = max(raw.values(), default=0) or 1, _normalise(similarity)

    def match(number: int, fact: Fact) -> Match:
        score = raw[number] / best + likeness.get(fact.id, 0) + 0.3 * (fact.importance - 1) / 4
        words = sorted(shared[number], key=lambda key: -weights[key])[:4]
        is_close = likeness.get(fact.id, 0) > 0.5
        why = "close in meaning" if is_close else "important" if fact.is_important else "recent"
        why = f"matches {', '.join(word.removeprefix('@path:') for word in words)}" if words else why
        return Match(number, fact, round(score + 0.1 / (1 + (total - number) / 50), 6), why, bool(words) or is_close)

    return sorted((match(*each) for each in facts.items()), key=lambda each: (-each.score, -each.number))


def _normalise(values: Mapping[str, float]) -> dict[str, float]:
    low, high = min(values.values(), default=0), max(values.values(), default=0)
    return {key: (value - low) / (high - low) for key, value in values.items()} if high > low else {}
