"""Reads who worked on what and for how long, for a stretch of time."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.model.base.errors import BadInput
from harness.model.base.ids import OperationId, TaskId
from harness.model.records import events as ev
from harness.model.records.work import Operation, OperationKind
from harness.project.project import Project
from harness.tasks.paging import Paging, paginate

_MOST_OPERATIONS = 2000
_IDLE = 3600
"""Seconds without work that part one run from the next."""
_SETBACKS = (ev.FindingsRaised, ev.FailureCounted, ev.OutageMet, ev.TaskHeld, ev.TaskAsked)


@dataclass(frozen=True)
class Span:
    """One operation, on one of its tasks."""

    operation: OperationId
    kind: OperationKind
    task: TaskId | None
    start: float
    end: float
    """Now, if it is running."""
    is_running: bool
    failed: bool
    """It failed or rejected the work, or its agent was cut short."""


@dataclass(frozen=True)
class Total:
    kind: OperationKind
    operations: int
    failed: int
    seconds: float


@dataclass(frozen=True)
class Window:
    """All the work in a stretch of time. Each span is cut to it."""

    start: float
    end: float
    spans: list[Span]
    totals: list[Total]
    left_out: int
    """Earlier operations in it for which there was no room."""


@dataclass(frozen=True)
class Timeline:
    operations: list[Operation]
    """Attempts, checks and trains: a page of all that there have been, newest first."""
    paging: Paging
    window: Window | None
    """None if nothing ran in it."""


def read_timeline(project: Project, page: int, start: float | None, end: float | None) -> Timeline:
    """Return a page of operations, and the work between two times. With no `start`, that is the latest run."""
    if start is not None and end is not None and end <= start:
        raise BadInput("request.invalid", "`end` is not after `start`.", "give both as seconds since 1970")
    now = time.time()
    end = min(now, now if end is None else end)
    with project.ledger.read() as reader:
        pages = paginate(reader.count_operations(), page, 60)
        listed = reader.latest_operations(pages.size, pages.start)
        earlier = reader.count_operations_before(end)
        found = reader.latest_operations(_MOST_OPERATIONS, pages.total - earlier)[::-1]
        inside = _select_last_run(found, now) if start is None else [o for o in found if (o.ended_at or now) > start]
        if not inside:
            return Timeline(listed, pages, None)
        after = reader.last_seq_before(inside[0].started_at - 0.001)
        before_it = len(found) if len(inside) < len(found) else earlier - reader.count_operations_before(start or 0)
    entries = project.ledger.scan(ev.OperationStarted, ev.OperationEnded, ev.ReviewRecorded, *_SETBACKS, after=after)
    window = _cut_window(inside, _find_failures(entries), start or 0, end, max(before_it - len(found), 0))
    return Timeline(listed, pages, window)


def _select_last_run(operations: Sequence[Operation], now: float) -> Sequence[Operation]:
    """Return the operations since the last long pause. They are given and returned oldest first."""
    first, busy_until = 0, 0.0
    for place, each in enumerate(operations):
        if each.started_at > busy_until + _IDLE:
            first = place
        busy_until = max(busy_until, each.ended_at or now)
    return operations[first:]


def _find_failures(entries: Iterable[ev.Entry]) -> set[tuple[OperationId, TaskId | None]]:
    """Return each operation that went badly, with the task for which it did."""
    failed: set[tuple[OperationId, TaskId | None]] = set()
    asked: set[tuple[OperationId, TaskId | None]] = set()
    latest: dict[TaskId, tuple[OperationId, float | None]] = {}
    for entry in entries:
        match event := entry.event:
            case ev.OperationStarted():
                latest |= dict.fromkeys(event.tasks, (event.operation.id, None))
            case ev.OperationEnded():
                latest |= dict.fromkeys(event.tasks, (event.operation, entry.at))
                if (event.usage and not event.worked) or (event.run and event.run.outcome != "pass"):
                    failed.update((event.operation, task) for task in event.tasks or (None,))
            case ev.ReviewRecorded(review=review) if review.attempt and review.verdict == "reject":
                failed.update((review.attempt, task) for task in event.tasks)
            case ev.TaskAsked() if event.question.kind == "builder":  # It stopped early, but did nothing wrong.
                asked.update((latest[task][0], task) for task in event.tasks if task in latest)
            case ev.TaskAsked() if event.question.kind != "failures":
                pass
            case ev.ReviewRecorded() | ev.TaskHeld(hold=None):
                pass
            case _:  # A setback belongs to the operation that was open, or that ended in the same transaction.
                failed.update(
                    (latest[t][0], t) for t in event.tasks if t in latest and latest[t][1] in (None, entry.at)
                )
    return failed - asked


def _cut_window(
    operations: Sequence[Operation],
    failed: set[tuple[OperationId, TaskId | None]],
    start: float,
    end: float,
    left_out: int,
) -> Window:
    spans = [
        Span(
            operation=each.id,
            kind=each.kind,
            task=task,
            start=max(each.started_at, start),
            end=min(each.ended_at or end, end),
            is_running=not each.ended_at,
            failed=(each.id, task) in failed,
        )
        for each in operations
        for task in each.tasks or (None,)
    ]
    by_kind: dict[OperationKind, list[Span]] = defaultdict(list)
    for span in spans:
        by_kind[span.kind].append(span)
    totals = [_add_up(kind, own) for kind, own in by_kind.items()]
    return Window(min(each.start for each in spans), max(each.end for each in spans), spans, totals, left_out)


def _add_up(kind: OperationKind, spans: Sequence[Span]) -> Total:
    """Total the operations of one kind. One that has several tasks counts once."""
    seconds = {each.operation: each.end - each.start for each in spans}
    failed = {each.operation for each in spans if each.failed}
    return Total(kind, len(seconds), len(failed), round(sum(seconds.values()), 3))
