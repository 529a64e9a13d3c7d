"""Describes the tables. A test holds the migrations to this; everyday code uses plain SQL and never imports it.

Every table but `events` is derived. A `doc` is a whole record as JSON, and the columns beside it are there to be
searched on or printed.
"""

from sqlalchemy import BigInteger, Index, Text
from sqlmodel import Field, SQLModel


class EventRow(SQLModel, table=True):
    __tablename__ = "events"
    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    at_ms: int = Field(sa_type=BigInteger)
    body: str = Field(sa_type=Text)
    hash: str


class MentionRow(SQLModel, table=True):
    """An index of the events that name each task."""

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
    pull_request: str | None
    cost_usd: float | None
    unpriced_attempts: int
    doc: str = Field(sa_type=Text)


class LinkRow(SQLModel, table=True):
    """A relation between a task and something else.

    The other is a task for `after`, `part`, `follows`, `stacked` and `undoes`, an obligation for `covers`, a contract
    for `party`, a lesson for `given` and `withheld`, a path for `waits`, and a name for `seal`.
    """

    __tablename__ = "links"
    __table_args__ = (Index("ix_links_kind_other", "kind", "other", "task"),)
    kind: str = Field(primary_key=True)
    task: str = Field(primary_key=True)
    other: str = Field(primary_key=True, index=True)


class ContractRow(SQLModel, table=True):
    __tablename__ = "contracts"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class NegotiationRow(SQLModel, table=True):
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
    """The latest pass of each check key. Rows with a prefix hold what `results.py` knows of tests."""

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


class PullRow(SQLModel, table=True):
    """A pull request, keyed by its branch."""

    __tablename__ = "pulls"
    id: str = Field(primary_key=True)
    seq: int
    live: int = Field(index=True)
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


class FactRow(SQLModel, table=True):
    __tablename__ = "facts"
    id: str = Field(primary_key=True)
    number: int = Field(index=True)
    live: int
    subject: str = Field(index=True)
    stance: str
    doc: str = Field(sa_type=Text)


class PostingRow(SQLModel, table=True):
    """The full-text index. A database's own would rank differently on each, and would read every match of a word."""

    __tablename__ = "postings"
    __table_args__ = ({"sqlite_with_rowid": False},)
    term: str = Field(primary_key=True)
    live: int = Field(primary_key=True)
    number: int = Field(primary_key=True)


class SaveRow(SQLModel, table=True):
    __tablename__ = "saves"
    __table_args__ = (Index("ix_saves_scope", "scope", "place"),)
    id: str = Field(primary_key=True)
    seq: int
    scope: str
    place: str
    doc: str = Field(sa_type=Text)


class RecheckRow(SQLModel, table=True):
    __tablename__ = "rechecks"
    observation: str = Field(primary_key=True)
    seq: int = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class LessonRow(SQLModel, table=True):
    __tablename__ = "lessons"
    id: str = Field(primary_key=True)
    state: str = Field(index=True)
    doc: str = Field(sa_type=Text)


class MessageRow(SQLModel, table=True):
    __tablename__ = "messages"
    id: str = Field(primary_key=True)
    seq: int
    sender: str | None = Field(index=True)
    recipient: str | None = Field(index=True)
    doc: str = Field(sa_type=Text)


class DesignRow(SQLModel, table=True):
    __tablename__ = "designs"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)


class HostRow(SQLModel, table=True):
    __tablename__ = "hosts"
    id: str = Field(primary_key=True)
    doc: str = Field(sa_type=Text)
