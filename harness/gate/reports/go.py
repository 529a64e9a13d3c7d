"""Parses the output of `go test -json`."""

import re
from collections import defaultdict

from pydantic import Field, ValidationError

from harness.gate.reports.entries import Entry, Unreadable
from harness.model.gate.cases import CaseOutcome
from harness.model.records.reports import Reported

_UNBUILT = re.compile(rb"FAIL\s+(\S+) \[(?:build|setup) failed\]")
"""Before Go 1.24, this line is not JSON."""
_ENDS: dict[str, CaseOutcome] = {"pass": "pass", "fail": "fail", "skip": "skip"}
_Key = tuple[str, str]
"""A package, and a test or nothing."""


class _Line(Reported):
    action: str = Field(alias="Action")
    package: str = Field("", alias="Package")
    test: str = Field("", alias="Test")
    output: str = Field("", alias="Output")
    elapsed: float = Field(0, alias="Elapsed")
    build: str = Field("", alias="ImportPath")
    """What was being compiled, on a line of the compiler's."""
    failed_build: str = Field("", alias="FailedBuild")


def is_go_report(data: bytes) -> bool:
    return bool(re.match(rb"\s*(\{|FAIL\s|go: |# )", data))


def parse_go(data: bytes) -> tuple[list[Entry], str]:
    """Return the cases, and the output much as plain `go test` prints it: that of failed tests, and of packages."""
    printed, compiled = defaultdict[_Key, list[str]](list), defaultdict[str, str](str)
    ends: dict[_Key, _Line] = {}
    for line in filter(None, map(_parse_line, data.splitlines())):
        if line.build:
            compiled[line.build] += line.output
        elif line.package:
            printed[key := (line.package, line.test)].append(line.output)
            if line.action in _ENDS and not (key in ends and ends[key].action == "fail"):  # As with -count=2.
                ends[key] = line
    if unfinished := [package for package, _ in printed if (package, "") not in ends]:
        raise Unreadable(f"is cut off in {unfinished[0]}")
    if not ends:
        raise Unreadable("is not the output of `go test -json`")
    tests = [_make_entry(key, ends.get(key), parts) for key, parts in printed.items() if key[1]]
    failed = [each for each in tests if each.outcome == "fail"]
    explained, log = {each.classname for each in failed}, [*compiled.values(), *(each.output for each in failed)]
    for key, end in ((key, end) for key, end in ends.items() if not key[1]):
        log += printed[key]
        if end.action == "fail" and end.package not in explained:
            parts = [*compiled.get(end.failed_build, "").splitlines(keepends=True), *printed[key]]
            tests.append(_make_entry(key, end, parts)._replace(outcome="unloaded"))
    return tests, "".join(log)


def _make_entry(key: _Key, end: _Line | None, printed: list[str]) -> Entry:
    """Make a test's entry. One that a panic or a timeout cut short has no end, and has failed."""
    (package, test), outcome = key, _ENDS[end.action] if end else "fail"
    entry = Entry(test, outcome, package, seconds=end.elapsed if end else 0, is_go=True)
    if outcome != "fail":
        return entry
    printed = [part for part in printed if not part.startswith("=== ")]
    said = (part.strip() for part in printed if part.strip() and not re.match(r"\s*(---|#) ", part))
    return entry._replace(message=next(said, ""), output="".join(printed))


def _parse_line(text: bytes) -> _Line | None:
    if unbuilt := _UNBUILT.match(text):
        output = text.decode(errors="replace") + "\n"
        return _Line.model_validate(
            {"Action": "fail", "Package": unbuilt[1].decode(errors="replace"), "Output": output}
        )
    try:
        return _Line.model_validate_json(text) if text.startswith(b"{") else None
    except ValidationError:
        raise Unreadable("is cut off, or is not the output of `go test -json`") from None
