"""Reads what a builder says as it ends: its account of the work, and any question or proposal in its last message."""

import re
from dataclasses import dataclass

from harness.agents.adapters.protocol import Failure
from harness.agents.adapters.report import salvage_report
from harness.model.base.text import one_line, sanitize, tail
from harness.model.gate.removals import parse_removals
from harness.model.records.results import Removal

_MOST_ITEMS, _MOST_REMOVALS = 10, 200
_COMMIT = re.compile(r"(?ms)^(`{3,})commit[ \t]*\n(.*?)^\1`*[ \t]*$")
_FENCED = re.compile(r"(?ms)^```.*?^```")
_NOTHING = re.compile(r"(?i)\s*$|(none|nothing|no|n/a)\s*([.!;\n]|$)")
_ASKS, _PROPOSES = "QUESTION|BLOCKED", "PROPOSAL"
_NOT_DONE, _ALREADY_DONE, _REMOVED = "NOT DONE", "ALREADY DONE", "REMOVED TESTS?"
_LABELS = (_ASKS, _PROPOSES, _NOT_DONE, _ALREADY_DONE, _REMOVED)
_TERM = re.compile(r"[-*] [*_]*[A-Z][A-Z_]+[*_]*:")


@dataclass(frozen=True)
class Account:
    summary: str | None
    commit_message: str | None
    not_done: tuple[str, ...]
    is_done_already: bool
    removals: tuple[Removal, ...]


def read_account(last_message: str | None, report_file: bytes | None) -> Account:
    text, report = (last_message or "").replace("\r\n", "\n"), salvage_report(report_file)
    messages = [block[2] for block in _COMMIT.finditer(text)]
    summary = sanitize(tail(_COMMIT.sub("", text).strip(), 1500)) or None
    prose = _FENCED.sub("", _COMMIT.sub("", text))
    not_done = [*(report.not_done if report else ()), *_find_items(_NOT_DONE, prose)]
    not_done = [one_line(each, 1000) for each in not_done if not _NOTHING.match(each)]
    already = [(report and report.already_done) or "", *_find_items(_ALREADY_DONE, prose)]
    removals = [Removal(name=each.test, why=each.why) for each in (report.removed_tests if report else ())]
    removals += [each for item in _find_items(_REMOVED, prose) for each in parse_removals(item)]
    return Account(
        removals=tuple(each.but(why=one_line(each.why, 500)) for each in removals[:_MOST_REMOVALS]),
        summary=summary or next(map(sanitize, filter(None, already)), None),
        commit_message=(report and report.commit_message) or next(reversed(messages), None),
        not_done=tuple(dict.fromkeys(not_done))[:_MOST_ITEMS],
        is_done_already=not all(map(_NOTHING.match, already)),
    )


def extract_question(message: str | None) -> Failure | None:
    """Return as a failure all that follows the first QUESTION or BLOCKED that says something, or None."""
    prose = _FENCED.sub(lambda block: block[0].replace("\n", "\n "), message or "")  # No label starts a line of code.
    for label in re.finditer(_make_label_pattern(_ASKS), prose, re.MULTILINE):
        rest = prose[label.end() :].strip()
        is_empty = _NOTHING.match(rest) or re.match(_make_label_pattern(*_LABELS), rest)
        if not (is_empty or _is_in_glossary(prose, label.start())):
            return Failure("question", rest)
    return None


def _is_in_glossary(prose: str, start: int) -> bool:
    """Tell whether a line is one of a list of terms, such as the statuses OPEN, BLOCKED and DONE."""
    above, (own, *below) = prose[:start].split("\n")[-2:-1], prose[start:].split("\n", 2)
    others = (line for line in (*above, *below[:1]) if not re.match(_make_label_pattern(*_LABELS), line))
    return bool(_TERM.match(own)) and any(map(_TERM.match, others))


def extract_proposal(message: str | None) -> str | None:
    """Return the JSON text after PROPOSAL, or None."""
    found = re.search(rf"(?ms){_make_label_pattern(_PROPOSES)}\s*(?:```\w*\s*)?(\{{.*\}})", message or "")
    return found[1] if found else None


def _find_items(label: str, prose: str) -> list[str]:
    """Return each paragraph that starts with the label, or else each item of a list that follows it."""
    any_label = _make_label_pattern(*_LABELS)
    paragraphs = re.findall(rf"(?ms){_make_label_pattern(label)}\s*(.*?)(?=\n\s*\n|{any_label}|\Z)", prose)
    return [item.strip() for each in paragraphs for item in re.split(r"(?m)^(?:[-*]|\d+\.) ", each) if item.strip()]


def _make_label_pattern(*labels: str) -> str:
    """Return the pattern of a line that starts with one of these. A model may wrap a label in Markdown."""
    return rf"^(?:#+ |[-*] )?[*_]*(?:{'|'.join(labels)})[*_]*:[*_]*"
