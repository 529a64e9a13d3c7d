"""Defines what `decide` is given, and the steps that it can return."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from harness.model.base.ids import ContractId, Digest, OperationId, Sha, TaskId, digest
from harness.model.config.plan import Contract
from harness.model.config.policy import Base
from harness.model.records.availability import Availability
from harness.model.records.hosts import Host
from harness.model.records.negotiation import NegotiationState
from harness.model.records.spend import Grant, Spend
from harness.model.records.work import Actor, CheckRun, Operation, Preview, Review, Role, Stack
from harness.model.scheduling.build_base import BuildBase, choose_build_base
from harness.model.scheduling.overlap import Contention, Footprint, Rates
from harness.model.scheduling.priority import Chains
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Alert, Hold, Question, Task

DestinationKind = Literal["target", "preview", "pull-request"]
_NO_STACK = Stack()


@dataclass(frozen=True)
class Snapshot:
    """All that one decision is made from."""

    now: float
    base: Base
    workers: int
    installed: frozenset[str]
    changesets: tuple[Changeset, ...]
    reviews: Mapping[Digest, tuple[Review, ...]]
    running: tuple[Operation, ...]
    spent: Spend
    availability: Mapping[str, Availability]
    subscribed: frozenset[str] = frozenset()
    """The agents whose use is not billed."""
    preview: Preview | None = None
    negotiations: Mapping[ContractId, NegotiationState] = field(default_factory=dict)
    """Of the contracts that are not agreed, and whose sides could start."""
    standalone_grants: tuple[Grant, ...] = ()
    """Held by attempts that are for no task."""
    lane_only: bool = False
    """No agent may be started."""
    hosts: tuple[Host, ...] = ()
    """With any, no attempt or check is run by the controller itself."""
    lookaheads: tuple[Operation, ...] = ()
    """Those that open tasks name, running or ended."""
    landed: Mapping[TaskId, Sha] = field(default_factory=dict)
    """Of the tasks that those were tested on, or that others are stacked on, each that has landed, and as what."""
    chains: Chains | None = None
    """Of the whole board, where `changesets` leave its backlog out."""
    footprints: Mapping[TaskId, Footprint] = field(default_factory=dict)
    rates: Rates = field(default_factory=dict)
    """What has been learned of the paths in those footprints."""
    left_out: tuple[Changeset, ...] = ()
    """Those that this run does not work on."""

    @cached_property
    def build_base(self) -> BuildBase:
        return choose_build_base(
            self.base, self.preview, (task for changeset in self.changesets for task in changeset.tasks)
        )

    @cached_property
    def open_pulls(self) -> int:
        return sum(bool(each.pull and each.pull.state == "open") for each in (*self.changesets, *self.left_out))

    def base_for(self, step: "Start") -> Base:
        """Return the base that a step works on."""
        return step.onto if isinstance(step, RunTrain) else self.build_base.base

    @property
    def terms(self) -> Digest:
        """A digest that changes when the policy does, or the agents that are installed."""
        return digest([self.base.policy_digest, sorted(self.installed)])

    def availability_of(self, agent: str) -> Availability:
        return self.availability.get(agent) or Availability()


@dataclass(frozen=True)
class _Step:
    tasks: tuple[Task, ...]
    """As they were when the step was decided. If one has moved since, the step is refused."""
    reason: str


@dataclass(frozen=True)
class Attempt(_Step):
    """A step that starts an agent."""

    changeset: Changeset
    role: Role
    agent: Actor
    grant: Grant
    contract: Contract | None = None
    """What is to be negotiated."""
    host: str | None = None
    stack: Stack = _NO_STACK


@dataclass(frozen=True)
class RunChecks(_Step):
    """A step that runs a changeset's checks before its review."""

    changeset: Changeset
    host: str | None = None
    stack: Stack = _NO_STACK


@dataclass(frozen=True)
class RunTrain(_Step):
    """A step that tests changesets together, and delivers them to the target, the preview or a pull request."""

    changesets: tuple[Changeset, ...]
    onto: Base
    to: DestinationKind
    under: tuple[TaskId, ...]
    """The previewed tasks that `onto` holds."""
    failed: CheckRun | None = None
    """What its lookahead found."""


@dataclass(frozen=True)
class LookAhead(_Step):
    """A step that tests the next train on top of the one in flight."""

    changesets: tuple[Changeset, ...]
    behind: tuple[Changeset, ...]


@dataclass(frozen=True)
class Enqueue(_Step):
    """A step that queues an approved changeset for the lane."""

    changeset: Changeset


@dataclass(frozen=True)
class SendBack(_Step):
    """A step that returns a rejected changeset to its builders."""

    changeset: Changeset
    review: Review


@dataclass(frozen=True)
class VoidChecks(_Step):
    """A step that makes a changeset pass its checks again."""


@dataclass(frozen=True)
class MoveOff(_Step):
    """A step that takes a changeset off tasks that it only overlapped."""

    others: tuple[TaskId, ...]


@dataclass(frozen=True)
class Defer(_Step):
    """A step that records why a queued changeset cannot have a pull request yet."""


@dataclass(frozen=True)
class AskOwner(_Step):
    question: Question


@dataclass(frozen=True)
class WithdrawQuestion(_Step):
    pass


@dataclass(frozen=True)
class PutOnHold(_Step):
    hold: Hold


Start = Attempt | RunChecks | RunTrain | LookAhead
"""Steps that become operations."""
Conclusion = Enqueue | SendBack | VoidChecks | MoveOff | Defer | AskOwner | WithdrawQuestion | PutOnHold
"""Steps that are one ledger write."""
Step = Start | Conclusion


@dataclass(frozen=True)
class Wait:
    """Why a task has no step now, and when to look again."""

    reason: str
    until: float | None = None
    is_stuck: bool = False
    """It lasts until the owner acts, though the task has no question, and others could go on meanwhile."""
    path: str | None = None
    behind: TaskId | None = None
    """The task that has that path."""


@dataclass(frozen=True)
class Decision:
    """The steps to take, the operations to stop, and why the other tasks wait."""

    steps: tuple[Step, ...]
    stop: tuple[OperationId, ...]
    waits: Mapping[TaskId, Wait]
    wake_at: float | None
    out_of_budget: Alert | None = None
    lacks_host: Alert | None = None
    contention: Contention = field(default_factory=lambda: Contention({}, workers=1), compare=False)
    """What new builds must wait for, once these steps have been taken."""
