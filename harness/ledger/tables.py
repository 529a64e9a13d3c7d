"""The schema. A test holds the migrations to it; everyday code uses plain SQL and never imports it.

Every table but `events` is derived. A `doc` is a whole record as JSON, and the columns beside it are there to be
searched on or printed.
"""

from sqlalchemy import BigInteger, Text
from sqlmodel import Field, SQLModel


class EventRow(SQLModel, table=True):
    __tablename__ = "events"
    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    at_ms: int = Field(sa_type=BigInteger)
    body: str = Field(sa_type=Text)
    hash: str


class MentionRow(SQLModel, table=True):
    __tablename__ = "mentions"
    task: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)


class SettingRow(SQLModel, table=True):
    __tablename__ = "settings"
    id: str = Field(primary_key=True)
    value: str


class TaskRow(SQLModel, table=True):
    __tablename__ = "tasks"
    id: str = Field(primary_key=True)
    position: int
    title: str
    state: str = Field(index=True)
    reason: str
    next: str | None
    needs_owner: int
    evidence: str | None = Field(sa_type=Text)
    since: float
    agent: str | None
    candidate: str | None
    landed: str | None
    cost_usd: float | None
    unpriced_attempts: int
    doc: str = Field(sa_type=Text)


class LinkRow(SQLModel, table=True):
    """A task is `after` or `undoes` a task, has a `part`, `covers` an obligation, or is `party` to a contract."""

    __tablename__ = "links"
    kind: str = Field(primary_key=True)
    task: str = Field(primary_key=True)
    other: str = Field(primary_key=True, index=True)


class ContractRow(SQLModel, table=True):
    __tablename__ = "contracts"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class TalksRow(SQLModel, table=True):
    __tablename__ = "talks"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class ObligationRow(SQLModel, table=True):
    __tablename__ = "obligations"
    id: str = Field(primary_key=True)
    text: str
    quote: str
    deferred: str | None


class OperationRow(SQLModel, table=True):
    __tablename__ = "operations"
    id: str = Field(primary_key=True)
    seq: int = Field(index=True)
    running: int = Field(index=True)
    doc: str = Field(sa_type=Text)


class AgentRow(SQLModel, table=True):
    __tablename__ = "agents"
    id: str = Field(primary_key=True)
    down: int
    until: float
    reason: str | None
    doc: str = Field(sa_type=Text)


class PassRow(SQLModel, table=True):
    """The latest pass of each check key."""

    __tablename__ = "passes"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class ReviewRow(SQLModel, table=True):
    __tablename__ = "reviews"
    subject: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class LandingRow(SQLModel, table=True):
    __tablename__ = "landings"
    id: str = Field(primary_key=True)
    seq: int = Field(index=True)
    state: str = Field(index=True)
    doc: str = Field(sa_type=Text)


class AlertRow(SQLModel, table=True):
    __tablename__ = "alerts"
    id: str = Field(primary_key=True)
    since: float
    doc: str = Field(sa_type=Text)


class NoticeRow(SQLModel, table=True):
    __tablename__ = "notices"
    id: str = Field(primary_key=True)
    state: str


class ForgottenRow(SQLModel, table=True):
    """Artifacts whose bytes were removed on purpose."""

    __tablename__ = "forgotten"
    id: str = Field(primary_key=True)
    why: str
