"""The event log, its derived tables, and what only a shared ledger needs."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Double, Float, Integer, LargeBinary, String, Text

revision = "0004"
down_revision = None


def upgrade() -> None:
    _create_events()
    _create_board()
    _create_evidence()
    _create_memory()
    if op.get_context().dialect.name == "postgresql":
        _create_shared()


def _create_events() -> None:
    op.create_table(
        "events",
        Column("seq", Integer, primary_key=True, autoincrement=False),
        _required("at_ms", BigInteger),
        _required("body", Text),
        _required("hash"),
    )
    op.create_table("mentions", _key("task"), _key("seq", Integer))
    op.create_table("settings", _key(), _required("value"))
    if op.get_context().dialect.name == "sqlite":
        for verb in ("UPDATE", "DELETE"):
            refuse = "BEGIN SELECT RAISE(ABORT, 'events are append-only'); END"
            op.execute(f"CREATE TRIGGER events_no_{verb.lower()} BEFORE {verb} ON events {refuse}")
    else:
        refuse = "BEGIN RAISE restrict_violation USING MESSAGE = 'events are append-only'; END"
        op.execute(f"CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ {refuse} $$")
        op.execute("CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events EXECUTE FUNCTION refuse()")


def _create_board() -> None:
    op.create_table(
        "tasks",
        _key(),
        _required("position", Integer),
        _required("title"),
        _required("state", index=True),
        _required("reason"),
        Column("next", String),
        _required("needs_owner", Integer),
        Column("agent", String),
        Column("candidate", String),
        Column("landed", String),
        Column("cost_usd", Float),
        _required("unpriced_attempts", Integer),
        _doc(),
        Column("evidence", Text),
        _required("since", Float, server_default="0"),
        Column("pull_request", String),
    )
    op.create_table("links", _key("kind"), _key("task"), _key("other", index=True))
    op.create_index("ix_links_kind_other", "links", ["kind", "other", "task"])
    op.create_table(
        "obligations", _key(), _required("text"), Column("deferred", String), _required("quote", server_default="")
    )
    op.create_table(
        "operations", _key(), _required("seq", Integer, index=True), _required("running", Integer, index=True), _doc()
    )
    op.create_table(
        "agents", _key(), _required("down", Integer), _required("until", Float), Column("reason", String), _doc()
    )
    op.create_table("alerts", _key(), _required("since", Float), _doc())
    op.create_table("notices", _key(), _required("state"))
    for table in ("contracts", "talks", "designs", "hosts"):
        op.create_table(table, _key(), _doc())


def _create_evidence() -> None:
    op.create_table("passes", _key(), _doc())
    op.create_table("reviews", _key("subject"), _key("seq", Integer), _doc())
    op.create_table(
        "landings",
        _key(),
        _required("state", index=True),
        _doc(),
        _required("seq", Integer, server_default="0", index=True),
    )
    op.create_table("pulls", _key(), _required("seq", Integer), _required("live", Integer, index=True), _doc())
    op.create_table("forgotten", _key(), _required("why"))


def _create_memory() -> None:
    op.create_table(
        "facts",
        _key(),
        _required("number", Integer, index=True),
        _required("live", Integer),
        _required("subject", index=True),
        _required("stance"),
        _doc(),
    )
    op.create_table("postings", _key("term"), _key("live", Integer), _key("number", Integer), sqlite_with_rowid=False)
    op.create_table("saves", _key(), _required("seq", Integer), _required("scope"), _required("place"), _doc())
    op.create_index("ix_saves_scope", "saves", ["scope", "place"])
    op.create_table("rechecks", _key("observation"), _key("seq", Integer), _doc())
    op.create_table("lessons", _key(), _required("state", index=True), _doc())
    op.create_table(
        "messages",
        _key(),
        _required("seq", Integer),
        Column("sender", String, index=True),
        Column("recipient", String, index=True),
        _doc(),
    )


def _create_shared() -> None:
    """Create the two tables that are not derived from the events."""
    op.create_table("artifacts", _key(), _required("data", LargeBinary), _required("used_at", Double))
    op.create_table(
        "leases",
        _key(),
        _required("machine"),
        _required("token"),
        _required("renewed", DateTime(timezone=True)),
        _required("seconds", Double),
    )


def _key(name: str = "id", kind: Any = String, **options: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, **options)


def _required(name: str, kind: Any = String, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _doc() -> Column[Any]:
    return _required("doc", Text)
