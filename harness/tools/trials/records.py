"""Defines what is seen of one run from outside. Times are seconds since it began."""

from typing import Literal

from harness.model.base.fields import Model
from harness.model.base.ids import Digest
from harness.model.records.reports import Severity

Ending = Literal["done", "gave-up", "timed-out"]


class Span(Model):
    """One agent or check."""

    role: str
    start: float
    end: float
    tasks: tuple[str, ...] = ()
    agent: str | None = None
    outcome: Literal["done", "failed", "cut-off", "outage"] = "done"
    rejected: bool = False
    is_repair: bool = False
    has_brief: bool = True
    """Its prompt held its tasks word for word."""
    has_lesson: bool = False
    facts: tuple[int, ...] = ()
    """Which of the suite's facts its prompt held."""
    tokens: int = 0
    cost_usd: float | None = None
    model: str | None = None


class Visit(Model):
    """One intervention by the owner."""

    asked_at: float
    at: float
    why: str
    avoidable: bool
    minutes: float


class Struck(Model):
    kind: str
    start: float
    end: float


class Landed(Model):
    at: float
    tasks: tuple[str, ...]


class Tested(Model):
    task: str
    severity: Severity
    flow: bool
    passed: bool


class Run(Model):
    pair: int
    arm: str
    seed: int
    ending: Ending
    seconds: float
    active: tuple[tuple[float, float], ...]
    """While the arm's own process was running."""
    spans: tuple[Span, ...]
    visits: tuple[Visit, ...]
    faults: tuple[Struck, ...]
    landings: tuple[Landed, ...]
    tests: tuple[Tested, ...]
    terms: dict[str, Digest]
