"""Defines the filters of the dashboard's templates."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from markupsafe import Markup
from pydantic_core import to_json

from harness.cli.output import precise_duration
from harness.cli.web.charts import draw_chart
from harness.model.base import text


def ago(at: float) -> str:
    seconds = time.time() - at
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if abs(seconds) >= size:
            amount = text.count(int(abs(seconds) // size), unit)
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now" if seconds > -1 else "in a moment"


def sentence(words: str) -> str:
    """Capitalize the first word, unless it could be an id, a name or a command."""
    plain = "a an the it its this there no nothing another cannot two on out can comes needs checks approved neither"
    plain += " gave waits"
    first, space, rest = words.partition(" ")
    return first.title() + space + rest if first.removesuffix(",") in plain.split() else words


def mark_code(words: str) -> Markup:
    """Escape text, and mark what is between backticks as code."""
    parts = enumerate(re.split(r"`([^`\n]+)`", text.strip_controls(words)))
    return Markup().join(Markup("<code>%s</code>") % part if place % 2 else part for place, part in parts)


def hint(words: str) -> Markup:
    """Format an error's hint: as code if it is a command, and otherwise as a sentence."""
    return mark_code(f"`{words}`" if words.startswith(("harness ", "git ")) else words[0].upper() + words[1:])


def reveal_invisible(code: str) -> str:
    """Replace each invisible character in a diff with its code point, so that none is dropped."""
    if code.replace("\t", "").isprintable():
        return code
    return "".join(c if c == "\t" or c.isprintable() else f"⟨U+{ord(c):04X}⟩" for c in code)


@dataclass(frozen=True)
class DiffLine:
    kind: str
    number: int | None
    text: str


def diff_lines(patch: str) -> Iterator[DiffLine]:
    """Yield a patch's lines, each with its kind and its number in the new file."""
    number = None
    for line in patch.removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            number = None
        elif hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
            yield DiffLine("hunk", None, line)
        elif number is None or not line.startswith((" ", "+", "-")):
            if not line.startswith(("index ", "--- ", "+++ ")):
                yield DiffLine("hunk", None, line)
        elif line.startswith("-"):
            yield DiffLine("removed", None, line)
        else:
            yield DiffLine("added" if line.startswith("+") else "same", number, line)
            number += 1


def amend_query(query: Mapping[str, object], **changes: object) -> str:
    """Return the query string with these changes, leaving out empty values."""
    return "?" + urlencode({name: value for name, value in {**query, **changes}.items() if value})


FILTERS: dict[str, Callable[..., object]] = {
    "ago": ago,
    "amend_query": amend_query,
    "draw_chart": draw_chart,
    "counted": lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
    "diff_lines": diff_lines,
    "duration": precise_duration,
    "elapsed": lambda operation: precise_duration((operation.ended_at or time.time()) - operation.started_at),
    "hint": hint,
    "iso": lambda at: datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds"),
    "json": lambda value, indent=None: to_json(value, indent=indent, by_alias=True, ensure_ascii=not indent).decode(),
    "money": lambda cost, unpriced=0: "unknown" if cost is None else text.money(cost, unpriced),
    "number": "{:,.0f}".format,
    "one_line": text.one_line,
    "reveal_invisible": reveal_invisible,
    "sentence": sentence,
    "shell": text.shell,
    "mark_code": mark_code,
}
