"""Renders a value or an error as a page or as JSON, and defines the templates' filters."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from harness.cli.web.charts import draw_chart
from harness.model.base import text
from harness.model.base.errors import BadInput, HarnessError, Refused
from harness.model.base.text import strip_controls

API = "/api/v1"
_STATUSES = {
    "web.token": 401,
    "web.host": 403,
    "web.origin": 403,
    "web.method": 405,
    "web.too-large": 413,
    "ledger.unreachable": 503,
}
_NOT_FOUND = ("unknown", "unknown-artifact", "unknown-revision")


class Denied(HarnessError):
    """The request does not show that it comes from the owner."""


@dataclass(frozen=True)
class Layout:
    """What every page's header and navigation show, to someone who is allowed to see them."""

    name: str
    target: str | None
    seq: int
    waiting: int
    is_shared: bool
    is_running: bool


def render_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, by_alias=True), status, media_type="application/json")


def render_page(
    request: Request, template: str, layout: Layout | None, status: int = 200, **values: object
) -> Response:
    query = {name: value for name, value in request.query_params.items() if name != "token"}
    page = _load_templates().get_template(f"{template}.html")
    common = {"layout": layout, "path": request.scope["path"], "query": query, "signed": request.scope.get("signed")}
    return HTMLResponse(page.render(values | common), status)


def refuse_request(request: Request, error: HarnessError) -> Response:
    """Turn a request away. A page that was asked for with no token gets a script, which asks again with the token."""
    is_page = request.method == "GET" and not request.scope["path"].startswith(("/api/", "/artifacts/"))
    if error.code == "web.token" and is_page and "authorization" not in request.headers:
        return render_page(request, "unlock", None, 401)
    return render_error(request, error)


def render_error(request: Request, error: HarnessError, layout: Layout | None = None) -> Response:
    """Return an error with its HTTP status, as JSON for the API and otherwise as a page."""
    status = 400 if isinstance(error, BadInput) else 409 if isinstance(error, Refused) else 500
    is_not_found = error.code.rpartition(".")[2] in _NOT_FOUND or error.code in ("receipt.missing", "ledger.forgotten")
    status = _STATUSES.get(error.code, 404 if is_not_found else status)
    if request.scope["path"].startswith("/api/"):
        return render_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}}, status)
    return render_page(request, "error", layout, status, error=error, code=status)


def _as_text(value: object) -> object:
    """Neutralize control and reordering characters in a template's value, before it is escaped. None becomes empty."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return strip_controls(value)
    return "" if value is None else value


@cache
def _load_templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(_FILTERS)
    return templates


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"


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


_FILTERS: dict[str, Callable[..., object]] = {
    "ago": ago,
    "amend_query": amend_query,
    "draw_chart": draw_chart,
    "counted": lambda number, noun: f"{number:,} {noun}{'' if number == 1 else 's'}",
    "diff_lines": diff_lines,
    "duration": duration,
    "elapsed": lambda operation: duration((operation.ended_at or time.time()) - operation.started_at),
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
