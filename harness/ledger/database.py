"""Defines what the ledger needs of a database. SQLite and PostgreSQL both provide it, under the same SQL."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.model.base.errors import Broken

if TYPE_CHECKING:
    from harness.ledger.artifacts import Store

FORMAT = "0004"
"""The id of the migration that makes the tables."""


class Disconnected(Broken):
    """The server cannot be reached. A write that was being committed may or may not have been."""


class GaveUp(Disconnected):
    """The process was asked to stop while it waited for the ledger. The next one resumes as after a crash."""


class WaitLimit:
    """How long a process waits for the ledger: without limit, until it is asked to stop."""

    def __init__(self) -> None:
        self._seconds = math.inf

    def shorten(self) -> None:
        """Leave just enough for ordinary writers to finish. A signal handler may call this."""
        self._seconds = min(self._seconds, 3)

    def check(self, waiting_since: float) -> None:
        """Raise if that wait has lasted too long. Later waits are then shorter still, so that they do not add up."""
        if time.monotonic() - waiting_since > self._seconds:
            self._seconds = 0.2
            message = "stopped while the ledger was locked by another process, or did not answer."
            raise GaveUp("ledger.busy", message, "`harness run` collects what was left unfinished")


class Sql(ABC):
    """Portable SQL, with named parameters, inside one transaction. A row is read by place or by name."""

    @abstractmethod
    def each(self, query: str, **values: object) -> Iterator[Any]: ...

    @abstractmethod
    def insert_all(self, table: str, rows: Sequence[dict[str, object]]) -> None: ...

    def rows(self, query: str, **values: object) -> list[Any]:
        return list(self.each(query, **values))

    def column(self, query: str, **values: object) -> list[Any]:
        """Return the first column of every row."""
        return [row[0] for row in self.each(query, **values)]

    def value(self, query: str, **values: object) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        return next(iter(self.column(query, **values)), None)

    def insert(self, table: str, **row: object) -> None:
        self.rows(make_insert(table, row), **row)

    def among(self, query: str, items: Iterable[object], **values: object) -> Iterator[Any]:
        """Run a query that holds the literal text `IN (...)` over these items, in batches, and yield its rows."""
        wanted = iter(items)
        while batch := {f"item{place}": item for place, item in enumerate(islice(wanted, 500))}:
            yield from self.each(query.replace("...", ", ".join(f":{name}" for name in batch)), **batch, **values)

    def put(self, table: str, **row: object) -> None:
        """Insert the row, or replace the one with its `id`."""
        updates = ", ".join(f"{name} = excluded.{name}" for name in row)
        self.rows(f"{make_insert(table, row)} ON CONFLICT (id) DO UPDATE SET {updates}", **row)

    def read_lease_states(self) -> dict[str, str] | None:
        """Return each lease's state: `held`, `silent` or `lapsed`. None for a ledger that is one machine's."""
        return None


def make_insert(table: str, row: dict[str, object]) -> str:
    return f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(f':{name}' for name in row)})"


class Database(ABC):
    """The database that holds a ledger."""

    is_shared = False
    """Other machines use it too."""
    store: "Store"
    """For its artifacts."""
    patience: WaitLimit

    @property
    @abstractmethod
    def exists(self) -> bool: ...

    @property
    @abstractmethod
    def private(self) -> tuple[Path, ...]:
        """The paths that an agent should not read."""

    @abstractmethod
    def transaction(self, *, writes: bool) -> AbstractContextManager[Sql]:
        """Open a transaction. A reader sees one moment, and writers take turns. The first one creates the ledger."""

    @abstractmethod
    def replace_with(self, draft: Path, label: str) -> str | None:
        """Replace the events and tables with those of an SQLite file.

        Return where the events that were here have been put, or None if there were none.
        """

    @abstractmethod
    def close(self) -> None: ...

    def post_bulletin(self, operation: str, data: bytes) -> None:  # noqa: B027
        """Replace what other machines can read of a running operation. It is no part of the ledger, or of a backup."""

    def read_bulletin(self, operation: str) -> bytes | None:
        return None

    def remove_bulletin(self, operation: str) -> None:  # noqa: B027
        """Remove an operation's bulletin, and any that a host which was killed left behind."""

    def require_reachable(self) -> None:  # noqa: B027
        """Refuse if the ledger is known to be somewhere else, so that it is not taken for an empty one."""

    def _require_current(self, found: str) -> None:
        if found != FORMAT:
            message = f"{self} is in format {found}, and this version of harness reads {FORMAT}."
            if str(found) < FORMAT:
                raise Broken("ledger.older", message, "harness ledger restore BACKUP --replace")
            raise Broken("ledger.too-new", message, "upgrade harness")
