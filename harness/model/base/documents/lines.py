"""Finds the line of a value in JSON or TOML, whose parsers do not say. It is used only to report an error."""

import bisect
import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from harness.model.base.documents.values import Path

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{}:,]|[^][{}:,"\s]+')
_STATEMENT = re.compile(r"""(?m)^[ \t]*(?:\[|[\w"'.\- \t]+=)""")
_MOST_PARSED = 2**21
"""Characters. Past this an error goes without its line, and is not kept waiting."""


def scan_json(text: str) -> Iterator[tuple[Path, int]]:
    """Yield the path and line of each key and each list item, in order. The text must be well formed."""
    path: list[str | int] = []
    line, counted, last = 1, 0, ""
    for token in _TOKEN.finditer(text):
        line, counted, word = line + text.count("\n", counted, token.start()), token.start(), token[0]
        if word in ("]", "}"):
            path.pop()
        elif last in ("[", ",", "{"):
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else json.loads(word)
            yield tuple(path), line
        if word in ("[", "{"):
            path.append(-1 if word == "[" else "")
        last = word


def find_in_toml(text: str, path: Path) -> int | None:
    """Return the line of the statement that sets this value, or None if it cannot be found quickly.

    It bisects for the shortest start of the text that holds the value.
    """
    starts, parsed = [*(found.start() for found in _STATEMENT.finditer(text)), len(text)], 0

    def holds(end: int) -> bool:
        nonlocal parsed
        for later in starts[end:]:  # One that ends inside a string or a list is not TOML.
            if (parsed := parsed + later) > 20 * _MOST_PARSED:
                raise TimeoutError
            try:
                return _has_path(tomllib.loads(text[:later]), path)
            except tomllib.TOMLDecodeError:
                continue
        return False

    if len(text) > _MOST_PARSED:
        return None
    try:
        end = bisect.bisect_left(range(len(starts)), True, key=holds)
    except TimeoutError:
        return None
    return text.count("\n", 0, starts[end - 1]) + 1 if 0 < end < len(starts) else None


def _has_path(value: Any, path: Path) -> bool:
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return False
    return True
