"""Computes 95% confidence intervals for a median and for a mean. Tests hold both to SciPy's."""

import math
from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, stdev

_CONFIDENCE = 0.95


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
