"""Alerts, notices, evidence for the inbox, forgotten artifacts, and talks about contracts."""

from alembic import op
from sqlalchemy import Column, Float, Integer, String, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tasks", Column("evidence", Text))
    op.add_column("tasks", Column("since", Float, nullable=False, server_default="0"))
    op.drop_column("operations", "cost_usd")
    op.add_column("landings", Column("seq", Integer, nullable=False, server_default="0"))
    op.create_index("ix_landings_seq", "landings", ["seq"])
    op.create_table("alerts", _id(), Column("since", Float, nullable=False), Column("doc", Text, nullable=False))
    op.create_table("notices", _id(), Column("state", String, nullable=False))
    op.drop_table("landed_contracts")
    op.create_table("talks", _id(), Column("doc", Text, nullable=False))
    op.add_column("obligations", Column("quote", String, nullable=False, server_default=""))
    op.create_table("forgotten", _id(), Column("why", String, nullable=False))


def _id() -> Column[str]:
    return Column("id", String, primary_key=True)
