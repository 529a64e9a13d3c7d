"""Appends events to the hash chain. A write is one short transaction, and never spans a subprocess."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness.ledger.apply import apply
from harness.ledger.artifacts import Artifacts
from harness.ledger.database import Database, Sql
from harness.ledger.reader import GENESIS, Reader
from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import Digest, TaskId, digest_bytes
from harness.model.base.redaction import redact_record
from harness.model.base.secrets import Secrets
from harness.model.records.events import Entry, Event

_LOG = logging.getLogger(__name__)


class LeadershipLost(Refused):
    """Another controller has taken over."""


def hash_entry(previous: Digest, seq: int, at_ms: int, body: str) -> Digest:
    """Return an event's hash, which covers the previous one.

    It covers the stored text, so checking the chain never depends on how a version serialises.
    """
    return digest_bytes(f"{previous}\n{seq}\n{at_ms}\n{body}".encode())


class Writer(Reader):
    """A transaction that can append events. Only `Ledger.write` hands one out, with the writer lock held."""

    def __init__(self, sql: Sql, secrets: Secrets) -> None:
        super().__init__(sql)
        self.secrets = secrets
        self._at_ms = time.time_ns() // 1_000_000
        self.now = self._at_ms / 1000
        self.appended: list[Event] = []
        self.touched: dict[TaskId, None] = {}
        self.has_changed_task = False
        self._seq, self._hash = self.head()
        self.first_seq = self._seq + 1
        if self._hash != (self.setting("head") or GENESIS):
            message = "cannot write to the ledger: its tables do not match its latest event, so it may be damaged."
            raise Broken("ledger.damaged", message, "harness ledger check")

    def append(self, event: Event) -> None:
        """Redact an event, add it to the chain, and apply it to the tables."""
        body = event.model_dump_json()
        if self.secrets.are_in(body):
            body = redact_record(event, self.secrets).model_dump_json()
        self._seq += 1
        self._hash = hash_entry(self._hash, self._seq, self._at_ms, body)
        self.sql.insert("events", seq=self._seq, at_ms=self._at_ms, body=body, hash=self._hash)
        # Applied as read back, so that the tables are what a rebuild would make of the stored text.
        self.appended.append(stored := event.model_validate_json(body))
        entry = Entry.model_construct(seq=self._seq, at=self.now, hash=self._hash, event=stored)
        self.has_changed_task |= apply(self.sql, entry)
        self.touched.update(dict.fromkeys(event.tasks))


class Ledger:
    """A project's event log, with its artifacts and its known secrets."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.secrets = Secrets()
        self.artifacts = Artifacts(database.store, self.secrets)
        self.fence: Callable[[Sql], bool] | None = None
        """For a controller: whether it still is the one."""

    @contextmanager
    def read(self) -> Iterator[Reader]:
        """Yield a reader that sees one moment."""
        with self.database.transaction(writes=False) as sql:
            yield Reader(sql)

    def scan(
        self, *kinds: type[Event], task: TaskId | None = None, holding: str = "", after: int = 0
    ) -> Iterator[Entry]:
        """Yield the events that there are now, oldest first: all, or those of these kinds, task and text.

        Each page has a transaction of its own, so memory stays flat and a slow consumer holds no writer up.
        """
        with self.read() as reader:
            last = reader.head()[0]
        while after < last:
            with self.read() as reader:
                page = reader.page(after, task, kinds, holding)
            yield from (entry for entry in page if entry.seq <= last and isinstance(entry.event, kinds or Event))
            after = page[-1].seq if page else last

    @contextmanager
    def write(self) -> Iterator[Writer]:
        """Open a transaction that holds the writer lock. Use it through `tasks.writes.write`, or else use `record`."""
        with self.database.transaction(writes=True) as sql:
            if self.fence and not self.fence(sql):
                message = "another controller has taken over, so this one writes and lands nothing more."
                raise LeadershipLost("controller.deposed", message, "harness run --standby")
            yield (writer := Writer(sql, self.secrets))
        if _LOG.isEnabledFor(logging.DEBUG):
            _log_events(writer)

    @contextmanager
    def record(self) -> Iterator[Writer]:
        """Open a write for events that change no task, so that no task's state has to be derived again."""
        with self.write() as writer:
            yield writer
            if writer.has_changed_task:
                raise AssertionError(f"one of {[event.type for event in writer.appended]} changed a task")

    def require_lead(self) -> None:
        """Raise if another controller has taken over."""
        with self.write():
            pass

    @contextmanager
    def write_and_roll_back(self) -> Iterator[Writer]:
        """Yield a writer whose changes are undone at the end."""
        with self.write() as writer:
            writer.sql.rows("SAVEPOINT dry_run")
            yield writer
            writer.sql.rows("ROLLBACK TO dry_run")
            writer.appended.clear()


def _log_events(writer: Writer) -> None:
    from harness.model.records.descriptions import describe_event  # Most commands keep no log.

    for seq, event in enumerate(writer.appended, writer.first_seq):
        _LOG.debug("event %d %s: %s", seq, " ".join([event.type, *event.tasks]), describe_event(event))
