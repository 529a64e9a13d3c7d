"""Prints to the terminal.

Control characters are neutralized and no text is read as markup, so a task's title cannot steer the terminal.
"""

import json
import sys
import time
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from harness.model.base.text import money as format_money
from harness.model.base.text import one_line, strip_controls

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Part = str | tuple[str, str]
"""Text, or text with a style."""


@cache
def console(*, stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, highlight=False, markup=False, emoji=False)


def styled(*parts: Part) -> "Text":
    from rich.text import Text

    return Text.assemble(*((strip_controls(_text(part)), _style(part)) for part in parts))


def say(*parts: Part) -> None:
    """Print a line of the result, on stdout."""
    _print(parts, stderr=False)


def tell(*parts: Part) -> None:
    """Print a line of progress or a warning, on stderr."""
    _print(parts, stderr=True)


def heading(text: str) -> None:
    say()
    say((text, "bold"))


def block(text: str, indent: int = 4, style: str = "") -> None:
    for line in strip_controls(text).splitlines():
        say((" " * indent + line, style))


def say_quoted(*lead: Part, text: str) -> None:
    """Print a line that ends in someone's words. Their further lines are quoted, so that none can pose as ours."""
    first, *rest = strip_controls(text).splitlines() or [""]
    say(*lead, first)
    block("\n".join(f"> {line}" for line in rest))


def print_markdown(text: str) -> None:
    """Print Markdown as it is written, with its headings in bold."""
    for line in text.splitlines():
        say((line, "bold" if line.startswith(("#", "**")) else ""))


def print_notes(lines: Iterable[str], *, stderr: bool = True) -> None:
    for line in lines:
        _print([("note: ", "yellow"), line], stderr=stderr)


def warn(text: str) -> None:
    tell(("warning: ", "yellow"), text)


def next_command(command: str | None) -> None:
    if command:
        say()
        say(("Next: ", "bold"), (command, "cyan"))


def columns(rows: Iterable[Sequence[Part]], indent: int = 0) -> None:
    """Print rows in aligned columns, with the last column left to run on."""
    from rich.cells import cell_len

    table = [[(one_line(_text(cell), 2000), _style(cell)) for cell in row] for row in rows]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*table, strict=True)]
    for *cells, last in table:
        padded = [
            (text + " " * (width + 2 - cell_len(text)), style)
            for (text, style), width in zip(cells, widths, strict=False)
            if width
        ]
        say(" " * indent, *padded, last)


def print_fields(fields: Iterable[tuple[str, str | None]], indent: int = 2) -> None:
    """Print each label beside its value, leaving out those that have none."""
    columns(([(label, "dim"), value] for label, value in fields if value), indent)


def print_json(value: object) -> None:
    """Print a value as JSON. It is indented only for a terminal, since that is several times slower."""
    print(json.dumps(value, default=_to_jsonable, check_circular=False, indent=2 if sys.stdout.isatty() else None))


def print_json_list(key: str, items: Iterable[object]) -> None:
    """Print `{key: items}` without holding the items in memory. If one fails, nothing has been printed."""
    import shutil
    import tempfile

    indent = 2 if sys.stdout.isatty() else None
    with tempfile.SpooledTemporaryFile(2**20, "w+", encoding="ascii") as buffer:
        buffer.write(f"{{{json.dumps(key)}: [")
        for place, item in enumerate(items):
            buffer.write((", " if place else "") + json.dumps(item, default=_to_jsonable, indent=indent))
        buffer.write("]}\n")
        buffer.seek(0)
        shutil.copyfileobj(buffer, sys.stdout)


def print_json_lines(items: Iterable[object]) -> None:
    """Print each item at once, as a line of JSON."""
    for item in items:
        print(json.dumps(item, default=_to_jsonable), flush=True)


def print_bytes(data: bytes) -> None:
    """Write the exact bytes to a pipe, or a sanitized form of them to a terminal."""
    sys.stdout.buffer.write(strip_controls(data.decode(errors="replace")).encode() if sys.stdout.isatty() else data)


def money(cost: float | None, unpriced: int = 0) -> str:
    """Format a cost. A plus marks a sum that leaves out attempts whose cost is unknown."""
    return "" if cost is None else format_money(cost, unpriced)


def clock(at: float) -> str:
    return time.strftime("%a %H:%M:%S", time.localtime(at))


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def precise_duration(seconds: float) -> str:
    """Format a time that may be short, such as a check's, with tenths of a second if it is."""
    return f"{seconds:.1f}s" if seconds < 10 else duration(seconds)


def _print(parts: Sequence[Part], *, stderr: bool) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        console(stderr=stderr).print(styled(*parts), soft_wrap=True)
    else:
        line = strip_controls("".join(map(_text, parts))).rstrip()
        print(line.encode(stream.encoding, "replace").decode(stream.encoding), file=stream, flush=True)


def _text(part: Part) -> str:
    return part if isinstance(part, str) else part[0]


def _style(part: Part) -> str:
    return "" if isinstance(part, str) else part[1]


def _to_jsonable(value: Any) -> object:
    return vars(value) if hasattr(value, "__dataclass_fields__") else value.model_dump(mode="json")
