"""Whether two lists of gitignore patterns could be about the same files."""

import re
from collections.abc import Iterable


def root_of(pattern: str) -> tuple[str, ...]:
    """The folders that a pattern is fixed beneath. There are none for one that can match anywhere."""
    if "/" not in pattern.rstrip("/"):
        return ()
    parts = pattern.strip("/").split("/")
    return tuple(parts[: next((i for i, part in enumerate(parts) if re.search(r"[*?[\\]", part)), None)])


def may_overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """False only where they are provably apart. No patterns at all means anywhere."""
    return any(_nest(one, other) for one in _roots(ours) for other in _roots(theirs))


def surely_overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """True only where both name a place, and one is inside the other."""
    ours, theirs = tuple(ours), tuple(theirs)
    return bool(set(ours) & set(theirs)) or any(
        one and other and _nest(one, other) for one in _roots(ours, named=True) for other in _roots(theirs, named=True)
    )


def _roots(patterns: Iterable[str], *, named: bool = False) -> list[tuple[str, ...]]:
    """With `named`, a bare name is taken to mean the one at the top."""
    return [root_of(f"/{each}" if named else each) for each in patterns if not each.startswith("!")] or [()]


def _nest(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return one[: len(other)] == other[: len(one)]
