"""Whether a tree still holds a change, judged by content alone."""

from collections.abc import Iterable
from typing import NamedTuple


class Versions(NamedTuple):
    """One file's content before the change, after it and now. None means absent."""

    before: bytes | None
    after: bytes | None
    now: bytes | None


def holds_change(files: Iterable[Versions]) -> bool:
    """Whether more than half of the lines that it added are there, and of those that it removed are gone."""
    kept = total = 0
    for file in files:
        before, after, now = (set(map(bytes.strip, (content or b"").splitlines())) - {b""} for content in file)
        if before == after or b"\0" in (file.after or b""):  # It has no lines to count, so the file counts as one.
            kept, total = kept + (file.now != file.before), total + (file.after != file.before)
        else:
            kept, total = kept + len((after - before) & now) + len(before - after - now), total + len(before ^ after)
    return 2 * kept > total or not total
