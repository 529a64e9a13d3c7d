"""Defines the ledger's records of what a check's tests showed. The list of the tests themselves is an artifact."""

from typing import Literal

from harness.model.base.fields import Model
from harness.model.base.ids import Digest

WithoutChange = Literal["fails", "unbuilt", "passes", "inseparable"]
"""What a new test does on the code beneath its change."""


class Problem(Model):
    """Something that is wrong with one test."""

    test: str
    text: str
    output: str | None = None
    path: str | None = None
    line: int | None = None


class Results(Model):
    """What one run's report held, and what harness made of it."""

    passed: int
    failed: int
    skipped: int
    exit_code: int
    cases: Digest
    details: Digest
    problems: tuple[Problem, ...] = ()
    """Why the run does not count as a pass."""
    known_failures: tuple[str, ...] = ()
    """The first few of the tests that fail on the base too."""
    flaky: tuple[str, ...] = ()
    """Those that passed only on a rerun, and are known to be flaky on the base."""
    unexplained: tuple[str, ...] = ()
    """Those that passed only on a rerun, where further runs showed no cause."""


class Details(Model):
    """The part of a report that differs from run to run."""

    failures: dict[str, Problem] = {}
    slowest: dict[str, float] = {}


class Sample(Model):
    """How often one test was run on one tree to see whether it is flaky, and how often it failed."""

    runs: int = 0
    failures: int = 0

    @property
    def has_both_outcomes(self) -> bool:
        return 0 < self.failures < self.runs


class FlakyMark(Model):
    """A test that both passed and failed on one base. The mark lapses when the test's file changes."""

    check: str
    test: str
    files: dict[str, str]
    """Each file that may hold the test, with its blob."""
    sample: Sample


class ChangedTests(Model):
    """How a changeset altered the tests of one check."""

    check: str
    passed: int
    failed: int
    skipped: int
    is_compared: bool
    """Its results were held against the base's, so that no test could vanish unseen."""
    new: dict[WithoutChange, int] = {}
    examples: dict[str, WithoutChange] = {}
    """The first few of the new tests."""
    removed: int = 0
    caveats: tuple[str, ...] = ()


class Removal(Model):
    """A builder's declaration that tests are meant to go, with the first few that it covers."""

    name: str
    why: str
    tests: tuple[str, ...] = ()
