"""Defines the cases and results of a trial of reviewers, and computes its rates."""

import math
from collections.abc import Sequence

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest, Sha
from harness.model.records.reports import Verdict

_Z = 1.959964


class Defect(Model):
    """A mistake that is put into one line on purpose."""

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
    """A reviewer's answer to one case."""

    verdict: Verdict | None
    located: bool = False
    """A serious finding cites the defect's file, and its line or one nearby."""


class Rate(Model):
    """A proportion, with its 95% Wilson interval."""

    count: int
    of: int
    rate: float | None
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.count} of {self.of} ({self.low:.0%} to {self.high:.0%})" if self.of else "no cases"


class Measure(Model):
    """One reviewer's results in a trial."""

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
        """Whether enough cases of both kinds were answered to trust the rates.

        Giving no verdict on the hard cases, or a trial that was cut short, would flatter the reviewer.
        """
        answered = self.caught.of + self.false_alarms.of
        return bool(self.caught.of and self.false_alarms.of) and 4 * self.unanswered <= answered


class Overlap(Model):
    """How often two reviewers miss the same defect."""

    reviewers: tuple[str, str]
    both_missed: Rate
    if_independent: float | None
    """The rate at which two unrelated reviewers with these records would both miss."""


def compute_rate(outcomes: Sequence[bool]) -> Rate:
    count, n = sum(outcomes), len(outcomes)
    if not n:
        return Rate(count=0, of=0, rate=None, low=0, high=1)
    middle = (count + _Z**2 / 2) / (n + _Z**2)
    reach = _Z * math.sqrt(count * (n - count) / n + _Z**2 / 4) / (n + _Z**2)
    return Rate(
        count=count, of=n, rate=count / n, low=round(max(middle - reach, 0), 4), high=round(min(middle + reach, 1), 4)
    )


def score_reviewer(
    reviewer: str,
    model: str | None,
    prompt: Digest,
    identity: Digest,
    at: float,
    cases: Sequence[Case],
    answers: Sequence[Answer],
) -> Measure:
    """Compute a reviewer's rates from its answers.

    A case with no verdict counts for nothing, as in the gate, where the reviewer would be asked again.
    """
    given = [(case, answer) for case, answer in zip(cases, answers, strict=True) if answer.verdict]
    return Measure(
        reviewer=reviewer,
        model=model,
        prompt=prompt,
        identity=identity,
        at=at,
        caught=compute_rate([answer.verdict == "reject" for case, answer in given if case.defect]),
        located=compute_rate([answer.located for case, answer in given if case.defect]),
        false_alarms=compute_rate([answer.verdict == "reject" for case, answer in given if not case.defect]),
        unanswered=len(cases) - len(given),
    )


def compute_overlap(
    names: tuple[str, str], cases: Sequence[Case], one: Sequence[Answer], other: Sequence[Answer]
) -> Overlap:
    """Compute how often both reviewers missed a defect, among the cases that both answered."""
    both = [(a, b) for case, a, b in zip(cases, one, other, strict=True) if case.defect and a.verdict and b.verdict]
    misses = [(a.verdict == "approve", b.verdict == "approve") for a, b in both]
    expected = math.prod(sum(column) / len(misses) for column in zip(*misses, strict=True)) if misses else None
    return Overlap(reviewers=names, both_missed=compute_rate([a and b for a, b in misses]), if_independent=expected)
