"""How much of a change a tree still holds, judged by content alone."""

from collections import Counter
from collections.abc import Iterable
from statistics import mean
from typing import NamedTuple


class Versions(NamedTuple):
    """One file's content before the change, after it and now. None means absent."""

    before: bytes | None
    after: bytes | None
    now: bytes | None


def share_held(files: Iterable[Versions]) -> float:
    """From 0 to 1, with each changed file counting alike. A change of nothing is held whole."""
    return mean([_share_of_file(file) for file in files if file.before != file.after] or [1])


def _share_of_file(file: Versions) -> float:
    """The share of the lines that it added which are there, and of those that it removed which are gone."""
    before, after, now = (Counter(filter(None, map(bytes.strip, (each or b"").splitlines()))) for each in file)
    if before == after or b"\0" in (file.after or b""):  # It has no lines to count.
        return file.now != file.before
    added, removed = after - before, before - after
    return ((added & (now - before)) + (removed & (before - now))).total() / (added + removed).total()
