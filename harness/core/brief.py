"""What an attempt is told, as data. The prompt is this, rendered; a command agent gets both."""

from harness.core.ids import Digest, Sha, TaskId
from harness.core.model import Command, Model
from harness.core.plan import Contract
from harness.core.records import Exchange, Finding, Role


class Assignment(Model):
    id: TaskId
    title: str
    brief: str
    criteria: tuple[str, ...]
    paths: tuple[str, ...]
    owner_notes: tuple[str, ...]
    answers: tuple[Exchange, ...] = ()


class Document(Model):
    path: str
    text: str


class CheckSummary(Model):
    name: str
    command: Command


class Change(Model):
    """The diff under review."""

    paths: tuple[str, ...]
    diff: str
    left_out: tuple[str, ...]
    """Files that are binary, or whose diff is too large. The reviewer is told to open them."""
    full_diff: Digest
    weakened: tuple[str, ...] = ()
    """The tests that it seems to delete or skip."""


class Brief(Model):
    role: Role
    round: int
    base: Sha
    tasks: tuple[Assignment, ...]
    contracts: tuple[Contract, ...]
    context: tuple[Document, ...]
    checks: tuple[CheckSummary, ...]
    """For a builder, those that its work will face. For a reviewer, those that it passed."""
    paths: tuple[str, ...] = ()
    """What policy lets any task change. A task's own `paths` narrow it."""
    protected: tuple[str, ...] = ()
    resumed: bool = False
    """The builder has the history of an attempt that was cut short."""
    earlier_work: Sha | None = None
    """The commit that has been merged into a builder's worktree."""
    conflicts: tuple[str, ...] = ()
    """For a builder, the files to settle. For a reviewer, those that were settled."""
    findings: tuple[Finding, ...] = ()
    advice: str | None = None
    """From a planning agent, to a builder."""
    change: Change | None = None
