"""Redacts text that comes in fragments, none of which need hold a whole secret."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from harness.model.base.secrets import Secrets

_SHORTEST_START = 4
"""Fewer of a secret's first characters than this are taken for the end of an ordinary word."""
_LONGEST_WAIT = 2000
"""Characters. A longer line is given out in parts."""


def redact_fragments(fragments: Sequence[str], secrets: Secrets) -> list[str]:
    """Return the fragments without the secrets that they hold when joined. A mark stands where each one ended."""
    whole, pieces = "".join(fragments), list(fragments)
    if not secrets.are_in(whole):
        return pieces
    ends = list(accumulate(map(len, fragments)))
    for found in reversed(list(re.finditer("|".join(map(re.escape, _list_values(secrets))), whole))):
        first, last = bisect_right(ends, found.start()), bisect_left(ends, found.end())
        for place in range(first, last + 1):
            begins, piece = ends[place] - len(fragments[place]), pieces[place]
            rest = secrets.redact_text(found[0]) + piece[found.end() - begins :] if place == last else ""
            pieces[place] = piece[: max(found.start() - begins, 0)] + rest
    return pieces


def cut_unfinished(fragments: Sequence[str], secrets: Secrets) -> list[str]:
    """Return the fragments without the beginning of a secret, if together they end in one."""
    whole = "".join(fragments)
    kept = len(whole) - _count_unfinished(whole, secrets)
    begins = accumulate(map(len, fragments), initial=0)
    return [fragment[: max(kept - at, 0)] for fragment, at in zip(fragments, begins, strict=False)]


def _count_unfinished(text: str, secrets: Secrets) -> int:
    """Return how many of the text's last characters are the beginning of a secret."""
    longest = 0
    for value in _list_values(secrets):
        start, at = value[:_SHORTEST_START], max(len(text) - len(value), -1)
        while (at := text.find(start, at + 1)) >= 0:
            if value.startswith(text[at:]):
                longest = max(longest, len(text) - at)
    return longest


def _list_values(secrets: Secrets) -> list[str]:
    return [form.decode(errors="replace") for form in secrets.forms]


class FragmentJoiner:
    """Joins a text's fragments as they come, and gives it out redacted. What may become a secret is held back."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._given = self._waiting = ""
        self._to_drop = 0

    def skip(self) -> None:
        """Note that fragments were missed. What comes next may be the end of a secret, so that much is dropped."""
        self._given, self._waiting, self._to_drop = "", "", self._count_longest()

    def add(self, fragment: str) -> str:
        """Take a fragment, and return the lines that it completes."""
        self._waiting += fragment[self._to_drop :]
        self._to_drop = max(self._to_drop - len(fragment), 0)
        if len(self._waiting) > _LONGEST_WAIT:
            return self.release()
        return self._give(min(self._waiting.rfind("\n") + 1, self._count_safe())) if "\n" in fragment else ""

    def release(self) -> str:
        """Return what is safe to show, without waiting for its line to end."""
        return self._give(self._count_safe()) if self._waiting else ""

    def finish(self) -> str:
        """Return the rest of a text that has ended. If it was cut off inside a secret, that part is left out."""
        return self.release() + ("…" if self._waiting else "")

    def _count_longest(self) -> int:
        return max(map(len, self._secrets.forms), default=1)

    def _count_safe(self) -> int:
        return max(len(self._waiting) - _count_unfinished(self._given + self._waiting, self._secrets), 0)

    def _give(self, size: int) -> str:
        now, self._waiting = self._waiting[:size], self._waiting[size:]
        _, redacted, _ = redact_fragments([self._given, now, self._waiting], self._secrets)
        self._given = (self._given + now)[-self._count_longest() :]
        return redacted
