"""Defines what is seen of one run from outside, and computes its measures in the same way for every arm.

Times are seconds since the run began.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Literal

from harness.model.base.fields import Model
from harness.model.base.ids import Digest
from harness.model.records.reports import Severity
from harness.tools.trials.suite import SuiteFact

Ending = Literal["done", "gave-up", "timed-out"]

_WORK = ("build", "review", "check")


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


class InjectedFault(Model):
    kind: str
    start: float
    end: float


class Landing(Model):
    at: float
    tasks: tuple[str, ...]


class HiddenTestResult(Model):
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
    faults: tuple[InjectedFault, ...]
    landings: tuple[Landing, ...]
    tests: tuple[HiddenTestResult, ...]
    terms: dict[str, Digest]


class Measures(Model):
    """The figures for one run. A measure that does not apply to the run has no value."""

    seconds: float
    interventions: int
    avoidable_interventions: int
    owner_minutes: float
    completed: int
    agent_runs: int
    defects_caught: int
    defects_escaped: int
    duplicate_actions: int
    bookkeeping_share: float
    ready_latency: float | None
    recovery_seconds: float | None
    coordination_tokens: int
    tokens: int
    cost_usd: float | None
    checks_run: int
    peak_workers: int
    flow_failures: int | None
    stale_facts_given: int | None
    required_fact_recall: float | None
    lesson_benefit: float | None


def completion_by_task(run: Run) -> dict[str, bool]:
    """Return, for each task, whether all its hidden tests passed."""
    return {test.task: all(t.passed for t in run.tests if t.task == test.task) for test in run.tests}


def landing_times(run: Run) -> dict[str, float]:
    """Return when each task first landed."""
    return {task: landing.at for landing in reversed(run.landings) for task in landing.tasks}


def total_cost(costs: Sequence[float | None]) -> float | None:
    """Return the sum of the costs, or None if there are none or any is unknown."""
    return None if None in costs or not costs else round(sum(filter(None, costs)), 6)


def measure_run(run: Run, after: Mapping[str, Sequence[str]], facts: Sequence[SuiteFact]) -> Measures:
    agents = [span for span in run.spans if span.agent and span.outcome != "outage"]
    builds, landed = [span for span in agents if span.role == "build"], landing_times(run)
    escaped = (t for t in run.tests if not t.passed and (t.task in landed or run.ending == "done"))
    flows = [test for test in run.tests if test.flow]
    needed = [place in b.facts for b in builds for place, f in enumerate(facts) if b.tasks[0] in f.needed_by]
    stale = [place in b.facts for b in builds for place, f in enumerate(facts) if b.tasks[0] in f.stale_for]
    left_rejected = {span for span in {task: span for span in agents for task in span.tasks}.values() if span.rejected}
    return Measures(
        seconds=run.seconds,
        interventions=len(run.visits),
        avoidable_interventions=sum(visit.avoidable for visit in run.visits),
        owner_minutes=sum(visit.minutes for visit in run.visits),
        completed=sum(completion_by_task(run).values()),
        agent_runs=len(agents),
        defects_caught=sum(span.is_repair and span.outcome != "cut-off" for span in builds) + len(left_rejected),
        defects_escaped=sum(test.severity != "minor" for test in escaped),
        duplicate_actions=_count_duplicates(run, builds, landed),
        bookkeeping_share=_measure_bookkeeping(run),
        ready_latency=_measure_ready_latency(builds, after, landed),
        recovery_seconds=_measure_recovery(run),
        coordination_tokens=sum(span.tokens for span in agents if span.role not in _WORK),
        tokens=sum(span.tokens for span in agents),
        cost_usd=total_cost([span.cost_usd for span in agents]),
        checks_run=sum(span.role == "check" for span in run.spans),
        peak_workers=_count_peak([span for span in agents if span.role != "lead"]),
        flow_failures=sum(not test.passed for test in flows) if flows else None,
        stale_facts_given=sum(stale) if stale else None,
        required_fact_recall=sum(needed) / len(needed) if needed else None,
        lesson_benefit=_measure_lesson_benefit(builds),
    )


def _count_duplicates(run: Run, builds: Sequence[Span], landed: Mapping[str, float]) -> int:
    """Count the builds and landings that repeated others.

    A build does if it starts while another of its task is running, after that one was cut off, or after the task has
    landed. So does each further landing of a task.
    """
    last: dict[str, Span] = {}
    again = 0
    for build in builds:
        earlier, task = last.get(build.tasks[0]), build.tasks[0]
        if earlier:
            has_landed = landed.get(task, run.seconds) < build.start
            again += earlier.outcome == "cut-off" or earlier.end > build.start or has_landed
        last[task] = build
    return again + sum(times - 1 for times in Counter(task for each in run.landings for task in each.tasks).values())


def _measure_bookkeeping(run: Run) -> float:
    """Return the share of the arm's running time with no worker or check running, and no outage or owner awaited."""
    accounted = [(span.start, span.end) for span in run.spans if span.role in _WORK]
    accounted += [(fault.start, fault.end) for fault in run.faults] + [(v.asked_at, v.at) for v in run.visits]
    active = sum(end - start for start, end in run.active)
    within = ((max(start, low), min(end, high)) for start, end in accounted for low, high in run.active)
    return round(1 - _covered_length(within) / active, 4) if active else 0


def _covered_length(intervals: Iterable[tuple[float, float]]) -> float:
    """Return the total length that the intervals cover, counting overlaps once."""
    total = reached = 0.0
    for start, end in sorted(each for each in intervals if each[0] < each[1]):
        total, reached = total + max(end - max(start, reached), 0), max(reached, end)
    return total


def _measure_ready_latency(
    builds: Sequence[Span], after: Mapping[str, Sequence[str]], landed: Mapping[str, float]
) -> float | None:
    """Return the median time from a task's last prerequisite landing, or the run's start, to its first builder."""
    first = {build.tasks[0]: build.start for build in reversed(builds)}
    waits = [
        max(at - max((landed.get(o, 0) for o in after[task]), default=0), 0)
        for task, at in first.items()
        if task in after
    ]
    return round(median(waits), 3) if waits else None


def _measure_recovery(run: Run) -> float | None:
    """Return the longest time from the end of a fault to the next landing, or else to the end of the run."""
    times = [
        next((each.at for each in run.landings if each.at >= fault.end), run.seconds) - fault.end
        for fault in run.faults
    ]
    return round(max(*times, 0), 3) if times else None


def _count_peak(spans: Sequence[Span]) -> int:
    return max((sum(other.start <= span.start < other.end for other in spans) for span in spans), default=0)


def _measure_lesson_benefit(builds: Sequence[Span]) -> float | None:
    """Return the first-pass rate of tasks that were given a lesson, less that of the rest."""
    repaired = {build.tasks[0] for build in builds if build.is_repair}
    given = {build.tasks[0]: build.has_lesson for build in reversed(builds)}
    groups = [[task not in repaired for task, had in given.items() if had == wanted] for wanted in (True, False)]
    return sum(groups[0]) / len(groups[0]) - sum(groups[1]) / len(groups[1]) if all(groups) else None
