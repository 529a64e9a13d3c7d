"""Keeps the ledger on PostgreSQL. Each project has its own schema, which also holds its artifacts and its queue."""

import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from harness.ledger.address import VARIABLE, Address
from harness.ledger.artifacts import Store, Stored
from harness.ledger.database import Database, Disconnected, GaveUp, Sql, WaitLimit
from harness.ledger.sqlite import Sqlite
from harness.model.base.errors import BadInput, Broken
from harness.model.base.ids import Digest, digest
from harness.model.base.text import one_line

_NOTICES_LOSS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}
# A process that is frozen, or cut off, in the middle of a write would otherwise hold every other writer up.
WRITING = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL tcp_user_timeout = '15s'"
_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# After a restart of the server, every holder gets the length of its lease to renew it.
LAPSED = (
    "GREATEST(leases.renewed, pg_postmaster_start_time()) + leases.seconds * INTERVAL '1 second' < clock_timestamp()"
)
_SILENT = "renewed + seconds * INTERVAL '0.5 seconds' < clock_timestamp()"


class Connection(psycopg.Connection[Any]):
    """A connection that stops waiting for the server once the process's wait limit is reached."""

    patience = WaitLimit()

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return super().wait(self._check_while_idle(gen), *arguments, **options)
        except GaveUp:
            self.close()
            raise

    def _check_while_idle(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Check the wait limit whenever the server is silent.

        Psycopg resumes a statement ten times a second, with nothing ready while the server is silent.
        """
        heard_at, ready = time.monotonic(), None
        try:
            while True:
                if ready := (yield steps.send(ready)):
                    heard_at = time.monotonic()
                else:
                    self.patience.check(heard_at)
        except StopIteration as finished:
            return finished.value


class PostgresSql(Sql):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def each(self, query: str, **values: object) -> Iterator[Any]:
        cursor = self.connection.execute(
            _translate_parameters(query), {name: _replace_nul(each) for name, each in values.items()}
        )
        return iter(cursor.fetchall() if cursor.description else ())

    def insert_all(self, table: str, rows: Sequence[dict[str, object]]) -> None:
        for start in range(0, len(rows), 500):
            batch, marks = rows[start : start + 500], f"({', '.join(['%s'] * len(rows[0]))})"
            query = f"INSERT INTO {table} ({', '.join(rows[0])}) VALUES {', '.join([marks] * len(batch))}"
            self.connection.execute(query, [_replace_nul(each) for row in batch for each in row.values()])

    def read_lease_states(self) -> dict[str, str]:
        state = f"CASE WHEN {LAPSED} THEN 'lapsed' WHEN {_SILENT} THEN 'silent' ELSE 'held' END"
        return dict(map(tuple, self.each(f"SELECT id, {state} FROM leases")))


@lru_cache(maxsize=1024)
def _translate_parameters(query: str) -> str:
    def one(found: re.Match[str]) -> str:
        return f"%({found[1]})s" if found[1] else found[0].replace("%", "%%")

    return re.sub(r"'[^']*'|(?<!:):(\w+)", one, query)


def _replace_nul(value: object) -> object:
    """Replace each NUL, which PostgreSQL's text cannot hold.

    Events and documents are JSON, which escapes it, so only a printed column differs.
    """
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


@cache
def _make_row_type(names: tuple[str, ...]) -> type[tuple[Any, ...]]:
    class Row(tuple[Any, ...]):
        def keys(self) -> tuple[str, ...]:
            return names

        def __getitem__(self, key: Any) -> Any:
            return super().__getitem__(names.index(key) if isinstance(key, str) else key)

    return Row


def _make_row_factory(cursor: psycopg.Cursor[Any]) -> Callable[[Sequence[Any]], Any]:
    return _make_row_type(tuple(column.name for column in cursor.description or ()))


class SharedConnection:
    """One connection, which threads take turns on and which is opened again when it is found broken."""

    def __init__(self, database: "Postgres", *, prepares: bool = True) -> None:
        self._database, self._prepares = database, prepares
        self._connection: Connection | None = None
        self._threads = threading.RLock()

    @contextmanager
    def transaction(self, begin: str = "BEGIN") -> Iterator[PostgresSql]:
        with self._threads, self._database.translate_errors():
            connection = self._begin(begin)
            try:
                yield PostgresSql(connection)
                connection.execute("COMMIT")
            except BaseException:
                self._roll_back(connection)
                raise

    def close(self) -> None:
        with self._threads:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _begin(self, begin: str) -> Connection:
        if self._connection:
            assert not self._connection.info.transaction_status.name.startswith("IN"), "transactions do not nest"
            try:
                self._connection.execute(begin, prepare=False)
                return self._connection
            except psycopg.Error:
                self.close()
        connection = Connection.connect(self._database.conninfo, autocommit=True, row_factory=_make_row_factory)
        connection.patience = self._database.patience
        try:
            if self._prepares:
                self._database.prepare(connection)
            connection.execute(begin, prepare=False)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _roll_back(self, connection: Connection) -> None:
        try:
            connection.execute("ROLLBACK")
        except (psycopg.Error, GaveUp):
            self.close()


class Postgres(Database):
    is_shared = True

    def __init__(self, address: Address, project: str, private: tuple[Path, ...] = ()) -> None:
        self.address, self.project, self.schema, self._private = address, project, f"harness_{project}", private
        try:
            given = conninfo_to_dict(address.url)
        except psycopg.Error:
            message = f"{VARIABLE} has an option or an escape that PostgreSQL does not know."
            raise BadInput("ledger.bad-url", message, "see what libpq allows in a connection URI") from None
        options = f'{given.get("options", "")} -c search_path="{self.schema}" -c client_min_messages=error'
        defaults = _NOTICES_LOSS | {"application_name": "harness"}
        self.conninfo = make_conninfo("", **defaults | given | {"options": options, "client_encoding": "utf8"})
        self._place = f"{given.get('host', 'this machine')}{f':{port}' if (port := given.get('port')) else ''}"
        self._place += f"/{name}" if (name := given.get("dbname")) else ""
        self._turn = f"SELECT pg_advisory_xact_lock({int(digest(self.schema)[:15], 16)})"
        self.patience = WaitLimit()
        self._line, self._is_known = SharedConnection(self), False
        self.once_open: Callable[[], None] | None = None
        self.store = self._blobs = _Blobs(self)

    def __str__(self) -> str:
        return self.address.without_secrets(f'the project "{self.project}" on {self._place}')

    @property
    def private(self) -> tuple[Path, ...]:
        return self._private

    @property
    def exists(self) -> bool:
        if not self._is_known:
            with self.raw_transaction() as sql:
                self._is_known = _has_tables(sql.connection)
        return self._is_known

    @contextmanager
    def transaction(self, *, writes: bool) -> Iterator[Sql]:
        with self._line.transaction(f"{WRITING}; {self._turn}" if writes else _READING) as sql:
            yield sql

    @contextmanager
    def raw_transaction(self) -> Iterator[PostgresSql]:
        """Yield a transaction that works whatever format the ledger is in, or if there is none."""
        line = SharedConnection(self, prepares=False)
        try:
            with line.transaction() as sql:
                yield sql
        finally:
            line.close()

    def prepare(self, connection: Connection) -> None:
        """Create the ledger's tables if there are none, and check their format."""
        if not _has_tables(connection):
            with connection.transaction():
                connection.execute(self._turn)
                self._create(connection)
        self._require_current(PostgresSql(connection).value("SELECT version_num FROM alembic_version"))
        self._is_known, call, self.once_open = True, self.once_open, None
        if call:
            call()

    def _create(self, connection: Connection) -> None:
        if _has_tables(connection):
            return
        if self._is_known:
            raise Broken("ledger.unusable", f"{self} has been dropped.", "harness ledger restore BACKUP")
        if not PostgresSql(connection).rows("SELECT 1 FROM pg_namespace WHERE nspname = :name", name=self.schema):
            connection.execute(f'CREATE SCHEMA "{self.schema}"')  # An administrator may have made it for us.
        connection.execute(Path(__file__).with_name("migrations").joinpath("postgresql.sql").read_text())

    def replace_with(self, draft: Path, label: str) -> str | None:
        source, kept = Sqlite(draft.parent), f"events_{label.replace('-', '_')}"
        with source.transaction(writes=False) as theirs, self.transaction(writes=True) as ours:
            if had_any := ours.rows("SELECT 1 FROM events LIMIT 1"):
                ours.rows(f"CREATE TABLE {kept} AS SELECT * FROM events")
            ours.rows("ALTER TABLE events DISABLE TRIGGER append_only")
            for table in theirs.column("SELECT name FROM sqlite_master WHERE type = 'table'"):
                ours.rows(f"DELETE FROM {table}")
                rows = theirs.each(f"SELECT * FROM {table}")
                while batch := [dict(row) for row in islice(rows, 500)]:
                    ours.insert_all(table, batch)
            ours.rows("ALTER TABLE events ENABLE TRIGGER append_only")
        source.close()
        return f"the table {self.schema}.{kept}" if had_any else None

    def post_bulletin(self, operation: str, data: bytes) -> None:
        with self._blobs.line.transaction(WRITING) as sql:
            if not _has_bulletins(sql):  # It holds nothing that lasts, so it is made on first use and has no format.
                sql.rows(self._turn)
                sql.rows("CREATE UNLOGGED TABLE IF NOT EXISTS bulletins (id TEXT PRIMARY KEY, data BYTEA NOT NULL)")
            sql.put("bulletins", id=operation, data=data)

    def read_bulletin(self, operation: str) -> bytes | None:
        with self._blobs.line.transaction() as sql:
            query = "SELECT data FROM bulletins WHERE id = :id"
            data: bytes | None = sql.value(query, id=operation) if _has_bulletins(sql) else None
        return data

    def remove_bulletin(self, operation: str) -> None:
        query = "DELETE FROM bulletins WHERE id = :id OR id NOT IN (SELECT id FROM operations WHERE running = 1)"
        with self._blobs.line.transaction(WRITING) as sql:
            if _has_bulletins(sql):
                sql.rows(query, id=operation)

    def close(self) -> None:
        self._line.close()
        self._blobs.line.close()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn the driver's errors into ours, with no password in them."""
        try:
            yield
        except (psycopg.IntegrityError, psycopg.errors.SyntaxError):
            raise
        except psycopg.Error as error:
            why = self.address.without_secrets(one_line(str(error).partition("\n")[0], 300).rstrip("."))
            state = error.sqlstate or "08"
            if state[:2] in ("08", "57") or state == "25P03":  # The last is our own timeout, above.
                hint = f"see that PostgreSQL is up, and that {VARIABLE} is right"
                raise Disconnected("ledger.unreachable", f"{self} cannot be reached: {why}.", hint) from None
            hint = "its user must be able to create a schema in that database, and the server must have room"
            raise Broken("ledger.unusable", f"{self} cannot be used: {why}.", hint) from None


def _has_tables(connection: Connection) -> bool:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'alembic_version'"
    return bool(PostgresSql(connection).rows(query))


def _has_bulletins(sql: Sql) -> bool:
    return bool(sql.value("SELECT to_regclass('bulletins') IS NOT NULL"))


class _Blobs(Store):
    """The artifact store, on a connection of its own so that a large log never holds the ledger's writers up."""

    def __init__(self, database: Postgres) -> None:
        self.line = SharedConnection(database)

    def read(self, digest: Digest) -> bytes | None:
        with self.line.transaction() as sql:
            data: bytes | None = sql.value("SELECT data FROM artifacts WHERE id = :id", id=digest)
        return data

    def write(self, digest: Digest, data: bytes) -> None:
        query = """INSERT INTO artifacts VALUES (:id, :data, extract(epoch FROM clock_timestamp()))
                   ON CONFLICT (id) DO UPDATE SET data = excluded.data, used_at = excluded.used_at"""
        with self.line.transaction(WRITING) as sql:
            sql.rows(query, id=digest, data=data)

    def remove(self, digest: Digest) -> None:
        with self.line.transaction(WRITING) as sql:
            sql.rows("DELETE FROM artifacts WHERE id = :id", id=digest)

    def listing(self, prefix: str = "") -> Iterator[tuple[Digest, Stored]]:
        query = """SELECT id, length(data), used_at FROM artifacts
                   WHERE id >= :prefix AND id > :after AND id < :beyond ORDER BY id LIMIT 1000"""
        after = ""
        while True:
            with self.line.transaction() as sql:
                rows = sql.rows(query, prefix=prefix, after=after, beyond=f"{prefix}g")
            if not rows:
                return
            yield from ((id, Stored(*rest)) for id, *rest in rows if id.startswith(prefix))
            after = rows[-1][0]
