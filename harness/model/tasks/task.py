"""Defines the record of a task, and the questions and holds that can stop it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field

from harness.model.base import causes
from harness.model.base.fields import Exact, Model
from harness.model.base.ids import ClaimId, Digest, OperationId, Sha, TaskId
from harness.model.config.plan import TaskSpec
from harness.model.records.caveats import Caveat
from harness.model.records.pull import Pull
from harness.model.records.spend import Caps, Spend
from harness.model.records.work import (
    Actor,
    BuildPurpose,
    Candidate,
    Checked,
    Claim,
    Exchange,
    Finding,
    Placement,
    Session,
    Work,
)
from harness.model.tasks.states import State

Charge = Literal["repairs", "conflict_repairs"]


class Question(Model):
    """Why a task is parked. Only the owner's answer moves it."""

    kind: Literal["approval", "repairs", "failures", "budget", "builder", "contract", "lost"]
    reason: str
    next: Exact
    subject: Digest | None = None
    """If set, the question lapses when the changeset is no longer this one."""
    protected: tuple[Exact, ...] = ()
    risks: tuple[Exact, ...] = ()
    evidence: str | None = None
    caps: Caps | None = None
    """If set, the question lapses when the task's caps are no longer these."""
    for_planner: bool = False
    """An agent is asked first, in the role `plan`."""
    message: Exact | None = None
    """The builder put it to another task, in this message."""
    answerers: tuple[Exact, ...] = ()
    """The agents that can speak for that task."""
    landed: Sha | None = None
    """The landing that the target has lost."""
    reverted_by: Sha | None = None
    stored_cause: causes.BuilderAsked | causes.PullProblem | None = Field(
        None, alias="cause", exclude_if=causes.is_absent
    )

    @property
    def cause(self) -> causes.BuilderAsked | causes.PullProblem | None:
        return self.stored_cause or causes.read_question(self.kind, self.reason)

    @property
    def asked(self) -> str:
        """The builder's own words, or nothing if no builder asked it."""
        return cause.text if isinstance(cause := self.cause, causes.BuilderAsked) else ""


class Hold(Model):
    """An obstacle outside the task. It lifts without an answer, once `until` is no longer as `seen`."""

    until: Literal["base", "policy", "checkout", "move", "remote"]
    """`move` is a refusal to move the target, and lifts as `base` does."""
    seen: Exact
    reason: str
    next: str
    paths: tuple[Exact, ...] = ()
    evidence: str | None = None

    @property
    def stops_all(self) -> bool:
        """Whether no other task could land either, so that none gains by going ahead of this one."""
        return self.until == "remote" or (self.until == "checkout" and not self.paths)


class Alert(Model):
    """Something that needs the owner, and belongs to no one task."""

    reason: str
    next: str
    evidence: str | None = None


class Rework(Model):
    """Findings that send some tasks back to their builders, and the bound that this counts against."""

    findings: dict[TaskId, list[Finding]]
    charge: Charge | None = "repairs"
    """None if the tasks have only lost a race to another."""


class DerivedStatus(Model):
    """A task's state, the reason for it, and the command that moves it."""

    is_exact = True  # It must read back as it was derived, from text that has been redacted already.

    state: State
    reason: str
    next: str | None = None
    needs_owner: bool = False
    evidence: str | None = None
    blocker: TaskId | None = None
    """The parked or paused task that this one is waiting for, however indirectly."""
    is_paused: bool = Field(False, exclude_if=lambda value: not value)
    """It waits because it is paused, or its blocker is."""


_NOTHING_SPENT = Spend()
_JUST_ADDED = DerivedStatus(state=State.WAITING, reason="just added")


@dataclass(frozen=True)
class Ownership:
    """Who may write the task's work. It lasts for one claim."""

    claim: Claim | None = None
    last_claim: ClaimId | None = None
    holds_resources: bool = False

    @property
    def claim_id(self) -> ClaimId | None:
        return self.claim.id if self.claim else None

    @property
    def is_external(self) -> bool:
        """Whether someone has claimed it from outside harness."""
        return bool(self.claim and self.claim.holder.kind == "external")


@dataclass(frozen=True)
class BuildState:
    """The work so far, and what is wrong with it. It lasts for one candidate."""

    is_needed: bool = True
    """Whether a builder must run before the task can go to the gate."""
    work: Work | None = None
    """Where the next build starts."""
    session: Session | None = None
    """Of the last build attempt, if it was cut short."""
    candidate: Candidate | None = None
    findings: tuple[Finding, ...] = ()
    previewed_at: float | None = None
    """When this candidate was first previewed. Later ones may be built on it, so it keeps its place."""
    promoted: Digest | None = None
    """The changeset that the owner asked to have landed."""
    is_steered: bool = False
    """The owner has given an instruction that no candidate has been offered for."""
    interrupted: ClaimId | None = None
    """The claim of the builder that the owner last interrupted. Its files and its session are carried on."""

    @property
    def work_commit(self) -> Sha | None:
        return self.work.commit if self.work else None

    @property
    def candidate_commit(self) -> Sha | None:
        return self.candidate.commit if self.candidate else None

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths that the candidate changes."""
        return self.candidate.paths if self.candidate else ()

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What was left out of the work so far."""
        return self.work.caveats if self.work else ()


@dataclass(frozen=True)
class Stacking:
    """Where the task is among the unlanded work that it overlaps or comes after. It lasts until it lands."""

    place: int | None = None
    """Lower ones go first."""
    beneath: tuple[TaskId, ...] = ()
    """The tasks that it stands on. Some may have landed since."""
    built_on: dict[TaskId, Sha] = field(default_factory=dict, hash=False)  # Or pydantic copies the group.
    """Each task that a build of it has stood on, with the latest such candidate."""
    placement: Placement | None = None
    moves: int = 0
    """How often it has moved off a task."""
    seen: tuple[str, ...] = ()
    """What its builder has changed so far."""


@dataclass(frozen=True)
class GateState:
    """How far the candidate has come through checks and review. It lasts until its checks are voided."""

    checked: Checked | None = None
    approved: bool = False
    previewed: bool = False
    lookahead: OperationId | None = None
    """The operation that tests it early. Its train is to hold the same tasks."""


@dataclass(frozen=True)
class Delivery:
    """The way from the queue to the target."""

    remark: str | None = None
    """From the lane: why it is not landing as it was meant to."""
    not_before: float = 0
    pull: Pull | None = None
    landing: bool = False
    landed: Sha | None = None
    vouched: bool = False
    """The owner has said that the target holds its change."""
    closed: str | None = None
    """Why it counts as landed with no commit of its own."""
    own_commit: Sha | None = None

    @property
    def commit(self) -> Sha | None:
        """The commit that holds its change. `landed` is the last of its whole train."""
        return self.landed and (self.own_commit or self.landed)


@dataclass(frozen=True)
class Counters:
    """What the task has used of the policy's limits and of its budget. A retry resets them."""

    repairs: int = 0
    conflict_repairs: int = 0
    failures: int = 0
    outages: int = 0
    retests: int = 0
    rechecks: int = 0
    """Like `retests`, for returns to the gate and new previews. It counts only those in a row."""
    proposals: int = 0
    questions: int = 0
    """Those that it stopped for, and that went to another task."""
    spent: Spend = _NOTHING_SPENT


@dataclass(frozen=True)
class Replan:
    """What a planning agent made of the task. It lasts until an edit restarts the task."""

    planned: bool = False
    """A planning agent has had its one look."""
    advice: str | None = None
    parts: tuple[TaskId, ...] = ()
    """Split off from it by that agent. They land first."""


@dataclass(frozen=True)
class History:
    """What is remembered for as long as the task exists."""

    builders: tuple[Actor, ...] = ()
    notes: tuple[str, ...] = ()
    """What the owner said when sending it back, or steering it."""
    steers: int = 0
    requests: tuple[Finding, ...] = ()
    """What people asked for on its pull request."""
    answers: tuple[Exchange, ...] = ()
    submitted: Work | None = None
    """The commits that a person last offered for it."""
    in_plan: TaskSpec | None = None
    """The task as its plan has it, while the owner's edits make it differ."""
    round: int = 1
    failed_rounds: int = 0
    """Rounds sent back for the work's own fault."""
    failed_by: str = ""
    """Who built the last of those."""
    first_build: OperationId | None = None
    """The attempt whose work was, or is to be, judged first."""
    last_failure: str | None = None
    stops: int = 0
    """Attempts in a row that ran out of their allowance."""
    cost_usd: float | None = None
    unpriced_attempts: int = 0


@dataclass(frozen=True)
class Task:
    """The record of one task, built from its events. The fields that are reset together form a group."""

    spec: TaskSpec
    position: int
    part_of: TaskId | None = None
    version: int = 0
    status: DerivedStatus = _JUST_ADDED
    since: float = 0

    cancelled: bool = False
    question: Question | None = None
    hold: Hold | None = None

    ownership: Ownership = Ownership()
    build: BuildState = BuildState()
    stack: Stacking = Stacking()
    gate: GateState = GateState()
    delivery: Delivery = Delivery()
    counters: Counters = Counters()
    replan: Replan = Replan()
    history: History = History()

    @property
    def id(self) -> TaskId:
        return self.spec.id

    @property
    def planned_spec(self) -> TaskSpec:
        """The task as it was last loaded, without the owner's edits."""
        return self.history.in_plan or self.spec

    @property
    def lost(self) -> Sha | None:
        """Its landed commit, while the owner is asked about the target having lost it."""
        return self.question.landed if self.question and not self.cancelled else None

    @property
    def state(self) -> State:
        return self.status.state

    @property
    def is_in_line(self) -> bool:
        """Whether it has a place among the unlanded work, and has not stopped."""
        has_stopped = self.spec.paused or self.state in (State.PARKED, State.CANCELLED)
        return self.stack.place is not None and not has_stopped

    @property
    def is_delivered(self) -> bool:
        """Whether every new base holds its work: it has landed, or is in the preview."""
        return bool(self.delivery.landed or self.gate.previewed)

    def was_built_on(self, others: Iterable[str]) -> bool:
        """Tell whether any of these tasks was ever beneath a build of this one."""
        return not self.stack.built_on.keys().isdisjoint(others)

    @property
    def next_purpose(self) -> BuildPurpose:
        """What its next build is for."""
        if self.history.round == 1 and not self.build.candidate:
            return "first"
        latest = self.build.findings[:1]
        return "conflict" if any(each.is_about_other_work for each in latest) else "repair"

    @property
    def builder(self) -> Actor | None:
        """Who is building it, or else who last did."""
        claim, work = self.ownership.claim, self.build.work
        return claim.holder if claim else work.author if work else None
