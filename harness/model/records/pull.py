"""Defines a pull request as the ledger knows it, and what a forge says about one."""

from dataclasses import dataclass
from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import Digest, Sha, TaskId

STATUS = "harness/receipt"
VERIFY_JOB = "harness-receipt"


class Head(Model):
    """A commit that the lane has tested and signed for, to be the head of a pull request."""

    commit: Sha
    base: Sha
    receipt: Digest
    subject: Digest
    at: float
    theirs: Sha | None = None
    """A person's push that it is built on."""


class Pull(Model):
    """A changeset's pull request, for as long as its tasks are the same. Repairs and refreshes add heads."""

    branch: Exact
    remote: Exact
    target: Exact
    tasks: tuple[TaskId, ...]
    heads: tuple[Head, ...]
    state: Literal["open", "closed", "merged", "done"] = "open"
    """A closed one is still watched. A merged one is done once its receipt, comment and issues are up to date."""
    number: int | None = None
    url: Exact | None = None
    earlier: tuple[int, ...] = ()
    """The numbers of those that were closed, on this branch."""
    pushed: Sha | None = None
    """The last of its heads to reach the branch."""
    theirs: Sha | None = None
    """The last commit that a person pushed there."""
    tip: Sha | None = None
    """Whichever of those two came last."""
    pushes: dict[Sha, Digest] = {}
    """The changeset that each push became."""
    blamed: Sha | None = None
    """The head whose failed checks have been sent to its builder."""
    due: bool = False
    """It is to be tested again, on the base as it now is."""
    approved: bool = False
    heard: tuple[int, ...] = ()
    """The reviews whose requests have become findings."""
    comment: int | None = None
    shown: dict[str, Digest] = {}
    """What its description, comment and status were last set to."""
    waits: str = "is being opened"
    needs_owner: bool = False
    stuck: bool = False
    """It cannot be merged as things are, so it holds no other up."""
    merges: int = 0
    """Requests to merge its latest head."""
    refused_at: Digest | None = None
    """Of its head, reviews and state when the forge last refused to merge it. If they change, it is asked again."""
    blocked: str | None = None
    """What the forge then said, if only a person can meet that."""
    failures: int = 0
    landed: Sha | None = None
    landed_receipt: Digest | None = None

    @property
    def head(self) -> Head:
        return self.heads[-1]

    @property
    def name(self) -> str:
        return f"pull request #{self.number}" if self.number else "its pull request"

    def find_head(self, commit: str | None) -> Head | None:
        return next((head for head in self.heads if head.commit == commit), None)

    def expects(self, tip: Sha) -> bool:
        """Tell whether the branch is as harness left it, or at a head whose push a crash kept from being recorded."""
        commits = [head.commit for head in self.heads]
        return tip == self.tip or tip in commits[commits.index(self.pushed) + 1 if self.pushed else 0 :]

    def offers(self, subject: Digest) -> bool:
        """Tell whether it is open with this changeset as its head, so that the lane has nothing more to do."""
        return self.state == "open" and not self.due and (self.head.subject, self.head.theirs) == (subject, self.theirs)


class Backoff(Model):
    """Why the forge is not being asked, and until when."""

    reason: str
    until: float | None
    """None means until the next run."""
    outages: int


@dataclass(frozen=True)
class SeenPull:
    """A pull request, as the forge reports it."""

    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    branch: str
    head: Sha
    target: str
    author: str
    merge_commit: Sha | None
    is_blocked: bool = False
    """It is a draft, or some rule of the branch is not met."""


@dataclass(frozen=True)
class SeenReview:
    """A person's review, as the forge reports it."""

    id: int
    user: str
    state: Literal["approved", "changes", "dismissed", "other"]
    commit: str
    text: str
    counts: bool = False
    """The forge itself says that this person's verdict counts."""


@dataclass(frozen=True)
class SeenCheck:
    """The latest run of one named check on one commit, as the forge reports it."""

    state: Literal["success", "failure", "pending", "other"]
    """`other` has ended without a result, as when it is cancelled. One that was skipped is a success."""
    detail: str = ""


@dataclass(frozen=True)
class BranchProtection:
    """What the forge requires of a merge into the target."""

    checks: tuple[str, ...] = ()
    approvals: int = 0
    up_to_date: bool = False
    """The forge will refuse our merge of a branch that is behind."""
    has_queue: bool = False
    """Pull requests go in only by the forge's own merge queue."""


@dataclass(frozen=True)
class SeenIssue:
    number: int
    title: str
    text: str
    author: str
    url: str
