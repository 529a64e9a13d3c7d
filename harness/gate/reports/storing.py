"""Stores a run's cases so that the ledger grows only by what has changed since other runs.

The cases are dealt into parts by a hash of their test's id, and each part is an artifact. A run that adds three tests
therefore writes at most three parts, and an index. Times and messages, which differ each time, are kept apart and few.
"""

import json
import zlib
from contextlib import suppress
from functools import lru_cache

from harness.gate.reports.entries import Report
from harness.ledger.artifacts import Artifacts
from harness.model.base.errors import Broken
from harness.model.base.ids import Digest
from harness.model.gate.cases import Case, Cases
from harness.model.records.results import Details, Results
from harness.model.records.work import CheckRun

_LARGEST_PART = 400
"""Cases, on average."""


def store_report(artifacts: Artifacts, report: Report, exit_code: int) -> Results:
    cases, number = report.cases.all, 1
    while len(cases) > number * _LARGEST_PART:
        number *= 4  # It changes seldom, since every part changes with it.
    parts: list[list[Case]] = [[] for _ in range(number)]
    for case in sorted(cases, key=lambda each: each.id):
        parts[zlib.crc32(case.test.encode(errors="replace")) % number].append(case)
    index = [artifacts.put(json.dumps(part, separators=(",", ":")).encode()) for part in parts]
    skipped, failed = sum(case.outcome == "skip" for case in cases), len(report.cases.failing)
    return Results(
        passed=len(cases) - skipped - failed,
        failed=failed,
        skipped=skipped,
        exit_code=exit_code,
        cases=artifacts.put_exactly(json.dumps(index).encode()),
        details=artifacts.put(report.details.model_dump_json().encode()),
    )


def load_cases(artifacts: Artifacts, run: CheckRun | None) -> Cases | None:
    """Return a run's cases, or None if it left no report, or they have since been collected or forgotten."""
    return load_results(artifacts, run.tests if run else None)


def load_results(artifacts: Artifacts, tests: Results | None) -> Cases | None:
    with suppress(Broken):
        return _load(artifacts, tests.cases) if tests else None
    return None


@lru_cache(maxsize=8)
def _load(artifacts: Artifacts, index: Digest) -> Cases:
    parts = (json.loads(artifacts.get(part)) for part in json.loads(artifacts.get(index)))
    return Cases(sorted((Case(*row) for part in parts for row in part), key=lambda case: case.id))


def load_details(artifacts: Artifacts, run: CheckRun) -> Details:
    with suppress(Broken):
        return Details.model_validate_json(artifacts.get(run.tests.details)) if run.tests else Details()
    return Details()
