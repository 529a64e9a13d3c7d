"""Records references, each with why it fits and what can be measured of it."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from harness.gate.browser import launching
from harness.gate.browser.orders import Look, Orders
from harness.model.base.errors import BadInput, Broken, Refused, did_you_mean
from harness.model.base.ids import digest, digest_bytes
from harness.model.base.pictures import detect_image_suffix
from harness.model.base.text import one_line, sanitize
from harness.model.design.studies import Reference
from harness.model.records.events import ReferenceDropped, ReferenceRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.process import launch
from harness.system.process.environment import select_inherited
from harness.system.process.files import write_atomically
from harness.tasks.writes import write
from harness.tools.design import mobbin
from harness.tools.design.pinning import get_design, require_name

_LARGEST_PICTURE = 20 * 2**20
_PATIENCE = 90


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
        screens = mobbin.search(context.policy, query, platform, limit)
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
            return file.read(_LARGEST_PICTURE + 1)
    except OSError as error:
        hint = "give a picture's path, or an address that starts with https://"
        raise BadInput("design.bad-source", f"{path}: {error.strerror}.", hint) from None


def _study_picture(context: Context, data: bytes, source: str, why: str) -> Reference:
    if not (suffix := detect_image_suffix(data)) or len(data) > _LARGEST_PICTURE:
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
    launch.start(launching.make_driver_job(orders, env, _PATIENCE), folder, orders.model_dump_json().encode())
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
