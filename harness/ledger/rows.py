"""Whole records, kept as JSON in a table's `doc` column."""

from functools import lru_cache
from typing import TypeVar, cast

from pydantic import BaseModel, ValidationError

from harness.core.errors import Broken
from harness.ledger.database import Sql

M = TypeVar("M", bound=BaseModel)


def doc_of(model: BaseModel) -> str:
    return model.model_dump_json(exclude_defaults=True)


def read_doc(model: type[M], doc: str, table: str) -> M:
    try:
        return cast(M, _parsed(model, doc))
    except ValidationError:
        message = f"a row in the ledger's table of {table} cannot be read."
        raise Broken("ledger.unreadable-row", message, "harness ledger rebuild") from None


@lru_cache(maxsize=512)
def _parsed(model: type[BaseModel], doc: str) -> BaseModel:
    """Most rows are as they were on the last turn, and records are frozen."""
    return model.model_validate_json(doc)


class Docs:
    def __init__(self, sql: Sql) -> None:
        self.sql = sql

    def _docs(self, model: type[M], source: str, **values: object) -> list[M]:
        return [
            read_doc(model, doc, source.split()[0]) for doc in self.sql.column(f"SELECT doc FROM {source}", **values)
        ]

    def _doc(self, model: type[M], table: str, id: str) -> M | None:
        return next(iter(self._docs(model, f"{table} WHERE id = :id", id=id)), None)
