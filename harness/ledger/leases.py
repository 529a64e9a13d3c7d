"""Holds leases: claims on a name that last only while they are renewed, by the server's clock alone."""

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.ledger.database import Database, Sql
from harness.ledger.postgres import LAPSED, WRITING, Postgres, SharedConnection
from harness.model.base.errors import HarnessError
from harness.system.errors import log_and_ignore
from harness.system.process.files import write_deadline

_RENEWALS = 8
_RETRY = 0.5
_TRUSTED = 0.7
"""The part of a lease in which jobs may run. The rest is for stopping them, and for clocks that run at other rates."""


class Lease:
    """A lease that a background thread renews.

    While it is held, `file` says until when. Each runner reads that, and stops its own job if it is not renewed.
    """

    def __init__(self, database: Database, id: str, machine: str, seconds: float, file: Path) -> None:
        assert isinstance(database, Postgres)
        self.id, self.file, self.seconds = id, file, seconds
        self._machine, self._token, self._line = machine, secrets.token_hex(16), SharedConnection(database)
        self.is_lost = False
        self._reasons: list[None] = []
        self._released, self._turn = threading.Event(), threading.Lock()
        self._keeper = threading.Thread(target=self._keep_renewing, daemon=True)

    def take(self, sql: Sql) -> bool:
        """Try to take the lease, under the writer lock, and return whether that worked.

        One that this machine held is free at once: its kernel lock shows that the earlier holder has gone.
        """
        query = f"""INSERT INTO leases VALUES (:id, :machine, :token, clock_timestamp(), :seconds)
                    ON CONFLICT (id) DO UPDATE SET machine = :machine, token = :token, renewed = excluded.renewed,
                    seconds = :seconds WHERE leases.machine = :machine OR {LAPSED} RETURNING 1"""
        return bool(sql.rows(query, id=self.id, machine=self._machine, token=self._token, seconds=self.seconds))

    def hold(self) -> None:
        """Start renewing the lease. Call this once the transaction that took it has been committed."""
        self.is_lost = False
        self._renew()
        if not self._keeper.is_alive():
            self._keeper.start()

    def is_held(self, sql: Sql) -> bool:
        return bool(sql.value("SELECT token FROM leases WHERE id = :id", id=self.id) == self._token)

    def release(self) -> None:
        self._released.set()
        with self._turn, log_and_ignore("giving up the lease", HarnessError):
            self.file.unlink(missing_ok=True)
            with self._line.transaction(WRITING) as sql:
                sql.rows("DELETE FROM leases WHERE id = :id AND token = :token", id=self.id, token=self._token)
        self._line.close()

    @contextmanager
    def withheld(self) -> Iterator[None]:
        """Stop renewing the lease while the block runs."""
        self._reasons.append(None)
        try:
            yield
        finally:
            self._reasons.pop()

    def _keep_renewing(self) -> None:
        pause = self.seconds / _RENEWALS
        while not self._released.wait(pause):
            pause = min(_RETRY, self.seconds / _RENEWALS)
            if not self._reasons:
                with log_and_ignore("renewing the lease", HarnessError, OSError):
                    self._renew()
                    pause = self.seconds / _RENEWALS

    def _renew(self) -> None:
        with self._turn:
            if self.is_lost or self._released.is_set():
                return
            asked = time.monotonic(), time.time()  # The server's own count begins no earlier than this.
            query = "UPDATE leases SET renewed = clock_timestamp() WHERE id = :id AND token = :token RETURNING 1"
            with self._line.transaction(WRITING) as sql:
                is_lost = not sql.rows(query, id=self.id, token=self._token)
            write_deadline(self.file, *asked, 0 if is_lost else self.seconds * _TRUSTED)
            self.is_lost = is_lost


def revoke(sql: Sql, id: str) -> bool:
    """Delete a lease that has lapsed. Return False if it is still held, or has just been renewed."""
    sql.rows(f"DELETE FROM leases WHERE id = :id AND {LAPSED}", id=id)
    return not sql.rows("SELECT 1 FROM leases WHERE id = :id", id=id)
