"""Defines what an attempt is told, as data. The prompt is rendered from it; a command agent gets both."""

from typing import Literal

from harness.model.base.fields import Command, Model
from harness.model.base.ids import Digest, Sha, TaskId
from harness.model.config.browser import Browser
from harness.model.config.plan import Contract
from harness.model.design.pins import Concept, Pin
from harness.model.design.studies import Reference
from harness.model.memory.messages import Message
from harness.model.memory.recalled import Memory, Recalled
from harness.model.memory.selection import Manifest
from harness.model.records.negotiation import Proposal
from harness.model.records.reports import Verdict
from harness.model.records.results import Removal
from harness.model.records.work import Exchange, Finding, Role


class GivenFile(Model):
    """A file that the owner attached to a task."""

    name: str
    digest: Digest
    file: str
    """From the folder that holds the brief."""
    is_image: bool


class Assignment(Model):
    """One task, as an attempt is told of it."""

    id: TaskId
    title: str
    brief: str
    criteria: tuple[str, ...]
    paths: tuple[str, ...]
    deliverables: tuple[str, ...] = ()
    owner_notes: tuple[str, ...]
    notes_before_edit: int = 0
    """How many of those are older than the owner's last edit of the task."""
    answers: tuple[Exchange, ...] = ()
    requests: tuple[Finding, ...] = ()
    """From people who reviewed its pull request."""
    attachments: tuple[GivenFile, ...] = ()


class Document(Model):
    path: str
    text: str


class CheckSummary(Model):
    name: str
    command: Command
    browser: Browser | None = None
    allows_known_failures: bool = False
    tests: str | None = None
    """For a reviewer, what its tests showed, in a line."""
    new_tests: dict[str, str] = {}
    """The first few, each with what it does without the change."""
    caveats: tuple[str, ...] = ()


class Picture(Model):
    name: str
    digest: Digest
    file: str
    """From the folder that holds the brief."""


class Change(Model):
    """The diff under review."""

    paths: tuple[str, ...]
    diff: str
    left_out: tuple[str, ...]
    """Files that are binary, or whose diff is too large. The reviewer is told to open them."""
    binary: tuple[str, ...] = ()
    full_diff: Digest
    weakened: tuple[str, ...] = ()
    """The tests that it seems to delete or skip."""


class Side(Model):
    """One of the changes that do not work together."""

    name: str
    change: Change
    is_gone: bool = False
    """The task was built on it, and the base no longer has it."""


class Followed(Model):
    """The task that a follow-up carries on from."""

    task: Assignment
    commit: Sha | None
    change: Change | None
    findings: tuple[Finding, ...]


class LastVerdict(Model):
    """A reviewer's own verdict on an earlier candidate, and what has changed since."""

    verdict: Verdict
    findings: tuple[Finding, ...]
    since: Change


class Negotiation(Model):
    contract: Contract
    digest: Digest
    earlier: tuple[Proposal, ...]
    """Oldest first, ending with the one on the table."""
    proposals_left: int


class Brief(Model):
    """All that one attempt is told."""

    role: Role
    purpose: Literal["draft", "audit", "answer", "consolidate"] | None = None
    """For the role `plan`, unless it is to look at a task that is out of repairs."""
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
    steered: bool = False
    """The last of the owner's notes is an instruction that the work so far does not answer."""
    stacked_on: tuple[TaskId, ...] = ()
    """The tasks whose work `base` holds, though it has not landed."""
    earlier_work: Sha | None = None
    """The commit that has been merged into a builder's worktree."""
    conflicts: tuple[str, ...] = ()
    """For a builder, the files to settle. For a reviewer, those that were settled."""
    caveats: tuple[str, ...] = ()
    """What harness noticed when it saved the work, such as files that it left out."""
    findings: tuple[Finding, ...] = ()
    advice: str | None = None
    """From a planning agent, to a builder."""
    edits: tuple[str, ...] = ()
    """How the owner has changed the task since the earlier work was done."""
    follows: tuple[Followed, ...] = ()
    recent_subjects: tuple[str, ...] = ()
    """Of the target's commits, newest first, for a builder who is to write a commit message."""
    subject_pattern: str | None = None
    commit_message: str | None = None
    """The one that the work would land with. For a builder, that of the last round."""
    wants_message: bool = False
    done_already: tuple[TaskId, ...] = ()
    """For a reviewer, the tasks whose builders say that the base meets them."""
    guards_tests: bool = False
    """A test that vanishes is a finding, unless its removal is declared."""
    needs_proof: tuple[str, ...] | None = None
    """If a test that fails without the change is required: for changes to code in these paths, or in any."""
    removals: tuple[Removal, ...] = ()
    """For a reviewer, those to accept by name. For a builder, those that are declared already."""
    logs: tuple[Digest, ...] = ()
    """The whole logs of the findings. Each is beside the brief, named by its first 12 digits and `.log`."""
    change: Change | None = None
    sides: tuple[Side, ...] = ()
    last_verdict: LastVerdict | None = None
    negotiation: Negotiation | None = None
    open_questions: tuple[str, ...] = ()
    """What the sides of its contracts left unsettled."""
    request: str | None = None
    draft: str | None = None
    correction: str | None = None
    """Why its last answer could not be used."""
    message: Message | None = None
    """The one to answer."""
    clusters: tuple[tuple[Recalled, ...], ...] = ()
    """The facts to consolidate."""
    pins: tuple[Pin, ...] = ()
    """The designs that cover the work."""
    pictures: tuple[Picture, ...] = ()
    """For a reviewer, what the browser checks saw. For a designer, the references."""
    references: tuple[Reference, ...] = ()
    other_designs: tuple[Concept, ...] = ()
    """The owner's, which a designer is to keep away from."""
    memory: Memory = Memory()
    manifest: Manifest | None = None
    """What was on offer, and why each was included or left out."""

    @property
    def form(self) -> str:
        """The name of its prompt."""
        return self.purpose or self.role

    @property
    def points(self) -> list[str]:
        """What a reviewer with no tools gives evidence for: each criterion, or the title of a task that has none."""
        return [point for task in self.tasks for point in task.criteria or (task.title,)]

    @property
    def answer_form(self) -> str:
        """The name of the shape of its answer."""
        return "review-removals" if self.role == "review" and self.removals else self.form
