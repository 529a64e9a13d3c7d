"""Checks that the ledger is what was written, and rebuilds its tables from its events."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from harness.ledger.apply import DERIVED, apply
from harness.ledger.database import Sql
from harness.ledger.ledger import Ledger, hash_entry
from harness.ledger.reader import GENESIS, Reader, parse_entry
from harness.model.base.errors import Broken
from harness.model.base.ids import Digest, digest
from harness.model.records import events as ev


@dataclass(frozen=True)
class Audit:
    """The result of checking a ledger, with the command that would fix it."""

    ok: bool
    events: int
    head: str
    problems: list[str]
    next: str | None


_RESTORE = "harness ledger restore BACKUP --replace"


def check(ledger: Ledger) -> Audit:
    """Verify the hash chain, the derived tables and the artifacts, changing nothing."""
    with ledger.database.transaction(writes=True) as sql:
        events, head = Reader(sql).head()
        if problem := find_broken_link(sql):
            return Audit(False, events, head, [problem], _RESTORE)
        live = _digest_tables(sql)
        sql.rows("SAVEPOINT trial")
        named = replay(sql) - set(Reader(sql).forgotten())
        rebuilt = _digest_tables(sql)
        sql.rows("ROLLBACK TO trial")
    stale = [f"the table of {table} is not what the events give" for table in DERIVED if live[table] != rebuilt[table]]
    artifacts = ledger.artifacts
    lost = [f"artifact {a} is missing or changed" for a in sorted({*named, *artifacts}) if not artifacts.is_intact(a)]
    next = "harness ledger rebuild" if stale else "harness forget DIGEST" if lost else None
    return Audit(not next, events, head, stale + lost, next)


def rebuild(ledger: Ledger) -> Audit:
    """Rebuild the derived tables from the events, unless the chain is broken."""
    with ledger.database.transaction(writes=True) as sql:
        if problem := find_broken_link(sql):
            raise Broken("ledger.damaged", f"the tables were left as they are, because {problem}.", _RESTORE)
        replay(sql)
        return Audit(True, *Reader(sql).head(), [], None)


def find_broken_link(sql: Sql) -> str | None:
    """Describe the first break in the hash chain, or return None if it is whole."""
    previous, applied = GENESIS, Reader(sql).setting("head")
    found_applied = applied is None
    for expected, row in enumerate(sql.each("SELECT * FROM events ORDER BY seq"), start=1):
        if row["seq"] != expected:
            return f"event {expected} is missing"
        previous = hash_entry(previous, row["seq"], row["at_ms"], row["body"])
        if previous != row["hash"]:
            return f"event {expected} was changed after it was written"
        found_applied = found_applied or previous == applied
    return None if found_applied else "the newest events are missing or were rewritten"


def replay(sql: Sql) -> set[Digest]:
    """Empty the derived tables and apply every event again. Return the artifacts that the events name."""
    for table in DERIVED:
        sql.rows(f"DELETE FROM {table}")
    named: set[Digest] = set()
    for row in sql.each("SELECT * FROM events ORDER BY seq"):
        entry = parse_entry(row)
        apply(sql, entry)
        named.update(list_artifacts(entry.event))
    return named


def list_artifacts(event: ev.Event) -> Iterator[Digest]:
    match event:
        case ev.TaskAdded() | ev.TaskEdited():
            yield from (each.digest for each in event.spec.attach if each.digest)
        case ev.AttemptLaunched(launch=launch):
            yield from (launch.package, launch.prompt)
        case ev.OutputStored(output=output):
            yield from output.artifacts
        case ev.CheckRan():
            yield from (event.run.log, *(exhibit.digest for exhibit in event.run.exhibits))
            yield from (event.run.tests.cases, event.run.tests.details) if event.run.tests else ()
        case ev.ReferenceRecorded():
            yield event.reference.screenshot
        case ev.LandingIntended() if event.landing.receipt:
            yield event.landing.receipt
        case ev.PullRecorded():
            yield from filter(None, (event.pull.head.receipt, event.pull.landed_receipt))


def _digest_tables(sql: Sql) -> dict[str, Digest]:
    return {table: digest(sorted(_list_rows(sql, table))) for table in DERIVED}


def _list_rows(sql: Sql, table: str) -> Iterator[str]:
    """Yield each row as text. The keys of a task's record are sorted, since their order differs between versions."""
    for row in map(dict, sql.each(f"SELECT * FROM {table}")):
        if table == "tasks":
            with suppress(ValueError, TypeError):  # A damaged record is compared as it is.
                row["doc"] = json.dumps(json.loads(row["doc"]), sort_keys=True)
        yield repr(row)
