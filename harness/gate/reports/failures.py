"""Finds a failed case's message, and the place where it failed, in what its runner printed."""

import re

from harness.gate.reports.entries import Entry
from harness.gate.reports.files import TreeFiles
from harness.model.base.text import one_line, truncate
from harness.model.gate.cases import Case
from harness.model.records.results import Problem

_PLACE = re.compile(r"(?<![\w./@+-])([\w./@+-]{1,500}\.\w{1,10})(?::|\", line )(\d{1,7})")
_MOST_SEARCHED = 20_000
_BETTER_MESSAGES = (
    (
        re.compile(r"thread '.*' .*panicked at "),
        re.compile(r"(?s)panicked at [^\n]*\n(.*?)(?:\nnote: |\nstack back|$)"),
    ),
    (re.compile(r"collection failure$"), re.compile(r"(?m)^E +(\w*(?:Error|Exception)\b.*)")),
)
"""A message of nextest's or pytest's that gives no cause, and where in the output the cause is."""


def describe_failure(case: Case, entry: Entry, files: TreeFiles) -> Problem:
    message, output = files.strip_root(entry.message), files.strip_root(entry.output).strip()
    path, line = _find_place(case, entry, f"{message[:3000]}\n{output[:_MOST_SEARCHED]}", files)
    for vague, cause in _BETTER_MESSAGES:
        if vague.match(message[:3000]) and (found := cause.search(output[:_MOST_SEARCHED])):
            message = found[1]
    output = truncate(output, 3000)
    text = f"{case.id} {'cannot be loaded' if case.outcome == 'unloaded' else 'fails'}"
    if said := one_line(message or output, 500):
        text = f"{text}: {said}"
    return Problem(test=case.test, text=text, output=output or None, path=path, line=line)


def _find_place(case: Case, entry: Entry, text: str, files: TreeFiles) -> tuple[str | None, int | None]:
    """Return the first place that the text names in the test's own file, or else in any file of the tree."""

    def find_file(path: str) -> str | None:
        # Go and the JVM give a file's name without its folder.
        if case.file and case.file.rpartition("/")[2] == path:
            return case.file
        return (entry.is_go and files.find_in_go_package(entry.classname, path)) or files.find(path)

    places = [(file, int(line)) for path, line in _PLACE.findall(text) if (file := find_file(path))]
    return min(places, key=lambda place: place[0] != case.file, default=(case.file, None))
