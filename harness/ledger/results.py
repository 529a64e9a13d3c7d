"""Keeps and reads what is known of tests, apart from passes: failed runs, samples, and marks of flakiness."""

from harness.ledger.database import Sql
from harness.ledger.rows import read_doc, write_doc
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, digest
from harness.model.records import events as ev
from harness.model.records.results import FlakyMark, Sample
from harness.model.records.work import CheckRun

_MOST_FAILED = 10
"""More than a check is ever rerun, so that the count can bound that."""


class TreeResults(Model):
    """What is known of one check on one tree."""

    failed: tuple[CheckRun, ...] = ()
    """The latest runs that failed and left a report, oldest first."""
    samples: dict[str, Sample] = {}


def apply_results(sql: Sql, event: ev.CheckRan | ev.TestsSampled) -> None:
    if isinstance(event, ev.TestsSampled):
        key, known = event.key, read_tree_results(sql, event.key)
        known = known.but(samples=known.samples | event.samples)
        for mark in event.flaky:
            sql.put("passes", id=f"flaky:{digest([mark.check, mark.test])}", doc=write_doc(mark))
    elif event.run.tests:
        key, known = event.run.key, read_tree_results(sql, event.run.key)
        known = known.but(failed=(*known.failed, event.run)[-_MOST_FAILED:])
    else:
        return
    sql.put("passes", id=f"results:{key}", doc=write_doc(known))


def read_tree_results(sql: Sql, key: Digest) -> TreeResults:
    doc = sql.value("SELECT doc FROM passes WHERE id = :id", id=f"results:{key}")
    return read_doc(TreeResults, doc, "passes") if doc else TreeResults()


def read_flaky_marks(sql: Sql, check: str) -> list[FlakyMark]:
    docs = sql.column("SELECT doc FROM passes WHERE id > 'flaky:' AND id < 'flaky;' ORDER BY id")
    return [mark for doc in docs if (mark := read_doc(FlakyMark, doc, "passes")).check == check]
