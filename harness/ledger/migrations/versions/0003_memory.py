"""Facts with their index, handoffs, lessons, messages and pull requests."""

from alembic import op
from sqlalchemy import Column, Integer, String, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "facts",
        _id(),
        Column("number", Integer, nullable=False, index=True),
        Column("live", Integer, nullable=False),
        Column("subject", String, nullable=False, index=True),
        Column("stance", String, nullable=False),
        _doc(),
    )
    op.create_table(
        "postings",
        Column("term", String, primary_key=True),
        Column("live", Integer, primary_key=True),
        Column("number", Integer, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "saves", _id(), _seq(), Column("scope", String, nullable=False), Column("place", String, nullable=False), _doc()
    )
    op.create_index("ix_saves_scope", "saves", ["scope", "place"])
    op.create_table(
        "rechecks", Column("observation", String, primary_key=True), Column("seq", Integer, primary_key=True), _doc()
    )
    op.create_table("lessons", _id(), Column("state", String, nullable=False, index=True), _doc())
    op.create_table(
        "messages", _id(), _seq(), Column("sender", String, index=True), Column("recipient", String, index=True), _doc()
    )
    op.create_table("pulls", _id(), _seq(), Column("live", Integer, nullable=False, index=True), _doc())
    op.add_column("tasks", Column("pull_request", String))


def _id() -> Column[str]:
    return Column("id", String, primary_key=True)


def _seq() -> Column[int]:
    return Column("seq", Integer, nullable=False)


def _doc() -> Column[str]:
    return Column("doc", Text, nullable=False)
