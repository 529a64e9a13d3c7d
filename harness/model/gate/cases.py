"""Compares the test cases of two runs: which tests have vanished, which are new, and which fail only now.

A parametrised test has several cases, and is judged as a whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

CaseOutcome = Literal["pass", "fail", "skip", "unloaded"]
"""`skip` includes an expected failure. `unloaded` is a file or package whose tests could not be started."""


class Case(NamedTuple):
    id: str
    test: str
    """The id without any parameters, as the runner selects it."""
    name: str
    """The test's own name, without its file, class or parameters."""
    file: str | None
    outcome: CaseOutcome


class Cases:
    """The cases of one run."""

    def __init__(self, cases: Iterable[Case]) -> None:
        self.all = list(cases)

    @cached_property
    def by_test(self) -> dict[str, list[Case]]:
        found = defaultdict(list)
        for case in self.all:
            found[case.test].append(case)
        return dict(found)

    @cached_property
    def ran(self) -> dict[str, Case]:
        """A case of each test that passed or failed."""
        return {case.test: case for case in self.all if case.outcome in ("pass", "fail")}

    @cached_property
    def failing(self) -> dict[str, Case]:
        """Each case that failed or could not be loaded, by its id."""
        return {case.id: case for case in self.all if case.outcome in ("fail", "unloaded")}

    @property
    def unloaded(self) -> list[Case]:
        return [case for case in self.failing.values() if case.outcome == "unloaded"]

    def has_failed(self, test: str) -> bool:
        return any(case.outcome == "fail" for case in self.by_test.get(test, ()))


@dataclass(frozen=True)
class Comparison:
    vanished: dict[Case, str]
    """A case of each test that ran before and does not now, with what has become of it."""
    new: list[Case]
    """A case of each test that runs now and did not before. A moved test is neither vanished nor new."""
    extended: list[Case]
    """A case of each older test that has gained cases."""


def compare(before: Cases, after: Cases) -> Comparison:
    gone = [case for test, case in before.ran.items() if test not in after.ran]
    arrived = [case for test, case in after.ran.items() if test not in before.ran]
    missing = [case for case in gone if case.test not in after.by_test]
    moves = Counter(case.name for case in missing) & Counter(case.name for case in arrived)
    vanished = dict.fromkeys(_without(missing, moves), "is missing")
    vanished |= {case: "is skipped, or expected to fail" for case in gone if case.test in after.by_test}
    outcomes = {case.id: case.outcome for case in before.all}
    extended = {}
    for case in (each for each in after.all if each.test in before.ran and each.test in after.ran):
        if case.outcome == "skip" and outcomes.get(case.id) in ("pass", "fail"):
            vanished[before.ran[case.test]] = "has a case that is now skipped, or expected to fail"
        elif case.outcome != "skip" and case.id not in outcomes:
            extended[case.test] = case
    return Comparison(vanished, _without(arrived, moves), list(extended.values()))


def _without(cases: Iterable[Case], names: Mapping[str, int]) -> list[Case]:
    left, kept = Counter(names), []
    for case in cases:
        left[case.name] -= 1
        kept += [case] if left[case.name] < 0 else []
    return kept


def is_named(case: Case, name: str) -> bool:
    """Tell whether a declared name means this test: it is its id or the end of that, or its file, class or suite."""
    is_part = (case.test.startswith(name + mark) or case.test.endswith(mark + name) for mark in ("::", " > ", "#", "."))
    return name in (case.id, case.test, case.name, case.file) or any(is_part)
