"""Defines what each format's parser gives, and the report that is made of that."""

from dataclasses import dataclass
from typing import NamedTuple

from harness.model.gate.cases import CaseOutcome, Cases
from harness.model.records.results import Details


class Unreadable(Exception):
    """A report is missing, cut off, over a limit or not a report. The message says which."""


class Entry(NamedTuple):
    """One case, in the runner's own words."""

    name: str
    outcome: CaseOutcome
    classname: str = ""
    suites: tuple[str, ...] = ()
    """Those that it is in, outermost first."""
    file: str | None = None
    seconds: float = 0
    message: str = ""
    output: str = ""
    is_go: bool = False


@dataclass(frozen=True)
class Report:
    cases: Cases
    details: Details
    printed: str
    """The runner's output, where the report has taken that away from the log."""
