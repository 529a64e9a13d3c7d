"""Formats text, and makes untrusted text safe in terminals, commit messages and prompts."""

import re
import shlex
import unicodedata
from collections.abc import Iterable, Sequence

from harness.model.base.ids import digest

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def strip_controls(text: str) -> str:
    """Remove or replace anything that a terminal would obey, or that reorders what a reader sees."""
    return _CONTROLS.sub("\ufffd", _ESCAPES.sub("", text).replace("\r\n", "\n"))


def sanitize(text: str) -> str:
    """Make text safe to store and later show to a model or a person."""
    from harness.model.base.defang import defang  # Most commands need none of its patterns.

    return defang(strip_controls(text))


def one_line(text: str, limit: int = 200) -> str:
    """Return the text on one line, without control characters, and cut to the limit."""
    return truncate(" ".join(strip_controls(text).split()), limit)


def truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def tail(text: str, limit: int = 6000) -> str:
    """Return the end of some output, with a note if that is not all of it."""
    text = strip_controls(text).strip()
    if len(text) <= limit:
        return text
    end = text[-limit - 1 :].partition("\n")[2]  # From the start of a line, unless that loses most of it.
    end = end if len(end) > limit // 2 else text[-limit:]
    return f"[the first {len(text) - len(end)} characters are left out]\n{end}"


def listing(names: Iterable[str], limit: int = 8) -> str:
    """Join names with commas, and only count those past the limit."""
    items = list(names)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 task" or "2 tasks"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def money(cost: float, unpriced: int = 0) -> str:
    """Format dollars, so that a small sum does not read as nothing. A plus marks one that leaves out unknown costs."""
    shown = f"${max(cost, 0.0001):.4f}".rstrip("0") if 0 < cost < 0.01 else f"${cost:,.2f}"
    return shown + ("+" if unpriced else "")


def confinement(sandbox: str | None, network: bool, memory: int | None, cpus: int | None) -> str:
    """Describe a process's sandbox and limits in a few words."""
    parts = [sandbox or "no sandbox", *([] if network else ["no network"])]
    parts += [f"{memory / 2**20:,.0f} MiB"] if memory else []
    return ", ".join([*parts, *([count(cpus, "CPU")] if cpus else [])])


def shell(command: str | Sequence[str]) -> str:
    """Return a command as a line for the shell."""
    return command if isinstance(command, str) else shlex.join(command)


def format_place(path: str | None, line: int | None) -> str:
    """Return a file with its line, as far as they are known."""
    return f"{path}:{line}" if path and line else path or ""


def slug(title: str) -> str:
    """Return an id for a title. A title with nothing in the Latin alphabet is named by its hash."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", title) if not unicodedata.combining(c))
    joined = "-".join(re.findall(r"[a-z0-9]+", letters.lower()))
    if len(joined) > 40:
        joined = joined[:41].rpartition("-")[0] or joined[:40]
    return joined or f"task-{digest(title)[:6]}"


def quoted(text: str) -> str:
    """Return the text as a Markdown block quote, in which no line can pose as a heading or an instruction."""
    return "\n".join(f"> {line}".rstrip() for line in sanitize(text).splitlines())


def fenced(text: str, language: str = "") -> str:
    """Return the text as a Markdown code block that its content cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def code_span(line: str) -> str:
    """Return one line as a Markdown code span that its content cannot close."""
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line}`"
