"""Reads what a builder says of its finished work, from its report or else from its last message."""

import re
from dataclasses import dataclass

from harness.agents.adapters.report import salvage_report
from harness.model.base.text import one_line, sanitize, tail
from harness.model.gate.removals import parse_removals
from harness.model.records.results import Removal

_MOST_ITEMS, _MOST_REMOVALS = 10, 200
_COMMIT = re.compile(r"(?ms)^(`{3,})commit[ \t]*\n(.*?)^\1`*[ \t]*$")
_FENCED = re.compile(r"(?ms)^```.*?^```")
_NOTHING = re.compile(r"(?i)(none|nothing|no|n/a)\s*([.!;]|$)")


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
    not_done = [*(report.not_done if report else ()), *_find_items("NOT DONE", prose)]
    not_done = [one_line(each, 1000) for each in not_done if each.strip() and not _NOTHING.match(each)]
    already = [(report and report.already_done) or "", *_find_items("ALREADY DONE", prose)]
    removals = [Removal(name=each.test, why=each.why) for each in (report.removed_tests if report else ())]
    removals += [each for item in _find_items("REMOVED TESTS?", prose) for each in parse_removals(item)]
    return Account(
        removals=tuple(each.but(why=one_line(each.why, 500)) for each in removals[:_MOST_REMOVALS]),
        summary=summary or next(map(sanitize, filter(None, already)), None),
        commit_message=(report and report.commit_message) or next(reversed(messages), None),
        not_done=tuple(dict.fromkeys(not_done))[:_MOST_ITEMS],
        is_done_already=any(each.strip() and not _NOTHING.match(each) for each in already),
    )


def _find_items(label: str, prose: str) -> list[str]:
    """Return each paragraph that starts with the label, or else each item of a list that follows it.

    A model may wrap the label in Markdown.
    """
    start = rf"^(?:#+ |[-*] )?[*_]*{label}[*_]*:[*_]*"
    paragraphs = re.findall(rf"(?ms){start}\s*(.*?)(?=\n\s*\n|{start}|\Z)", prose)
    return [item.strip() for each in paragraphs for item in re.split(r"(?m)^(?:[-*]|\d+\.) ", each) if item.strip()]
