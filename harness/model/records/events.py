"""Everything that the ledger can record. A stored event never changes, so a field here never does either.

A new optional field needs nothing more. Any other change takes a new `version`, and the old one stays readable.
"""

from typing import TYPE_CHECKING, Annotated, Literal, Union

from pydantic import Field

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import ClaimId, ContractId, Digest, OperationId, Sha, TaskId
from harness.model.config.plan import Contract, Obligation, TaskSpec
from harness.model.design.pins import Concept, Pin
from harness.model.design.studies import Reference
from harness.model.gate.measures import Answer, Case, Measure
from harness.model.memory.facts import Fact
from harness.model.memory.handoffs import Recheck, Save
from harness.model.memory.lessons import Lesson
from harness.model.memory.messages import Message
from harness.model.records.hosts import Host
from harness.model.records.negotiation import Acceptance, Proposal
from harness.model.records.origins import Origin
from harness.model.records.pull import Backoff, Pull
from harness.model.records.reports import Usage
from harness.model.records.results import FlakyMark, Sample
from harness.model.records.spend import Spend
from harness.model.records.work import (
    Candidate,
    Checked,
    CheckRun,
    Claim,
    Exchange,
    Finding,
    Landing,
    Launch,
    Operation,
    Output,
    Placement,
    Preview,
    Review,
    Session,
    Work,
)
from harness.model.tasks.task import Alert, Charge, DerivedStatus, Hold, Question


class Event(Model):
    """Something that happened, and the tasks that it concerns."""

    version: Literal[1] = 1
    tasks: tuple[TaskId, ...] = ()
    type: str


# The plan


class TargetSet(Event):
    type: Literal["target.set"] = "target.set"
    target: Exact


class TargetSeen(Event):
    """Where the target stood when a controller first worked on it."""

    type: Literal["target.seen"] = "target.seen"
    ref: Exact
    commit: Sha


class ObligationRecorded(Event):
    type: Literal["obligation.recorded"] = "obligation.recorded"
    obligation: Obligation


class ObligationDeferred(Event):
    type: Literal["obligation.deferred"] = "obligation.deferred"
    obligation: Exact
    why: str


class TaskAdded(Event):
    type: Literal["task.added"] = "task.added"
    spec: TaskSpec
    part_of: TaskId | None = None
    undoes: tuple[TaskId, ...] = ()
    by_checklist: bool = False


class TaskEdited(Event):
    type: Literal["task.edited"] = "task.edited"
    spec: TaskSpec
    restart: bool
    by_checklist: bool = False
    planned: TaskSpec | None = None
    """The task as its plan has it, if the owner's edits make it differ."""


class TaskImported(Event):
    """What a task list last asked of a task. By this, the task is found again when the list has changed."""

    type: Literal["task.imported"] = "task.imported"
    origin: Origin


class TaskReplanned(Event):
    type: Literal["task.replanned"] = "task.replanned"
    decision: Literal["rebrief", "split", "escalate"]
    advice: str
    parts: tuple[TaskId, ...] = ()
    handed_on: Spend = Spend()
    """The budget that went to its parts."""


# Contracts


class ContractRecorded(Event):
    type: Literal["contract.recorded"] = "contract.recorded"
    contract: Contract


class ContractProposed(Event):
    type: Literal["contract.proposed"] = "contract.proposed"
    proposal: Proposal
    by: Exact
    open_questions: tuple[str, ...] = ()


class ContractAccepted(Event):
    type: Literal["contract.accepted"] = "contract.accepted"
    contract: ContractId
    acceptance: Acceptance
    open_questions: tuple[str, ...] = ()


class ContractAgreed(Event):
    type: Literal["contract.agreed"] = "contract.agreed"
    contract: Contract
    acceptances: tuple[Acceptance, ...]
    outdated: tuple[TaskId, ...] = ()
    """The sides whose work was for other terms, and must be looked at again."""
    why: str | None = None


class ContractRetired(Event):
    type: Literal["contract.retired"] = "contract.retired"
    contract: ContractId
    why: str | None = None


# A task's state, and the owner's decisions


class TaskMoved(Event):
    """A task's state, or the reason for it, has changed."""

    type: Literal["task.moved"] = "task.moved"
    standing: DerivedStatus


class TaskAsked(Event):
    """A task has stopped with a question."""

    type: Literal["task.asked"] = "task.asked"
    question: Question


class QuestionLapsed(Event):
    type: Literal["question.lapsed"] = "question.lapsed"
    why: str


class TaskHeld(Event):
    type: Literal["task.held"] = "task.held"
    hold: Hold | None


class TaskAnswered(Event):
    type: Literal["task.answered"] = "task.answered"
    exchange: Exchange


class TaskSteered(Event):
    """The owner adds an instruction, which a builder must see before the task can land."""

    type: Literal["task.steered"] = "task.steered"
    text: str
    attempt: OperationId | None = None
    """The running build that is sent it in mid-turn, and so keeps its claim."""
    message: str | None = None
    """The id under which it is sent."""


class TaskTaken(Event):
    """The owner takes a task from its builder, or back from the gate. Their claim follows."""

    type: Literal["task.taken"] = "task.taken"


class TaskRetried(Event):
    type: Literal["task.retried"] = "task.retried"
    why: str | None = None


class TaskCancelled(Event):
    type: Literal["task.cancelled"] = "task.cancelled"
    why: str | None = None


class TaskClosed(Event):
    """A task counts as landed with no commit of its own, since the target holds what it asks for."""

    type: Literal["task.closed"] = "task.closed"
    commit: Sha
    """The target at that time."""
    why: str


class WorkDiscarded(Event):
    """The next build starts from the base. The earlier work stays under its refs."""

    type: Literal["work.discarded"] = "work.discarded"


class DecisionWithdrawn(Event):
    """The owner takes back a cancel, a retry or a rejection. The other fields are the task's, as they were before."""

    type: Literal["decision.withdrawn"] = "decision.withdrawn"
    decision: int
    """The number of its event."""
    cancelled: bool
    question: Question | None
    owes_build: bool
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]


# Claims and work


class ClaimGranted(Event):
    type: Literal["claim.granted"] = "claim.granted"
    claim: Claim


class ClaimReleased(Event):
    type: Literal["claim.released"] = "claim.released"
    why: str | None = None
    keeps_resources: bool = False


class WriteRefused(Event):
    """A write came with a claim that was not live, and was refused."""

    type: Literal["write.refused"] = "write.refused"
    claim: ClaimId | None
    why: str


class WorkSaved(Event):
    type: Literal["work.saved"] = "work.saved"
    work: Work
    continues: bool
    """Whether the next build starts from it. Work that was overtaken is only kept."""


class WorkLost(Event):
    """A ref of ours led to objects that git no longer has, and was dropped."""

    type: Literal["work.lost"] = "work.lost"
    ref: Exact
    commit: Sha


class CandidateSubmitted(Event):
    type: Literal["candidate.submitted"] = "candidate.submitted"
    candidate: Candidate


class FindingsRaised(Event):
    """Work is sent back to its builder."""

    type: Literal["findings.raised"] = "findings.raised"
    findings: tuple[Finding, ...]
    charge: Charge | None


# Operations and attempts


class OperationStarted(Event):
    type: Literal["operation.started"] = "operation.started"
    operation: Operation


class AttemptLaunched(Event):
    type: Literal["attempt.launched"] = "attempt.launched"
    operation: OperationId
    launch: Launch


class OutputStored(Event):
    type: Literal["output.stored"] = "output.stored"
    operation: OperationId
    output: Output


class OperationEnded(Event):
    type: Literal["operation.ended"] = "operation.ended"
    operation: OperationId
    result: str
    usage: Usage | None = None
    """Present when an agent ran, even if it reported nothing."""
    parser: str | None = None
    summary: str | None = None
    worked: bool = False
    """The agent finished its turn, whatever the work was worth."""
    charged: Spend = Spend()
    ran_out: bool = False
    run: CheckRun | None = None
    lapsed: bool = False
    ended_at: float | None = None
    """When its work ended, if that was before this event, as it is when no controller was running."""


class OutputReread(Event):
    """An attempt's stored output was parsed again, and its usage corrected."""

    type: Literal["output.reread"] = "output.reread"
    operation: OperationId
    parser: str
    usage: Usage
    replaces: Usage


class SessionKept(Event):
    """The agent's session that the next build can resume, if there is one."""

    type: Literal["session.kept"] = "session.kept"
    session: Session | None


class FailureCounted(Event):
    type: Literal["failure.counted"] = "failure.counted"
    detail: str


class OutageMet(Event):
    type: Literal["outage.met"] = "outage.met"
    detail: str


class AgentSetAside(Event):
    """An agent is not to be used for now."""

    type: Literal["agent.set-aside"] = "agent.set-aside"
    agent: Exact
    reason: str
    until: float | None
    """None means until the owner acts."""


class AgentTakenBack(Event):
    """An agent that was set aside may be used again."""

    type: Literal["agent.taken-back"] = "agent.taken-back"
    agent: Exact


# Stacks and overlap


class BuildStacked(Event):
    """A build starts on these unlanded candidates."""

    type: Literal["build.stacked"] = "build.stacked"
    on: dict[TaskId, Sha]
    base: Sha
    """The commit in which they are merged."""


class FootprintSeen(Event):
    """What a running builder has changed so far."""

    type: Literal["footprint.seen"] = "footprint.seen"
    paths: tuple[Exact, ...]


class ChangesetPlaced(Event):
    """A changeset has been merged on trial with those ahead of it."""

    type: Literal["changeset.placed"] = "changeset.placed"
    place: int
    beneath: tuple[TaskId, ...] = ()
    placement: Placement | None
    """None if it is to be repaired on top of them."""
    observed: dict[Exact, bool] = {}
    """For each path, whether it would have conflicted there if it had been built side by side with the others."""


class ChangesetMoved(Event):
    """A changeset no longer stands on these tasks. It may have relied on them, so it is checked and reviewed again."""

    type: Literal["changeset.moved"] = "changeset.moved"
    off: tuple[TaskId, ...]
    why: str


class OverlapsNoted(Event):
    """Which paths ready tasks are waiting for."""

    type: Literal["overlaps.noted"] = "overlaps.noted"
    behind: dict[Exact, TaskId]
    """Each path that is waited for now, and the task that has it."""
    waiting: dict[Exact, tuple[TaskId, ...]] = {}
    """By path, the tasks that did not wait for it before. Under the empty path are those that no longer wait."""


# The gate


class CheckRan(Event):
    type: Literal["check.ran"] = "check.ran"
    run: CheckRun
    on: str
    """What the tree was, in words."""


class TestsSampled(Event):
    """Tests were run repeatedly on one tree, to see whether they are flaky."""

    type: Literal["tests.sampled"] = "tests.sampled"
    key: Digest
    """That of the whole check on that tree."""
    on: str
    samples: dict[str, Sample]
    flaky: tuple[FlakyMark, ...] = ()


class ChangesetChecked(Event):
    type: Literal["changeset.checked"] = "changeset.checked"
    checked: Checked


class ChecksVoided(Event):
    type: Literal["checks.voided"] = "checks.voided"
    why: str


class ReviewRecorded(Event):
    type: Literal["review.recorded"] = "review.recorded"
    review: Review


class ChangesetApproved(Event):
    type: Literal["changeset.approved"] = "changeset.approved"
    subject: Digest


class ReviewersMeasured(Event):
    type: Literal["reviewers.measured"] = "reviewers.measured"
    cases: tuple[Case, ...]
    answers: dict[str, tuple[Answer, ...]]
    measures: tuple[Measure, ...]
    """Those that are sound."""
    problems: tuple[str, ...] = ()


# The lane


class PreviewSet(Event):
    """The preview has moved. The event's tasks are those that it adds, and those that it leaves out."""

    type: Literal["preview.set"] = "preview.set"
    preview: Preview

    @property
    def added(self) -> list[TaskId]:
        return [task for task in self.tasks if task in self.preview.tasks]


class PromotionAsked(Event):
    type: Literal["promotion.asked"] = "promotion.asked"
    subject: Digest
    why: str | None = None


class PromotionRefused(Event):
    type: Literal["promotion.refused"] = "promotion.refused"
    why: str


class LandingDeferred(Event):
    type: Literal["landing.deferred"] = "landing.deferred"
    why: str


class LandingDelayed(Event):
    type: Literal["landing.delayed"] = "landing.delayed"
    why: str
    until: float


class LandingOvertaken(Event):
    """The target moved before the train could land."""

    type: Literal["landing.overtaken"] = "landing.overtaken"


class RechecksCounted(Event):
    """How many times in a row the target's moves have now sent it back to the gate, or outdated its preview."""

    type: Literal["rechecks.counted"] = "rechecks.counted"
    count: int


class LandingIntended(Event):
    """The lane is about to move the target."""

    type: Literal["landing.intended"] = "landing.intended"
    landing: Landing


class LandingAbandoned(Event):
    type: Literal["landing.abandoned"] = "landing.abandoned"
    landing: Landing
    why: str


class LandingObserved(Event):
    """The target was seen to hold the landing."""

    type: Literal["landing.observed"] = "landing.observed"
    landing: Landing


class LandingReissued(Event):
    """Landed changes that the owner rebased have been checked and signed for where they now are."""

    type: Literal["landing.reissued"] = "landing.reissued"
    landing: Landing
    replaces: tuple[Sha, ...]
    """The earlier landings of those changes."""


class LandingLost(Event):
    """The target no longer holds the change that this task landed."""

    type: Literal["landing.lost"] = "landing.lost"
    question: Question


class LandingRegained(Event):
    type: Literal["landing.regained"] = "landing.regained"
    commit: Sha
    by_owner: bool = False


class TargetAudited(Event):
    """At this commit the target holds the change of every task that counts as landed."""

    type: Literal["target.audited"] = "target.audited"
    commit: Sha


class PullRecorded(Event):
    """The pull request as it now stands. A new head is the intent to push it, and one more of `merges` to merge it."""

    type: Literal["pull.recorded"] = "pull.recorded"
    pull: Pull
    change: str
    is_news: bool = False


class ForgeSetAside(Event):
    type: Literal["forge.set-aside"] = "forge.set-aside"
    rest: Backoff | None


# Memory


class FactRecorded(Event):
    """The fact as it now stands."""

    type: Literal["fact.recorded"] = "fact.recorded"
    fact: Fact
    change: Literal["added", "restated", "accepted", "superseded", "retired"]


class SourceSet(Event):
    type: Literal["source.set"] = "source.set"
    name: Exact
    folder: Exact | None
    """None takes it away."""
    seen: Exact = ""
    """Names the state of its files when they were last read."""


class HandoffSaved(Event):
    type: Literal["handoff.saved"] = "handoff.saved"
    save: Save


class ObservationRechecked(Event):
    type: Literal["observation.rechecked"] = "observation.rechecked"
    recheck: Recheck


class LessonRecorded(Event):
    """The lesson as it now stands."""

    type: Literal["lesson.recorded"] = "lesson.recorded"
    lesson: Lesson
    change: str


class LessonsMet(Event):
    """The lessons that a task's first build was given, and those that were withheld."""

    type: Literal["lessons.met"] = "lessons.met"
    given: tuple[Exact, ...]
    withheld: tuple[Exact, ...]


class MessageRecorded(Event):
    """The message as it now stands."""

    type: Literal["message.recorded"] = "message.recorded"
    message: Message


# Design


class ReferenceRecorded(Event):
    """A design's reference, which replaces any with the same id."""

    type: Literal["reference.recorded"] = "reference.recorded"
    design: Exact
    reference: Reference


class ReferenceDropped(Event):
    type: Literal["reference.dropped"] = "reference.dropped"
    design: Exact
    reference: Exact


class ConceptsOffered(Event):
    type: Literal["concepts.offered"] = "concepts.offered"
    design: Exact
    concepts: tuple[Concept, ...]
    by: Exact


class DesignPinned(Event):
    type: Literal["design.pinned"] = "design.pinned"
    pin: Pin


# The run and its machines


class BudgetRenewed(Event):
    type: Literal["budget.renewed"] = "budget.renewed"
    why: str | None = None


class AlertSet(Event):
    type: Literal["alert.set"] = "alert.set"
    id: Exact
    alert: Alert | None


class NoticeIntended(Event):
    type: Literal["notice.intended"] = "notice.intended"
    id: Exact
    text: str
    landed: tuple[TaskId, ...] | None = None
    """Only for the end of a run, whose notice the inbox could not give again."""


class NoticeEnded(Event):
    type: Literal["notice.ended"] = "notice.ended"
    id: Exact
    error: str | None
    partial: str | None = None
    """Why the command or the webhook failed, where the other delivered it."""


class ArtifactsForgotten(Event):
    type: Literal["artifacts.forgotten"] = "artifacts.forgotten"
    artifacts: tuple[Digest, ...]
    why: str


class HostRecorded(Event):
    """The host as it now stands."""

    type: Literal["host.recorded"] = "host.recorded"
    host: Host


class HostRemoved(Event):
    type: Literal["host.removed"] = "host.removed"
    host: Exact


class StopAsked(Event):
    """The owner has asked a run to end."""

    type: Literal["stop.asked"] = "stop.asked"
    run: Exact
    when: Literal["now", "drain"]


class ControllerStarted(Event):
    """A controller has taken over a shared ledger. From here on, no earlier one can write."""

    type: Literal["controller.started"] = "controller.started"
    where: str


_KINDS = {kind.model_fields["type"].default: kind for kind in Event.__subclasses__()}
if TYPE_CHECKING:
    _AnyEvent = Event
else:
    _AnyEvent = Annotated[Union[*_KINDS.values()], Field(discriminator="type")]


class Entry(Model):
    """An event at its place in the chain."""

    seq: int
    at: float
    hash: Digest
    event: _AnyEvent


class _Kind(Model, extra="ignore"):
    type: str


def read_event(body: str) -> Event:
    """Parse a stored event.

    Only its own kind's validator is built, since building them all takes longer than many a command.
    """
    if not (kind := _KINDS.get(name := _Kind.model_validate_json(body).type)):
        raise ValueError(f"there is no event {name}")
    return kind.model_validate_json(body)
