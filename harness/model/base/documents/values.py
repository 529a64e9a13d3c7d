"""What every language's parser shares: its limits, its error, and numbers that remember how they were written."""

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
    def __init__(self, problem: str, line: int | None = None, hint: str | None = None) -> None:
        super().__init__(problem)
        self.line, self.hint = line, hint


class Whole(int):
    """Such as 007, which may turn out to be an id."""

    text: str


class Fraction(float):
    """Such as 1.10, which may turn out to be a version."""

    text: str


def number(text: str, value: float) -> float:
    if repr(value) == text:
        return value
    kept = Whole(value) if isinstance(value, int) else Fraction(value)
    kept.text = text
    return kept


def fraction(text: str) -> float:
    return number(text, float(text))


def refuse_crowded(text: str) -> None:
    """For JSON and TOML, whose parsers would take gigabytes or minutes before the values could be counted."""

    def is_crowded(text: str) -> bool:
        return any(text.count(mark) > MOST_VALUES for mark in ",=[{.")

    if is_crowded(text) and is_crowded(_STRING_OR_COMMENT.sub("", text, count=2 * MOST_VALUES)):
        raise Malformed(f"it has over {MOST_VALUES:,} values")


def refuse_excess(document: Any) -> None:
    level, seen = [document], 0
    for _ in range(DEEPEST + 1):
        inner = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [value for values in inner for value in values]):
            return
        if (seen := seen + len(level)) > MOST_VALUES:
            raise Malformed(f"it has over {MOST_VALUES:,} values")
    raise Malformed(f"it is nested over {DEEPEST} deep")
