"""Measures how much of a change a tree still holds, by content alone."""

from collections import Counter
from collections.abc import Iterable
from statistics import mean
from typing import NamedTuple


class Versions(NamedTuple):
    """One file's content before the change, after it and now. None means absent."""

    before: bytes | None
    after: bytes | None
    now: bytes | None


def measure_share_held(files: Iterable[Versions]) -> float:
    """Return how much of a change is still there, from 0 to 1, with each changed file counting alike.

    An empty change is held whole.
    """
    return mean([_measure_file(file) for file in files if file.before != file.after] or [1])


def _measure_file(file: Versions) -> float:
    """Return the share of a file's added lines that are there, and of its removed lines that are gone."""
    before, after, now = (Counter(filter(None, map(bytes.strip, (each or b"").splitlines()))) for each in file)
    if before == after or b"\0" in (file.after or b""):  # It has no lines to count.
        return file.now != file.before
    added, removed = after - before, before - after
    return ((added & (now - before)) + (removed & (before - now))).total() / (added + removed).total()
