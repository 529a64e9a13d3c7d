"""Reads the report that a builder writes to `$HARNESS_REPORT`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from harness.agents.protocol import Failure
from harness.core import documents
from harness.core.errors import BadInput
from harness.core.reports import BuildReport, Reported, Usage

LONGEST_REPORT = 4 * 2**20
_NAME = "report.json"
_ASKING = ("question", "blocker")
_NOTES = ("handoff", "facts", "lessons", "messages")
"""Each of these is judged by itself, when it is kept."""
_MISSPELT = {*_ASKING, "questions", "blockers", "blocked"}


def parse_report(data: bytes) -> dict[str, Any]:
    """Parse a report, or raise `BadInput` with the parser's message."""
    if len(data) >= LONGEST_REPORT:
        raise BadInput("report.too-large", f"{_NAME}: it is over the limit of {LONGEST_REPORT >> 20} MiB.")
    if not isinstance(written := documents.parse(data, _NAME, "report"), dict):
        raise BadInput("report.invalid", f"{_NAME}: it must be one JSON object.")
    return written


def salvage_report(data: bytes | None) -> BuildReport | None:
    """Read whichever fields are valid. One bad field must not take a question, or a cost, down with it."""
    with suppress(BadInput):
        if data is not None:
            usage = (written := parse_report(data)).get("usage")
            sound = _valid_fields(Usage, usage) if isinstance(usage, dict) else {}
            return BuildReport.model_validate(_valid_fields(BuildReport, written | {"usage": sound}))
    return None


def find_question(report: BuildReport | None) -> Failure | None:
    asked = (
        " ".join(filter(None, ((each or "").strip() for each in (report.question, report.blocker)))) if report else ""
    )
    return Failure("question", asked) if asked else None


def find_fault(data: bytes) -> Failure | None:
    """Say why a report cannot be read in full, if it cannot. What is unread may be a question."""
    try:
        written = {key: value for key, value in parse_report(data).items() if value and key not in _NOTES}
        documents.validate(BuildReport, written, _NAME, "report")
    except BadInput as error:
        return Failure("report", error.message)
    unknown = {key: value for key, value in written.items() if key not in BuildReport.model_fields}
    if misplaced := next(_keys_that_ask(unknown), None):
        return Failure("report", f'{_NAME}: "{misplaced}" is not read: ask in "question" or "blocker", at the top.')
    return None


def _keys_that_ask(value: object) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else ():
        if key.strip().lower() in _MISSPELT and inner:
            yield key
        yield from (f"{key}.{each}" for each in _keys_that_ask(inner))
    for item in value if isinstance(value, list) else ():
        yield from _keys_that_ask(item)


def _valid_fields(model: type[Reported], written: dict[str, object]) -> dict[str, object]:
    try:
        model.model_validate(written)
    except ValidationError as error:
        bad = {each["loc"][0] for each in error.errors()}
        return {key: value for key, value in written.items() if key not in bad}
    return written
