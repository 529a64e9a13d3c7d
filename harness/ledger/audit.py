"""Checks that the ledger is what was written, and rebuilds its tables from its events."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.ledger.apply import DERIVED, apply
from harness.ledger.database import Sql
from harness.ledger.ledger import Ledger, link
from harness.ledger.reader import GENESIS, Reader, entry_of
from harness.model.base.errors import Broken
from harness.model.base.ids import Digest, digest
from harness.model.records import events as ev


@dataclass(frozen=True)
class Audit:
    ok: bool
    events: int
    head: str
    problems: list[str]
    next: str | None


_RESTORE = "harness ledger restore BACKUP --replace"


def check(ledger: Ledger) -> Audit:
    with ledger.database.transaction(writes=True) as sql:
        events, head = Reader(sql).head()
        if problem := broken_link(sql):
            return Audit(False, events, head, [problem], _RESTORE)
        live = _fingerprints(sql)
        sql.rows("SAVEPOINT trial")
        named = replay(sql) - set(Reader(sql).forgotten())
        rebuilt = _fingerprints(sql)
        sql.rows("ROLLBACK TO trial")
    stale = [f"the table of {table} is not what the events give" for table in DERIVED if live[table] != rebuilt[table]]
    artifacts = ledger.artifacts
    lost = [f"artifact {a} is missing or changed" for a in sorted({*named, *artifacts}) if not artifacts.is_intact(a)]
    next = "harness ledger rebuild" if stale else "harness forget DIGEST" if lost else None
    return Audit(not next, events, head, stale + lost, next)


def rebuild(ledger: Ledger) -> Audit:
    with ledger.database.transaction(writes=True) as sql:
        if problem := broken_link(sql):
            raise Broken("ledger.damaged", f"the tables were left as they are, because {problem}.", _RESTORE)
        replay(sql)
        return Audit(True, *Reader(sql).head(), [], None)


def broken_link(sql: Sql) -> str | None:
    previous, applied = GENESIS, Reader(sql).setting("head")
    found_applied = applied is None
    for expected, row in enumerate(sql.each("SELECT * FROM events ORDER BY seq"), start=1):
        if row["seq"] != expected:
            return f"event {expected} is missing"
        previous = link(previous, row["seq"], row["at_ms"], row["body"])
        if previous != row["hash"]:
            return f"event {expected} was changed after it was written"
        found_applied = found_applied or previous == applied
    return None if found_applied else "the newest events are missing or were rewritten"


def replay(sql: Sql) -> set[Digest]:
    """Returns the artifacts that the events name."""
    for table in DERIVED:
        sql.rows(f"DELETE FROM {table}")
    named: set[Digest] = set()
    for row in sql.each("SELECT * FROM events ORDER BY seq"):
        entry = entry_of(row)
        apply(sql, entry)
        named.update(artifacts_of(entry.event))
    return named


def artifacts_of(event: ev.Event) -> Iterator[Digest]:
    match event:
        case ev.AttemptLaunched(launch=launch):
            yield from (launch.package, launch.prompt)
        case ev.OutputStored(output=output):
            yield from filter(None, (output.stdout, output.stderr, output.report, output.tally))
        case ev.CheckRan():
            yield from (event.run.log, *(exhibit.digest for exhibit in event.run.exhibits))
        case ev.ReferenceRecorded():
            yield event.reference.screenshot
        case ev.LandingIntended() if event.landing.receipt:
            yield event.landing.receipt
        case ev.PullRecorded():
            yield from filter(None, (event.pull.head.receipt, event.pull.landed_receipt))


def _fingerprints(sql: Sql) -> dict[str, Digest]:
    return {table: digest(sorted(repr(tuple(row)) for row in sql.each(f"SELECT * FROM {table}"))) for table in DERIVED}
