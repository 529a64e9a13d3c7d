"""Renders a value or an error as a page or as JSON."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from harness.cli.web.filters import FILTERS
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
        return render_json(error.as_json(), status)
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
    templates.filters.update(FILTERS)
    return templates
