"""Reads the report that a builder writes to `$HARNESS_REPORT`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from harness.agents.adapters.protocol import Failure
from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.text import one_line
from harness.model.records.reports import BuildReport, Reported, Usage

LONGEST_REPORT = 4 * 2**20
_NAME = "report.json"
_NOTES = ("handoff", "facts", "lessons", "messages")
"""Each of these is judged by itself, when it is kept."""
_NEED = (
    r"blocked|stuck|(needs?|requires?|awaiting|waiting (for|on)) (\w+ )?"
    r"(input|help|answer|decision|approval|confirmation|clarification|permission|info|information|human|owner|user)"
    r"|(input|help|answer|decision|approval|confirmation|clarification) (needed|required|request(ed)?)"
)
_ASKING_KEY = re.compile(rf"\b(questions?|blockers?|blocking|obstacles?|asks?|clarifications?|escalat\w+|{_NEED})\b")
_ASKING_STATUS = re.compile(rf"(question|blocker)$|(i am |i m )?({_NEED})\b")
_QUESTION = re.compile(r"\w \S*[\w`'\")]\?\s*$|\uff1f|\b(May|Can|Should|Shall|Do) (I|we|you)\b[^?\n]{0,300}\?")
_NOTHING = ("", "none", "no", "nothing", "false", "null", "n a")


def parse_report(data: bytes) -> dict[str, Any]:
    """Parse a report, or raise `BadInput` with the parser's message."""
    if len(data) >= LONGEST_REPORT:
        raise BadInput("report.too-large", f"{_NAME}: it is over the limit of {LONGEST_REPORT >> 20} MiB.")
    if not isinstance(written := documents.parse(data, _NAME, "report"), dict):
        raise BadInput("report.invalid", f"{_NAME}: it must be one JSON object.")
    return written


def salvage_report(data: bytes | None) -> BuildReport | None:
    """Read whichever fields are valid, so that one bad field does not lose a question or a cost.

    Return None if there is no report, or it cannot be parsed.
    """
    with suppress(BadInput):
        if data is not None:
            usage = (written := parse_report(data)).get("usage")
            sound = _valid_fields(Usage, usage) if isinstance(usage, dict) else {}
            return BuildReport.model_validate(_valid_fields(BuildReport, written | {"usage": sound}))
    return None


def find_question(report: BuildReport | None) -> Failure | None:
    """Return the report's question or blocker as a failure, or None."""
    given = filter(None, (report.question, report.blocker)) if report else ()
    asked = " ".join(each.strip() for each in given if _normalize_words(each) not in _NOTHING)
    return Failure("question", asked) if asked else None


def find_report_fault(data: bytes) -> Failure | None:
    """Return why a report cannot be read in full, or None if it can. What is unread may be a question."""
    try:
        written = {key: value for key, value in parse_report(data).items() if value}
        documents.validate(BuildReport, {key: written[key] for key in written if key not in _NOTES}, _NAME, "report")
    except BadInput as error:
        return Failure("report", error.message)
    unread = {key: value for key, value in written.items() if key not in BuildReport.model_fields}
    if "handoff" in written and not _valid_fields(BuildReport, {"handoff": written["handoff"]}):
        unread["handoff"] = written["handoff"]
    if found := next(_find_asking(unread), None):
        where, said = found[0], one_line(str(found[1]), 300)
        advice = 'ask in "question" or "blocker", at the top.'
        return Failure("report", f'{_NAME}: "{where}" is not read ({said}): {advice}')
    return None


def _find_asking(value: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
    """Yield the place and value of whatever looks like a question or a blocker, by its key or by its words."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _find_asking(inner, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _find_asking(item, path)
    elif _is_asking(_normalize_words(" ".join(path)), value):
        yield ".".join(path), value


def _is_asking(keys: str, value: object) -> bool:
    if not isinstance(value, str):  # A number is a count, as in `"blocked_requests": 3`, unless it stands for true.
        return bool(_ASKING_KEY.search(keys) if value is True else value and _ASKING_KEY.fullmatch(keys))
    words = _normalize_words(value)
    if words in _NOTHING:
        return False
    return bool(_ASKING_KEY.search(keys) or _ASKING_STATUS.match(words) or _QUESTION.search(value))


def _normalize_words(text: str) -> str:
    """Spell `needsInput`, `NEEDS_INPUT` and `needs-input` alike."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", text).strip().lower()


def _valid_fields(model: type[Reported], written: dict[str, object]) -> dict[str, object]:
    try:
        model.model_validate(written)
    except ValidationError as error:
        bad = {each["loc"][0] for each in error.errors()}
        return {key: value for key, value in written.items() if key not in bad}
    return written
