"""Compares the test cases of two runs: which tests have vanished, which are new, and which fail only now.

A parametrised test has several cases, and is judged as a whole.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal, NamedTuple

CaseOutcome = Literal["pass", "fail", "skip", "unloaded"]
"""`skip` includes an expected failure. `unloaded` is a file or package whose tests could not be started."""

_MOST_ROWS, _LEAST_LIKENESS = 200, 0.6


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
    lost: list[str]
    """The ids of the cases that are gone from tests which now have fewer."""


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
    shrunk = [test for test in after.ran if len(before.by_test.get(test, ())) > len(after.by_test[test])]
    kept = {case.id for test in shrunk for case in after.by_test[test]}
    lost = [case.id for test in shrunk for case in before.by_test[test] if case.id not in kept]
    return Comparison(vanished, _without(arrived, moves), list(extended.values()), lost)


def find_edited_rows(comparison: Comparison, after: Cases, path: str, old: str, new: str) -> list[Case]:
    """Return the missing tests of one edited file that were rows of a table which is still there.

    JavaScript's runners fill each row into its title, and do not say so. Such a title is not in the file's text, and is
    much like those of the other rows.
    """
    missing = [case for case in comparison.vanished if case.file == path and case.test not in after.by_test]
    rows = [case.id for case in after.ran.values() if case.file == path and case.name not in new]
    return [
        case
        for case in missing[:_MOST_ROWS]
        if case.name not in old and any(_is_same_table(case.id, row) for row in rows[:_MOST_ROWS])
    ]


def _is_same_table(one: str, other: str) -> bool:
    (suite, _, title), (other_suite, _, other_title) = one.rpartition(" > "), other.rpartition(" > ")
    return suite == other_suite and SequenceMatcher(None, title[:200], other_title[:200]).ratio() >= _LEAST_LIKENESS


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
