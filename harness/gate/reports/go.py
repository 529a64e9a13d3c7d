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


class _Line(Reported):
    action: str = Field(alias="Action")
    package: str = Field("", alias="Package")
    test: str = Field("", alias="Test")
    output: str = Field("", alias="Output")
    elapsed: float = Field(0, alias="Elapsed")


def is_go_report(data: bytes) -> bool:
    return bool(re.match(rb"\s*(\{|FAIL\s|go: |# )", data))


def parse_go(data: bytes) -> tuple[list[Entry], str]:
    """Return the cases, and the output as `go test -v` would have printed it."""
    lines = [line for text in data.splitlines() if (line := _parse_line(text))]
    printed, ends = defaultdict[tuple[str, str], list[str]](list), {}
    for line in (each for each in lines if each.package):
        printed[line.package, line.test].append(line.output)
        if line.action in _ENDS and not (line.action == "pass" and (line.package, line.test) in ends):
            ends[line.package, line.test] = line
    if unfinished := [package for package, _ in printed if (package, "") not in ends]:
        raise Unreadable(f"is cut off in {unfinished[0]}")
    if not ends:
        raise Unreadable("is not the output of `go test -json`")
    entries = []
    for (package, test), parts in printed.items():
        end = ends.get((package, test))  # A test that a panic or a timeout cut short has none.
        outcome = _ENDS[end.action] if end else "fail"
        said = [part for part in parts if part.strip() and not re.match(r"\s*(===|---) ", part)]
        message, output = (said[0].strip() if said else "", "".join(parts)) if outcome == "fail" else ("", "")
        entries.append(Entry(test, outcome, package, (), None, end.elapsed if end else 0, message, output, True))
    explained = {each.classname for each in entries if each.name and each.outcome == "fail"}
    broken = [each for each in entries if not each.name and each.outcome == "fail" and each.classname not in explained]
    cases = [*(each for each in entries if each.name), *(each._replace(outcome="unloaded") for each in broken)]
    return cases, "".join(line.output for line in lines)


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
