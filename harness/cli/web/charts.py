"""Lays a stretch of the timeline out as bars and ticks, in per cent of the chart's width."""

from dataclasses import dataclass

from harness.tasks.timeline import Span, Window

_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, *(60 * n for n in (1, 2, 5, 10, 20, 30, 60, 120, 180, 360, 720)))
_MOST_TICKS = 5
_THINNEST = 0.5


@dataclass(frozen=True)
class Bar:
    span: Span
    left: float
    width: float


@dataclass(frozen=True)
class Tick:
    """A mark on the axis, with the stretch from it to the next."""

    label: str
    start: float
    end: float
    left: float


@dataclass(frozen=True)
class Chart:
    rows: dict[str, list[Bar]]
    """By task. Work that has none is under the empty name."""
    seconds: dict[str, float]
    """Each row's total."""
    ticks: list[Tick]


def draw_chart(window: Window) -> Chart:
    length = max(window.end - window.start, 0.001)
    scale, rows = (100 - _THINNEST) / length, dict[str, list[Bar]]()
    for span in window.spans:
        left, width = (span.start - window.start) * scale, max((span.end - span.start) * scale, _THINNEST)
        rows.setdefault(span.task or "", []).append(Bar(span, round(left, 2), round(width, 2)))
    days = 86400 * (1 + length // (86400 * _MOST_TICKS))
    step = next((each for each in _STEPS if length / each < _MOST_TICKS), days)
    offsets = (place * step for place in range(int(length / step) + 1))
    ticks = [
        Tick(_format_offset(at), window.start + at, window.start + at + step, round(at * scale, 2)) for at in offsets
    ]
    return Chart(rows, {task: sum(bar.span.end - bar.span.start for bar in bars) for task, bars in rows.items()}, ticks)


def _format_offset(seconds: float) -> str:
    """Format a tick's time from the start, in the largest unit that it is a whole number of."""
    whole = (f"{seconds / size:g}{unit}" for unit, size in (("d", 86400), ("h", 3600), ("m", 60)) if not seconds % size)
    return next(whole, f"{seconds:g}s") if seconds else "0"
