"""Defines the ledger's records of work: who did it, what it is, and what was found."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from harness.model.base import causes
from harness.model.base.fields import Command, Exact, Model
from harness.model.base.ids import ClaimId, Digest, OperationId, Sha, TaskId
from harness.model.base.text import format_place
from harness.model.config.kinds import AgentKind
from harness.model.records.caveats import Caveat
from harness.model.records.check_requests import CheckRequest
from harness.model.records.reports import Severity, Usage, Verdict
from harness.model.records.results import ChangedTests, Removal, Results
from harness.model.records.spend import Caps, Grant

Role = Literal["build", "review", "negotiate", "plan", "design"]
OperationKind = Literal["build", "check", "review", "negotiate", "plan", "design", "train", "lookahead"]
BuildPurpose = Literal["first", "repair", "conflict"]
Outcome = Literal["pass", "fail", "error"]


class Actor(Model):
    """An agent or a person that builds or reviews."""

    name: Exact
    family: Exact
    kind: AgentKind | Literal["external", "owner"]


class Containment(Model):
    """The sandbox and limits that were really in force around a process."""

    sandbox: str | None = None
    network: bool = True
    memory: int | None = None
    cpus: int | None = None
    why: str | None = None
    """Why there was no sandbox, where the policy would have used one."""


class Claim(Model):
    """Exclusive ownership of a task."""

    id: ClaimId
    holder: Actor


class Work(Model):
    """A commit that holds what someone wrote, on the base that they started from."""

    commit: Sha
    base: Sha
    ref: Exact
    author: Actor
    conflicts: tuple[Exact, ...] = ()
    """Where its builders were handed a conflict. The reviewer is told."""
    unsettled: tuple[Exact, ...] = ()
    """Those that a builder had not touched when it was cut short. The next is told."""
    caveats: tuple[Caveat, ...] = ()
    with_ignored: Sha | None = None
    """A commit that adds the new files which git ignores and which may be source. They go only to the next builder."""

    @property
    def refs(self) -> tuple[str, ...]:
        """The refs that keep it: its own, and then that of `with_ignored`."""
        folder = self.ref.rpartition("/")[0]
        return (self.ref, *([f"{folder}/{self.with_ignored[:12]}"] if self.with_ignored else []))


class Candidate(Work):
    """Finished work, submitted for checks and review."""

    tree: Sha
    paths: tuple[Exact, ...]
    round: int
    attempt: OperationId | None = None
    package: Digest | None = None
    containment: Containment | None = None
    message: str | None = None
    """For its commit."""
    summary: str | None = None
    """Its builder's last words."""
    not_done: tuple[str, ...] = ()
    """What its builder says that it could not do."""
    is_done_already: bool = False
    """It changes nothing, since its builder found that the base meets the task."""
    has_commits: bool = False
    """A person offered it as commits of their own, which are to land as they are."""
    removals: tuple[Removal, ...] = ()
    """The tests that its builder means to remove, rename or skip."""


class Finding(Model):
    """Something wrong with a candidate, as a check, a reviewer or the owner reports it."""

    source: Literal[
        "attempt", "report", "scope", "conflict", "check", "contract", "review", "owner", "pull-request", "forge"
    ]
    """The last two are a person's review of the pull request, and a check that the forge ran."""
    severity: Severity = "major"
    text: str
    path: str | None = None
    line: int | None = None
    output: str | None = None
    task: TaskId | None = None
    """The side that must change, where the finder could tell."""
    fails_with: tuple[TaskId, ...] = ()
    """The other tasks, where this one is sound alone."""
    commits: tuple[Sha, ...] = ()
    """Those on the base that it fails or conflicts with."""
    gone: tuple[Sha, ...] = ()
    """Those of other tasks that it was built on, and that the base no longer has."""
    log: Digest | None = None
    """The whole output of the check that failed."""

    @property
    def place(self) -> str:
        """Its file and line, or nothing."""
        return format_place(self.path, self.line)

    @property
    def is_about_other_work(self) -> bool:
        """Whether the candidate clashes with work on its base, in the text or in a check."""
        return self.source == "conflict" or bool(self.commits or self.gone)


class Attachment(Model):
    """An artifact that a browser check left."""

    kind: Literal["screenshot", "trace"]
    name: str
    digest: Digest


@dataclass(frozen=True)
class CheckResult:
    """What one run of a check found, before it is stored."""

    outcome: Outcome
    detail: str
    log: bytes
    at_fault: tuple[TaskId, ...] = ()
    exhibits: tuple[Attachment, ...] = ()
    blameless: bool = False
    is_over_memory: bool = False
    """The sandbox's cap on memory ended it."""
    exit_code: int | None = None
    """None unless it was a command that ended by itself."""
    tests: Results | None = None


class Exchange(Model):
    """A builder's question, and the owner's answer."""

    question: str
    answer: str


class CheckRun(Model):
    """The record of one check on one tree."""

    name: Exact
    command: Command
    key: Digest
    """The tree, the check and the set-up: a pass is reused only when all three match."""
    tree: Sha
    outcome: Outcome
    detail: str
    seconds: float
    log: Digest
    at_fault: tuple[TaskId, ...] = ()
    modified: tuple[str, ...] = ()
    """Tracked files that the check or its set-up changed. The changes were discarded."""
    flaky: bool = False
    """It passed only after failing on this same tree."""
    containment: Containment = Containment()
    exhibits: tuple[Attachment, ...] = ()
    pin: str | None = None
    """The one that its pages were compared with."""
    blameless: bool = False
    """It is an error of the machine's or the policy's, which no builder could fix."""
    tests: Results | None = None
    stored_cause: causes.SetupFailure | None = Field(None, alias="cause", exclude_if=causes.is_absent)

    @property
    def cause(self) -> causes.SetupFailure | None:
        return self.stored_cause or causes.read_check(self.detail)


class Checked(Model):
    """A changeset, merged onto a base, that passed scope and checks under one policy."""

    subject: Digest
    policy: Digest
    base: Sha
    commit: Sha
    protected: tuple[Exact, ...]
    runs: tuple[CheckRun, ...]
    weakened: tuple[str, ...] = ()
    """The tests that it deletes or skips."""
    risks: dict[str, str] = {}
    """Each risk rule that it meets, and how."""
    rewrites: tuple[Exact, ...] = ()
    """The reviewers whose own program it changes. They are not run on it."""
    opaque: tuple[str, ...] = ()
    """The changed files whose content no diff shows: binary ones, and those in Git LFS."""
    tests: tuple[ChangedTests, ...] = ()
    removals: tuple[Removal, ...] = ()
    """The declared ones that took effect. Each must be accepted by name."""


class Review(Model):
    """One reviewer's verdict on an exact changeset."""

    subject: Digest
    reviewer: Actor
    verdict: Verdict
    summary: str | None = None
    findings: tuple[Finding, ...] = ()
    attempt: OperationId | None = None
    package: Digest | None = None
    model: str | None = None
    containment: Containment | None = None
    prompt: Digest | None = None
    """Of the reviewer's instructions, apart from what they were filled in with."""
    base: Sha | None = None
    commit: Sha | None = None
    unseen: tuple[str, ...] = ()
    """Changed files that the reviewer had no way to read."""
    missed_code: bool = False
    """Some of those are text, so its approval needs the owner's beside it."""
    identity: Digest | None = None
    """Of the agent as the machine that ran it defines it."""
    appointed: Digest | None = None
    """Of the agent as the controller defined it. A host's own settings may differ."""
    protected: tuple[Exact, ...] = ()
    """The protected paths that the owner was shown."""
    risks: tuple[Exact, ...] = ()
    overrules: bool = False
    """The owner's verdict stands in place of the models'."""
    accepted_removals: tuple[str, ...] = ()


class Session(Model):
    """A vendor's own record of a conversation, which a later attempt can take up."""

    agent: Exact
    id: Exact
    cost_usd: float = 0
    """What the vendor has reported for it so far."""
    tokens: Usage = Usage()
    host: Exact | None = None
    folder: Exact | None = None
    """The worktree's path when it began, if it can be resumed only there."""


class Launch(Model):
    """What an agent was given."""

    package: Digest
    prompt: Digest
    worktree: Exact
    base: Sha
    commit: Sha
    conflicts: tuple[Exact, ...] = ()
    resumes: Session | None = None
    model: str | None = None
    """The one that it was set to use, if that is known."""
    containment: Containment = Containment()


class Output(Model):
    """What an agent printed and wrote, stored before anything was made of it."""

    stdout: Digest
    stderr: Digest
    report: Digest | None
    tally: Digest | None = None
    exit: dict[str, Any]
    """The runner's exit record."""
    ended_at: float | None = None
    """When the agent ended, if nothing was waiting for it then."""

    @property
    def artifacts(self) -> tuple[Digest, ...]:
        return tuple(filter(None, (self.stdout, self.stderr, self.report, self.tally)))


class Stack(Model):
    """The unlanded candidates that an operation merges onto its base, lowest first."""

    layers: dict[TaskId, Sha] = {}
    optional: tuple[TaskId, ...] = ()
    """Those that its changeset only overlaps, and does not yet stand on. They are left out if they do not merge."""


class Placement(Model):
    """What a trial merge found of one version of a changeset: it merges with all that is ahead of it."""

    subject: Digest
    on: dict[TaskId, Sha] = {}
    """The candidates that it stood on."""
    needs: tuple[TaskId, ...] = ()
    """Those of them that it cannot do without."""
    needs_owner: bool = False
    """The owner must approve it, so nothing stands on it before it lands."""
    is_followable: bool = False
    """The tasks that come after it need not wait for it to land."""


class Operation(Model):
    """Something that the controller set out to do. One that has an agent is an attempt."""

    id: OperationId
    kind: OperationKind
    reason: str
    versions: dict[TaskId, int]
    started_at: float
    base: Sha
    subject: Digest | None = None
    claim: ClaimId | None = None
    agent: Actor | None = None
    identity: Digest | None = None
    """Of that agent's definition, for a review."""
    grant: Grant = Grant(allowance=Caps())
    launch: Launch | None = None
    output: Output | None = None
    ended_at: float | None = None
    result: str | None = None
    usage: Usage = Usage()
    parser: str | None = None
    above: Sha | None = None
    """If `base` is a preview, the target's commit."""
    host: Exact | None = None
    order: CheckRequest | None = None
    run: CheckRun | None = None
    """What came of its order, or what a lookahead failed."""
    behind: tuple[TaskId, ...] = ()
    """What a lookahead takes to have landed."""
    stack: Stack | None = None
    purpose: BuildPurpose | None = None
    predicted: tuple[Exact, ...] = ()
    """The footprint that a first build was scheduled by."""
    lapsed: bool = False
    """It was given up when its host's lease ran out, and that host has not been heard from about it."""

    @property
    def is_open(self) -> bool:
        """Whether its host may still report on it: it has not ended, or it ended only because a lease ran out."""
        return self.lapsed or not self.ended_at

    @property
    def tasks(self) -> tuple[TaskId, ...]:
        return tuple(self.versions)


class Landing(Model):
    """One move of the target, and the tasks that it lands."""

    target: Exact
    base: Sha
    commit: Sha
    tree: Sha
    receipt: Digest | None
    """None only where a person merged something that could not be given one."""
    tasks: tuple[TaskId, ...]
    remote: Exact | None = None
    pull: int | None = None
    own_commits: dict[TaskId, Sha] = {}
    """The last commit of each task, where it lands several changesets."""


class Preview(Model):
    """Queued changesets, tested together on a commit of the target and shown to the owner."""

    base: Sha
    commit: Sha
    tasks: tuple[TaskId, ...]
