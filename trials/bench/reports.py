"""What a check costs when its report names 100,000 tests."""

import resource
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness.gate.reports.collecting import make_report
from harness.gate.reports.files import TreeFiles
from harness.gate.reports.junit import parse_junit
from harness.gate.reports.storing import load_results, store_report
from harness.model.gate.cases import compare
from harness.project.project import Project
from trials.bench.measuring import HARNESS, Row, plan, repository, seconds
from trials.rig import ask, call, write

_RUNNER = r"""
BEGIN { srand(); print "<testsuites><testsuite name=\"pytest\">" }
{ printf "<testcase classname=\"%s\" name=\"%s\" time=\"%.3f\"/>\n", $1, $2, rand() }
END { print "</testsuite></testsuites>" }
"""
"""An awk program that reports each test in a list as pytest would, with times that differ from run to run."""
_RUN = "awk -f run.awk tests/*.list"
_TESTS_A_FILE = 100
_ADDS_THREE = 'for n in 1 2 3; do echo "tests.test_0 test_${HARNESS_TASK}_$n"; done > "tests/$HARNESS_TASK.list"'


def reports(folder: Path, signer: str, tests: int = 100_000) -> Iterator[Row]:
    """Land two tasks that each add three tests, and measure the second, whose base has its results already.

    With no `select`, its check runs twice: on the candidate, and without the change.
    """
    shop = _make_shop(folder / "report", signer, tests, report="$HARNESS_JUNIT")
    plain = _make_shop(folder / "plain", signer, tests)
    for each in (shop, plain):
        _land(each, "first")
    before = _measure_ledger(shop)
    (wall, cpu), (plain_wall, plain_cpu) = _land(shop, "second"), _land(plain, "second")
    growth, xml = _measure_ledger(shop) - before, call("sh", "-c", _RUN, cwd=shop).encode()
    [evidence] = ask("receipt", "second", cwd=shop)["predicate"]["changesets"][0]["tests"]
    assert (evidence["passed"], evidence["new"]) == (tests + 6, {"passes": 3}), evidence
    yield Row(f"land a task whose check reports {tests:,} tests, against no `report`", wall, plain_wall, None)
    yield Row("its processor time", cpu, plain_cpu, None)
    yield Row("the ledger's growth, against the size of one report", growth / 1000, len(xml) / 1000, 0.05, "kB")
    yield from _time_each_step(shop, xml)


def _time_each_step(shop: Path, xml: bytes) -> Iterator[Row]:
    """Time in this process what a landing does with each report, against only parsing its XML."""
    artifacts = Project.at(shop).ledger.artifacts
    files = TreeFiles(call("git", "ls-files", cwd=shop).splitlines(), str(shop))
    _, parsing = _time(lambda: ElementTree.fromstring(xml))
    report, reading = _time(lambda: make_report(files, parse_junit(xml), ""))
    results, storing = _time(lambda: store_report(artifacts, report, 0))
    _, comparing = _time(lambda: compare(load_results(artifacts, results), report.cases))
    for step, taken in (("read one report", reading), ("store it", storing), ("load it and compare", comparing)):
        yield Row(f"processor time to {step}, against parsing its XML", taken, parsing, None)


def _time(step: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return step(), time.process_time() - began


def _make_shop(folder: Path, signer: str, tests: int, **fields: str) -> Path:
    names = (f"tests.test_{n // _TESTS_A_FILE} test_the_total_of_order_{n}\n" for n in range(tests))
    files = {f"tests/test_{n}.py": "" for n in range(tests // _TESTS_A_FILE)}
    write(folder / "shop", files | {"tests/all.list": "".join(names), "run.awk": _RUNNER})
    check = {"name": "tests", "run": f'{_RUN} > "$HARNESS_JUNIT"', **fields}
    return repository(folder / "shop", signer, files=0, builder=_ADDS_THREE, check=[check])


def _land(shop: Path, task: str) -> tuple[float, float]:
    """Return the seconds that the run took, by the clock and of the processor."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall = seconds(HARNESS, "run", plan(shop.parent, {task: []}), cwd=shop)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def _measure_ledger(shop: Path) -> int:
    """Return the bytes of its artifacts and of its database's pages."""
    project = Project.at(shop)
    database = project.repository.state / "ledger.db"
    with closing(sqlite3.connect(database)) as connection:
        [[pages]] = connection.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return int(pages) + sum(stored.size for _, stored in project.ledger.artifacts.store.listing())
