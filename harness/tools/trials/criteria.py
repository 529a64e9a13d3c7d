"""Judges a paired trial. A criterion is met or missed only if its whole 95% interval says so."""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean, median, stdev
from typing import Literal

from harness.model.base.fields import Model
from harness.tools.trials.measures import Measures

Verdict = Literal["met", "missed", "inconclusive"]
Pairs = Sequence[tuple[Measures, Measures]]
"""The arm on trial, and its baseline."""

_CONFIDENCE = 0.95
MIN_PAIRS = 6
"""With fewer, no 95% interval for a median exists."""
TARGETS = {"interventions": 0.5, "wall": 1.10, "bookkeeping": 0.05}


class Interval(Model):
    value: float | None
    low: float | None = None
    high: float | None = None


class Criterion(Interval):
    verdict: Verdict
    claim: str
    measure: str
    """What `value` and its interval are of."""
    limit: float
    note: str | None = None


class Gate(Model):
    interventions: Criterion
    wall: Criterion
    bookkeeping: Criterion
    defects: Criterion
    duplicates: Criterion
    completed: Criterion

    @property
    def verdict(self) -> Verdict:
        verdicts = {criterion.verdict for _, criterion in self}
        return "missed" if "missed" in verdicts else "met" if verdicts == {"met"} else "inconclusive"


def estimate_median(values: Sequence[float]) -> Interval:
    """Estimate the median, with an interval if there are enough values."""
    if len(values) < MIN_PAIRS:
        return Interval(value=round(median(values), 4) if values else None)
    low, high = bound_median(values)
    return Interval(value=round(median(values), 4), low=round(low, 4), high=round(high, 4))


def estimate_mean(values: Sequence[float]) -> Interval:
    """Estimate the mean, with an interval if there are enough values."""
    if len(values) < MIN_PAIRS:
        return Interval(value=round(fmean(values), 4) if values else None)
    low, high = bound_mean(values)
    return Interval(value=round(fmean(values), 4), low=round(low, 4), high=round(high, 4))


def judge_pairs(pairs: Pairs) -> Gate:
    def judge_extra(name: str, claim: str, what: str, sign: int = 1) -> Criterion:
        differences = [sign * (getattr(ours, name) - getattr(theirs, name)) for ours, theirs in pairs]
        return _judge_no_increase(differences, claim, f"mean of the {what} in a run")

    ratios = estimate_median([ours.seconds / theirs.seconds for ours, theirs in pairs])
    shares = estimate_median([ours.bookkeeping_share for ours, _ in pairs])
    return Gate(
        interventions=_judge_interventions(pairs),
        wall=_judge_at_most(TARGETS["wall"], ratios, "at most 1.10 times the time", "median of the paired ratios"),
        bookkeeping=_judge_at_most(
            TARGETS["bookkeeping"], shares, "under 5% bookkeeping", "median share of active time"
        ),
        defects=judge_extra("defects_escaped", "no more escaped defects", "extra escaped defects"),
        duplicates=judge_extra("duplicate_actions", "no more duplicate actions", "extra duplicate actions"),
        completed=judge_extra("completed", "no fewer completed tasks", "tasks fewer", -1),
    )


def are_terms_fair(intended: Sequence[Mapping[str, str]], identical: Mapping[str, bool]) -> bool:
    """Tell whether the runs differed only in terms in which the arms were meant to."""
    return all(same or len({terms[name] for terms in intended}) > 1 for name, same in identical.items())


def _judge_interventions(pairs: Pairs) -> Criterion:
    ours, theirs = ([pair[side].avoidable_interventions for pair in pairs] for side in (0, 1))
    excess = [one - TARGETS["interventions"] * other for one, other in zip(ours, theirs, strict=True)]
    found = _judge_no_increase(excess, "50% fewer avoidable interventions", "mean excess over half the baseline's")
    if sum(theirs):
        change = 1 - sum(ours) / sum(theirs)
        note = f"{sum(ours)} against {sum(theirs)}: {abs(change):.0%} {'fewer' if change >= 0 else 'more'}"
        return found.but(note="; ".join(filter(None, [note, found.note])))
    note = f"{sum(ours)} against none, so no percentage is claimed: compare recovery and coordination instead"
    return found.but(verdict="missed" if found.verdict == "missed" else "inconclusive", note=note)


def _judge_no_increase(differences: Sequence[float], claim: str, measure: str) -> Criterion:
    """Judge that the mean is at most zero. Ties and wins alone meet it, though a win widens the interval."""
    found = _judge_at_most(0, estimate_mean(differences), claim, measure)
    if found.verdict == "inconclusive" and found.low is not None and max(differences) <= 0:
        return found.but(verdict="met", note="no pair was worse")
    return found


def _judge_at_most(limit: float, interval: Interval, claim: str, measure: str) -> Criterion:
    verdict: Verdict = "inconclusive"
    if interval.low is not None and interval.high is not None:
        verdict = "met" if interval.high <= limit else "missed" if interval.low > limit else "inconclusive"
    note = f"fewer than {MIN_PAIRS} pairs" if interval.low is None else None
    return Criterion(**dict(interval), verdict=verdict, claim=claim, measure=measure, limit=limit, note=note)


def bound_median(values: Sequence[float]) -> tuple[float, float]:
    """Return the order statistics that enclose the median, whatever the distribution. It takes six values or more."""
    ordered, size = sorted(values), len(values)
    tails = accumulate(math.comb(size, below) / 2**size for below in range(size))
    rank = sum(tail <= (1 - _CONFIDENCE) / 2 for tail in tails)
    return ordered[rank - 1], ordered[size - rank]


def bound_mean(values: Sequence[float]) -> tuple[float, float]:
    """Return Student's interval. It takes two values or more."""
    margin = _find_critical_t(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return fmean(values) - margin, fmean(values) + margin


def _find_critical_t(freedom: int) -> float:
    """Find the t that bounds that share of Student's distribution, by bisecting the angle `atan(t / √freedom)`."""
    low, high = 0.0, math.pi / 2
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if _share_within(middle, freedom) < _CONFIDENCE else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def _share_within(angle: float, freedom: int) -> float:
    """Integrate the distribution, whose density in the angle is a power of its cosine, by the reduction formula."""
    sine, cosine = math.sin(angle), math.cos(angle)
    part, whole = (angle, math.pi / 2) if freedom % 2 else (sine, 1.0)
    for power in range(3 - freedom % 2, freedom, 2):
        part, whole = (cosine ** (power - 1) * sine + (power - 1) * part) / power, whole * (power - 1) / power
    return part / whole
