"""Decides whether two lists of gitignore patterns could be about the same files."""

import re
from collections.abc import Iterable


def find_fixed_prefix(pattern: str) -> tuple[str, ...]:
    """Return the parts of a pattern before its first wildcard. There are none if it can match anywhere."""
    if "/" not in pattern.rstrip("/"):
        return ()
    parts = pattern.strip("/").split("/")
    return tuple(parts[: next((i for i, part in enumerate(parts) if re.search(r"[*?[\\]", part)), None)])


def may_overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Return False only if the two lists are provably apart. No patterns at all means anywhere."""
    return any(_is_nested(one, other) for one in _find_prefixes(ours) for other in _find_prefixes(theirs))


def surely_overlap(ours: Iterable[str], theirs: Iterable[str]) -> bool:
    """Return True only if both lists name a place, and one is inside the other."""
    ours, theirs = tuple(ours), tuple(theirs)
    return bool(set(ours) & set(theirs)) or any(
        one and other and _is_nested(one, other)
        for one in _find_prefixes(ours, named=True)
        for other in _find_prefixes(theirs, named=True)
    )


def _find_prefixes(patterns: Iterable[str], *, named: bool = False) -> list[tuple[str, ...]]:
    """Return each pattern's fixed prefix. With `named`, a bare name is taken to mean the one at the top."""
    return [find_fixed_prefix(f"/{each}" if named else each) for each in patterns if not each.startswith("!")] or [()]


def _is_nested(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return one[: len(other)] == other[: len(one)]
