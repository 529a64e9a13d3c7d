"""Reads and writes whole records, kept as JSON in a table's `doc` column."""

import sqlite3
from collections import deque
from functools import lru_cache
from typing import TypeVar, cast

from pydantic import BaseModel, ValidationError

from harness.ledger.database import Sql
from harness.model.base.errors import Broken

M = TypeVar("M", bound=BaseModel)


class UnreadableRow(Broken):
    """Damage to a derived table, which a rebuild from the events undoes."""

    def __init__(self, table: str, column: str, value: object) -> None:
        message = f"a row in the ledger's table of {table} cannot be read."
        super().__init__("ledger.unreadable-row", message, "harness ledger rebuild")
        self._query, self._value = f"SELECT 1 FROM {table} WHERE {column} = :value", value

    def is_still_in(self, sql: Sql) -> bool:
        """Tell whether the damaged row is still there."""
        return bool(sql.rows(self._query, value=self._value))


class UndecodableRow(UnreadableRow):
    """Bytes that are not UTF-8, which only SQLite would store. It does not say in which table they are."""

    def __init__(self) -> None:
        Broken.__init__(self, "ledger.unreadable-row", "a row in the ledger cannot be read.", "harness ledger rebuild")

    def is_still_in(self, sql: Sql) -> bool:
        try:
            for table in sql.column("SELECT name FROM sqlite_master WHERE type = 'table'"):
                deque(sql.each(f"SELECT * FROM {table}"), maxlen=0)
        except sqlite3.OperationalError:
            return True
        return False


def write_doc(model: BaseModel) -> str:
    return model.model_dump_json(exclude_defaults=True)


def read_doc(model: type[M], doc: str, table: str) -> M:
    try:
        return cast(M, _parse_cached(model, doc))
    except ValidationError:
        raise UnreadableRow(table, "doc", doc) from None


@lru_cache(maxsize=512)
def _parse_cached(model: type[BaseModel], doc: str) -> BaseModel:
    """Parse a record, with a cache: most rows are as they were on the last turn, and records are frozen."""
    return model.model_validate_json(doc)


class DocReader:
    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    def _docs(self, model: type[M], source: str, **values: object) -> list[M]:
        return [
            read_doc(model, doc, source.split()[0]) for doc in self.sql.column(f"SELECT doc FROM {source}", **values)
        ]

    def _doc(self, model: type[M], table: str, id: str) -> M | None:
        return next(iter(self._docs(model, f"{table} WHERE id = :id", id=id)), None)
