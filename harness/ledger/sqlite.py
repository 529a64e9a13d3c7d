"""Keeps the ledger as an SQLite file in the repository."""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from harness.ledger.artifacts import FileStore
from harness.ledger.database import Database, Sql, WaitLimit, make_insert
from harness.model.base.errors import Broken
from harness.system.process.lock import Lock

_LONGEST_WAIT = 120
"""Seconds, for SQLite's own locks, which a reader or another program may hold."""


class _Sql(Sql):
    def __init__(self, connection: sqlite3.Connection, patience: WaitLimit) -> None:
        self._connection, self._patience = connection, patience

    def each(self, query: str, **values: object) -> Iterator[Any]:
        """Run a query, trying again while the database is busy.

        SQLite's own wait cannot be interrupted, so that is kept short.
        """
        began = time.monotonic()
        while True:
            try:
                return self._connection.execute(query, values)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() - began > _LONGEST_WAIT:
                    raise
            self._patience.check(began)

    def insert_all(self, table: str, rows: Sequence[dict[str, object]]) -> None:
        if rows:
            self._connection.executemany(make_insert(table, rows[0]), rows)


class Sqlite(Database):
    """A ledger in one file.

    It uses a rollback journal: WAL fails on some mounts, and can corrupt under SQLite before 3.51.3.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "ledger.db"
        self.store = FileStore(folder / "artifacts")
        self.patience = WaitLimit()
        self._connection: sqlite3.Connection | None = None
        self._threads = threading.RLock()

    def __str__(self) -> str:
        return str(self.path)

    @property
    def private(self) -> tuple[Path, ...]:
        return self.path, self.folder / "artifacts"

    @property
    def exists(self) -> bool:
        if self.path.exists():
            return True
        if (self.folder / "artifacts").exists():
            raise self._make_damage_error("it is missing, though its artifacts are still there")
        return False

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Sql]:
        """Open a transaction. Writers queue on a kernel lock, which is fairer and quicker than SQLite's polling."""
        with self._threads:
            try:
                connection = self._connection = self._connection or self._connect()
                assert not connection.in_transaction, "transactions do not nest"
                with self._take_lock() if writes else nullcontext(), connection:
                    sql = _Sql(connection, self.patience)
                    sql.rows("BEGIN IMMEDIATE" if writes else "BEGIN")
                    yield sql
                    sql.rows("COMMIT")
            except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
                raise
            except sqlite3.DatabaseError as error:
                if str(error).startswith("Could not decode"):
                    from harness.ledger.rows import UndecodableRow  # `status` does without pydantic.

                    raise UndecodableRow from error
                raise self._make_damage_error(str(error)) from error

    def replace_with(self, draft: Path, label: str) -> str | None:
        self.close()
        with self._take_lock():
            kept = self.path.with_name(f"ledger.{label}.db") if self.path.exists() else None
            if kept:
                shutil.copy(self.path, kept)
                with suppress(FileNotFoundError):  # Left in place, it would be rolled back into the new file.
                    Path(f"{self.path}-journal").replace(f"{kept}-journal")
            draft.replace(self.path)
        return str(kept) if kept else None

    def close(self) -> None:
        with self._threads:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _take_lock(self) -> Lock:
        return Lock.wait_while(self.folder / "ledger.lock", partial(self.patience.check, time.monotonic()))

    def _connect(self) -> sqlite3.Connection:
        if not self.exists:
            self._create()
        connection = sqlite3.connect(self.path, timeout=0.1, isolation_level=None, check_same_thread=False)
        connection.row_factory = sqlite3.Row
        sql = _Sql(connection, self.patience)
        sql.rows("PRAGMA journal_mode = TRUNCATE")
        sql.rows("PRAGMA synchronous = FULL")
        self._require_current(sql.value("SELECT version_num FROM alembic_version"))
        return connection

    def _create(self) -> None:
        """Create the file under another name until it is whole, so that a ledger without tables means damage."""
        with self._take_lock():
            if not self.path.exists():
                self.folder.chmod(0o700)
                draft = self.path.with_suffix(".new")
                draft.unlink(missing_ok=True)
                draft.touch(mode=0o600)
                with closing(sqlite3.connect(draft)) as connection:
                    script = Path(__file__).with_name("migrations").joinpath("sqlite.sql").read_text()
                    connection.executescript(f"BEGIN; {script} COMMIT;")
                draft.rename(self.path)

    def _make_damage_error(self, cause: str) -> Broken:
        hint = "check the disk's free space; if the file is damaged: harness ledger restore BACKUP --replace"
        return Broken("ledger.unusable", f"the ledger {self.path} cannot be used: {cause}.", hint)
