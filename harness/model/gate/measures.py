"""What a trial of reviewers asks and finds, and how sure its figures are."""

import math
from collections.abc import Sequence

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest, Sha
from harness.model.records.reports import Verdict

_Z = 1.959964


class Defect(Model):
    path: Exact
    line: int
    kind: str
    text: str
    """The line with the defect in it."""


class Case(Model):
    """A change that really landed: as it was, or with one defect."""

    commit: Sha
    defect: Defect | None = None


class Answer(Model):
    verdict: Verdict | None
    located: bool = False
    """A serious finding cites the defect's file, and its line or one nearby."""


class Rate(Model):
    """With its 95% Wilson interval."""

    count: int
    of: int
    rate: float | None
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.count} of {self.of} ({self.low:.0%} to {self.high:.0%})" if self.of else "no cases"


class Measure(Model):
    reviewer: Exact
    model: str | None
    prompt: Digest
    identity: Digest
    """Of the agent's definition."""
    at: float
    caught: Rate
    located: Rate
    false_alarms: Rate
    unanswered: int

    @property
    def is_sound(self) -> bool:
        """A reviewer that fails on the hard cases, or a trial that was cut short, would flatter it."""
        answered = self.caught.of + self.false_alarms.of
        return bool(self.caught.of and self.false_alarms.of) and 4 * self.unanswered <= answered


class Overlap(Model):
    reviewers: tuple[str, str]
    both_missed: Rate
    if_independent: float | None
    """The rate at which two unrelated reviewers with these records would both miss."""


def rate(outcomes: Sequence[bool]) -> Rate:
    count, n = sum(outcomes), len(outcomes)
    if not n:
        return Rate(count=0, of=0, rate=None, low=0, high=1)
    middle = (count + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    return Rate(
        count=count, of=n, rate=count / n, low=round(max(middle - reach, 0), 4), high=round(min(middle + reach, 1), 4)
    )


def measure(
    reviewer: str,
    model: str | None,
    prompt: Digest,
    identity: Digest,
    at: float,
    cases: Sequence[Case],
    answers: Sequence[Answer],
) -> Measure:
    """A case with no verdict counts for nothing, as in the gate, where the reviewer would be asked again."""
    given = [(case, answer) for case, answer in zip(cases, answers, strict=True) if answer.verdict]
    return Measure(
        reviewer=reviewer,
        model=model,
        prompt=prompt,
        identity=identity,
        at=at,
        caught=rate([answer.verdict == "reject" for case, answer in given if case.defect]),
        located=rate([answer.located for case, answer in given if case.defect]),
        false_alarms=rate([answer.verdict == "reject" for case, answer in given if not case.defect]),
        unanswered=len(cases) - len(given),
    )


def overlap(names: tuple[str, str], cases: Sequence[Case], one: Sequence[Answer], other: Sequence[Answer]) -> Overlap:
    both = [(a, b) for case, a, b in zip(cases, one, other, strict=True) if case.defect and a.verdict and b.verdict]
    misses = [(a.verdict == "approve", b.verdict == "approve") for a, b in both]
    expected = math.prod(sum(column) / len(misses) for column in zip(*misses, strict=True)) if misses else None
    return Overlap(reviewers=names, both_missed=rate([a and b for a, b in misses]), if_independent=expected)
