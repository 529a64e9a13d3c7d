"""Renders a value or an error as a page or as JSON."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from harness.cli.web import formats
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
_ABSENT = ("unknown", "unknown-artifact", "unknown-revision")


class Denied(HarnessError):
    """Whoever asks has not shown that they are the owner."""


@dataclass(frozen=True)
class Frame:
    """What is shown around every page, to someone who is allowed to see it."""

    name: str
    target: str | None
    seq: int
    waiting: int
    is_shared: bool


def as_json(value: object, status: int = 200) -> Response:
    return Response(to_json(value, by_alias=True), status, media_type="application/json")


def as_page(request: Request, template: str, frame: Frame | None, status: int = 200, **values: object) -> Response:
    query = {name: value for name, value in request.query_params.items() if name != "token"}
    page = _load_templates().get_template(f"{template}.html")
    around = {"frame": frame, "path": request.scope["path"], "query": query, "signed": request.scope.get("signed")}
    return HTMLResponse(page.render(values | around), status)


def refuse_request(request: Request, error: HarnessError) -> Response:
    """Turn a request away. A page that was asked for with no token gets a script, which asks again with the token."""
    is_page = request.method == "GET" and not request.scope["path"].startswith(("/api/", "/artifacts/"))
    if error.code == "web.token" and is_page and "authorization" not in request.headers:
        return as_page(request, "unlock", None, 401)
    return error_response(request, error)


def error_response(request: Request, error: HarnessError, frame: Frame | None = None) -> Response:
    """Return an error with its HTTP status, as JSON for the API and otherwise as a page."""
    status = 400 if isinstance(error, BadInput) else 409 if isinstance(error, Refused) else 500
    is_absent = error.code.rpartition(".")[2] in _ABSENT or error.code in ("receipt.missing", "ledger.forgotten")
    status = _STATUSES.get(error.code, 404 if is_absent else status)
    if request.scope["path"].startswith("/api/"):
        return as_json({"error": {"code": error.code, "message": error.message, "hint": error.hint}}, status)
    return as_page(request, "error", frame, status, error=error, code=status)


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
    templates.filters.update(formats.FILTERS)
    return templates
