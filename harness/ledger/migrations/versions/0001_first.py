"""The event log and its derived tables."""

from alembic import op
from sqlalchemy import BigInteger, Column, Float, Integer, String, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "events",
        Column("seq", Integer, primary_key=True, autoincrement=False),
        Column("at_ms", BigInteger, nullable=False),
        Column("body", Text, nullable=False),
        Column("hash", String, nullable=False),
    )
    op.create_table("mentions", Column("task", String, primary_key=True), Column("seq", Integer, primary_key=True))
    op.create_table("settings", _id(), Column("value", String, nullable=False))
    op.create_table(
        "tasks",
        _id(),
        Column("position", Integer, nullable=False),
        Column("title", String, nullable=False),
        Column("state", String, nullable=False, index=True),
        Column("reason", String, nullable=False),
        Column("next", String),
        Column("needs_owner", Integer, nullable=False),
        Column("agent", String),
        Column("candidate", String),
        Column("landed", String),
        Column("cost_usd", Float),
        Column("unpriced_attempts", Integer, nullable=False),
        _doc(),
    )
    op.create_table(
        "links",
        Column("kind", String, primary_key=True),
        Column("task", String, primary_key=True),
        Column("other", String, primary_key=True, index=True),
    )
    op.create_table("contracts", _id(), _doc())
    op.create_table("landed_contracts", _id(), _doc())
    op.create_table("obligations", _id(), Column("text", String, nullable=False), Column("deferred", String))
    op.create_table(
        "operations",
        _id(),
        Column("seq", Integer, nullable=False, index=True),
        Column("running", Integer, nullable=False, index=True),
        Column("cost_usd", Float),
        _doc(),
    )
    op.create_table(
        "agents",
        _id(),
        Column("down", Integer, nullable=False),
        Column("until", Float, nullable=False),
        Column("reason", String),
        _doc(),
    )
    op.create_table("passes", _id(), _doc())
    op.create_table(
        "reviews", Column("subject", String, primary_key=True), Column("seq", Integer, primary_key=True), _doc()
    )
    op.create_table("landings", _id(), Column("state", String, nullable=False, index=True), _doc())
    if op.get_bind().dialect.name == "sqlite":
        for verb in ("UPDATE", "DELETE"):
            refuse = "BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"
            op.execute(f"CREATE TRIGGER events_no_{verb.lower()} BEFORE {verb} ON events {refuse}")


def _id() -> Column[str]:
    return Column("id", String, primary_key=True)


def _doc() -> Column[str]:
    return Column("doc", Text, nullable=False)
