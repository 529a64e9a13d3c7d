"""Holds what all the parsers share: limits, the syntax error, and numbers that remember their text."""

import re
from typing import Any

Path = tuple[str | int, ...]
DEEPEST = 64
MOST_VALUES = 1_000_000
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:[^"\\]++|\\.|"{1,2}(?!"))*+"{0,5}|"(?:[^"\\]++|\\.)*+"?|''' r"'''.*?(?:'{3,5}|\Z)|'[^']*+'?|#[^\n]*+",
    re.DOTALL,
)


class Malformed(ValueError):
    """A syntax error, with its line and a hint where they are known."""

    def __init__(self, problem: str, line: int | None = None, hint: str | None = None) -> None:
        super().__init__(problem)
        self.line, self.hint = line, hint


class WrittenInt(int):
    """An integer that keeps its text, such as 007, which may turn out to be an id."""

    text: str


class WrittenFloat(float):
    """A float that keeps its text, such as 1.10, which may turn out to be a version."""

    text: str


def keep_number_text(text: str, value: float) -> float:
    """Return the number, with its text attached if Python would print it differently."""
    if repr(value) == text:
        return value
    kept = WrittenInt(value) if isinstance(value, int) else WrittenFloat(value)
    kept.text = text
    return kept


def parse_float(text: str) -> float:
    return keep_number_text(text, float(text))


def check_size_before_parsing(text: str) -> None:
    """Refuse JSON or TOML text that seems to have too many values.

    Their parsers would take gigabytes or minutes before the values could be counted.
    """

    def is_crowded(text: str) -> bool:
        return any(text.count(mark) > MOST_VALUES for mark in ",=[{.")

    if is_crowded(text) and is_crowded(_STRING_OR_COMMENT.sub("", text, count=2 * MOST_VALUES)):
        raise Malformed(f"it has over {MOST_VALUES:,} values")


def check_size_and_depth(document: Any) -> None:
    """Refuse a parsed document that has too many values, or is nested too deeply."""
    level, seen = [document], 0
    for _ in range(DEEPEST + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [value for values in inner for value in values]):
            return
        if (seen := seen + len(level)) > MOST_VALUES:
            raise Malformed(f"it has over {MOST_VALUES:,} values")
    raise Malformed(f"it is nested over {DEEPEST} deep")
