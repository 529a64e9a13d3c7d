"""Records references, each with why it fits and what can be measured of it: pages, pictures and Mobbin's screens."""

import base64
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import anyio

from harness.gate.browser import launching
from harness.gate.browser.orders import Look, Orders
from harness.model.base.errors import BadInput, Broken, Refused, did_you_mean
from harness.model.base.ids import digest, digest_bytes
from harness.model.base.pictures import detect_image_suffix
from harness.model.base.text import one_line, sanitize, shell
from harness.model.config.policy import Settings
from harness.model.design.studies import Reference
from harness.model.records.events import ReferenceDropped, ReferenceRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.process import launch
from harness.system.process.environment import select_inherited, strip_forge_tokens
from harness.system.process.files import write_atomically
from harness.system.process.job import make_argv
from harness.tasks.writes import write
from harness.tools.design.pinning import get_design, require_name

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_MAX_PICTURE_BYTES = 20 * 2**20
_BROWSER_TIMEOUT = 90
_MOBBIN_TIMEOUT = 180
"""Seconds. The first call may wait for the owner to sign in."""


def study(project: Project, design: str, source: str, why: str) -> list[Reference]:
    """Measure a page or a picture, and record it as a reference.

    `source` is an address, or a picture's path. Studying it again replaces what was recorded.
    """
    _validate_request(design, why)
    with Context.temporary(project, project.base(), "study") as context:
        if not re.match(r"(?i)https?://", source):
            found = _study_picture(context, _read_picture(Path(source)), Path(source).name, why)
            return _record_references(project, design, [found])
        look, source = _measure_in_browser(context, source), re.sub(r"(?<=//)[^/]*@", "", source)
        screenshot = project.ledger.artifacts.put_exactly(Path(look.file).read_bytes())
        fields = {"source": source, "why": why, "screenshot": screenshot, "measured": look.measured}
        return _record_references(
            project, design, [Reference.model_validate({"id": _make_id(source), "kind": "page", **fields})]
        )


def study_mobbin(project: Project, design: str, query: str, why: str, platform: str, limit: int) -> list[Reference]:
    """Search Mobbin for screens, and record each as a reference."""
    _validate_request(design, why)
    with Context.temporary(project, project.base(), "study") as context:
        launching.find_chromium(context.policy)
        screens = _search_mobbin(context.policy, query, platform, limit)
        found = [_study_picture(context, screen.picture, screen.source, why).but(kind="mobbin") for screen in screens]
    return _record_references(project, design, found)


def drop_reference(project: Project, design: str, reference: str) -> None:
    require_owner("drop a reference")
    with write(project) as tx:
        if reference not in (known := [each.id for each in get_design(tx, design).references]):
            hint = did_you_mean(reference, known, "`harness design` lists them")
            raise BadInput("design.unknown-reference", f'{design} has no reference "{reference}".', hint)
        tx.append(ReferenceDropped(design=design, reference=reference))


def _validate_request(design: str, why: str) -> None:
    require_owner("study a reference")
    require_name(design)
    if not why.strip():
        raise BadInput("design.no-reason", "a reference is recorded with why it fits.", "say so with --why")


def _read_picture(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MAX_PICTURE_BYTES + 1)
    except OSError as error:
        hint = "give a picture's path, or an address that starts with https://"
        raise BadInput("design.bad-source", f"{path}: {error.strerror}.", hint) from None


def _study_picture(context: Context, data: bytes, source: str, why: str) -> Reference:
    if not (suffix := detect_image_suffix(data)) or len(data) > _MAX_PICTURE_BYTES:
        raise BadInput("design.bad-source", f"{source} is not a PNG, JPEG or WebP of up to 20 MiB.", "convert it")
    write_atomically(file := context.folder / f"picture{suffix}", data)
    return Reference(
        id=_make_id(digest_bytes(data)),
        kind="screenshot",
        source=one_line(sanitize(source), 300),
        why=why,
        measured=_measure_in_browser(context, str(file), source).measured,
        screenshot=context.project.ledger.artifacts.put_exactly(data),
    )


def _measure_in_browser(context: Context, subject: str, name: str | None = None) -> Look:
    folder, env = context.next_job(), select_inherited((), ()) | {"TMPDIR": str(context.new_scratch())}
    orders = Orders(chromium=launching.find_chromium(context.policy), out=str(folder.report.parent), study=subject)
    launch.start(launching.make_driver_job(orders, env, _BROWSER_TIMEOUT), folder, orders.model_dump_json().encode())
    exit, name = launch.wait(folder, context.control.stop), name or urlsplit(subject).netloc.rpartition("@")[2]
    if not (report := launching.read_report(orders)):
        raise Broken("browser.failed", f"while studying {name}, the browser {exit}.", "study a screenshot instead")
    if not report.studied:
        why = (report.error or "").replace(subject, name).rstrip(".")
        raise Refused("design.unreadable", f"{name} could not be studied: {why}.", "study a screenshot instead")
    return report.studied


def _make_id(of: str) -> str:
    return f"r-{digest(of)[:6]}"


def _record_references(project: Project, design: str, references: list[Reference]) -> list[Reference]:
    with write(project) as tx:
        for reference in references:
            tx.append(ReferenceRecorded(design=design, reference=reference))
    return references


@dataclass(frozen=True)
class _Screen:
    source: str
    picture: bytes


def _search_mobbin(settings: Settings, query: str, platform: str, limit: int) -> list[_Screen]:
    if not settings.mobbin:
        hint = "name its command as `mobbin` in settings.toml, or study an address or a screenshot"
        raise BadInput("design.no-mobbin", "no Mobbin MCP server is set up.", hint)
    try:
        result = anyio.run(
            _call_mobbin, make_argv(settings.mobbin), {"query": query, "platform": platform, "limit": limit}
        )
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        message = f"`{shell(settings.mobbin)}` gave no answer: {one_line(str(error) or type(error).__name__)}."
        raise Refused("design.mobbin-failed", message, "try that command by itself") from None
    texts = [block.text for block in result.content if block.type == "text"]
    pictures = [base64.b64decode(block.data) for block in result.content if block.type == "image"]
    if result.is_error or not pictures:
        message = f'Mobbin gave no screen for "{query}": {one_line(" ".join(texts)) or "it found none"}.'
        raise Refused("design.mobbin-failed", message, "check its login, or try other words")
    return [_Screen(_describe_source(texts, place, query), data) for place, data in enumerate(pictures[:limit])]


async def _call_mobbin(argv: list[str], arguments: dict[str, object]) -> "CallToolResult":
    from mcp import Client, StdioServerParameters  # It is slow to import.

    server = StdioServerParameters(command=argv[0], args=argv[1:], env=strip_forge_tokens())
    with anyio.fail_after(_MOBBIN_TIMEOUT):
        async with Client(server) as client:
            return await client.call_tool("search_screens", arguments)


def _describe_source(texts: list[str], place: int, query: str) -> str:
    """Return where a screen comes from. One text block lists the screens, in the order of their pictures."""
    for text in texts:
        with suppress(ValueError, LookupError, TypeError):
            screen = json.loads(text)["screens"][place]
            return f"{screen['app_name']}, {screen['mobbin_url']}"
    return f'Mobbin, screen {place + 1} for "{query}"'
