"""Defines a task as the board knows it, and the changeset that it belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import ClaimId, Digest, OperationId, Sha, TaskId, digest
from harness.model.config.plan import Contract, TaskSpec
from harness.model.records.pull import Pull
from harness.model.records.spend import Caps, Spend
from harness.model.records.work import Actor, Candidate, Checked, Claim, Exchange, Finding, Session, Work
from harness.model.tasks import graph
from harness.model.tasks.states import State

Charge = Literal["repairs", "conflict_repairs"]
ASKS = " asks: "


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

    @property
    def asked(self) -> str:
        """The builder's own words, or nothing if no builder asked it."""
        return self.reason.partition(ASKS)[2] if self.kind == "builder" else ""


class Hold(Model):
    """An obstacle outside the task. It lifts without an answer, once `until` is no longer as `seen`."""

    until: Literal["base", "policy", "checkout", "move", "remote"]
    """`move` is a refusal to move the target, and lifts as `base` does."""
    seen: Exact
    reason: str
    next: str
    paths: tuple[Exact, ...] = ()
    evidence: str | None = None


class Alert(Model):
    """Something that needs the owner, and belongs to no one task."""

    reason: str
    next: str
    evidence: str | None = None


class Rework(Model):
    """Findings that send some tasks back to their builders, and the bound that this counts against."""

    findings: dict[TaskId, list[Finding]]
    charge: Charge = "repairs"


class DerivedStatus(Model):
    """A task's state, the reason for it, and the command that moves it."""

    is_exact = True  # It must read back as it was derived, from text that has been redacted already.

    state: State
    reason: str
    next: str | None = None
    needs_owner: bool = False
    evidence: str | None = None
    blocker: TaskId | None = None
    """The parked task that this one is waiting for, however indirectly."""


class Task(Model):
    """The record of one task, built from its events."""

    spec: TaskSpec
    position: int
    version: int = 0
    standing: DerivedStatus = DerivedStatus(state=State.WAITING, reason="just added")
    since: float = 0

    cancelled: bool = False
    question: Question | None = None
    hold: Hold | None = None

    claim: Claim | None = None
    last_claim: ClaimId | None = None
    holds_resources: bool = False
    owes_build: bool = True
    work: Work | None = None
    """Where the next build starts."""
    session: Session | None = None
    """Of the last build attempt, if it was cut short."""
    candidate: Candidate | None = None
    builders: tuple[Actor, ...] = ()
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    """What the owner said when sending it back. Unlike findings, these outlast a candidate."""
    requests: tuple[Finding, ...] = ()
    """What people asked for on its pull request. These outlast a candidate too."""
    answers: tuple[Exchange, ...] = ()
    planned: bool = False
    """A planning agent has had its one look."""
    advice: str | None = None
    parts: tuple[TaskId, ...] = ()
    """Split off from it by that agent. They land first."""
    part_of: TaskId | None = None

    checked: Checked | None = None
    approved: bool = False
    lookahead: OperationId | None = None
    """It is tested with the others of that operation, so its train is to be the same."""
    previewed: bool = False
    previewed_at: float | None = None
    """When this candidate first was. Later ones may rest on it, so it keeps its place."""
    promoted: Digest | None = None
    """The changeset that the owner asked to have landed."""
    remark: str | None = None
    """From the lane: why it is not landing as it was meant to."""
    not_before: float = 0
    retests: int = 0
    rechecks: int = 0
    """Like `retests`, for returns to the gate and new previews. It counts only those in a row."""
    pull: Pull | None = None
    landing: bool = False
    landed: Sha | None = None
    vouched: bool = False
    """The owner has said that the target holds its change."""

    round: int = 1
    repairs: int = 0
    conflict_repairs: int = 0
    failures: int = 0
    outages: int = 0
    failed_rounds: int = 0
    """Rounds sent back for the work's own fault. Unlike the bounds above, a retry does not reset it."""
    failed_by: str = ""
    """Who built the last of those."""
    first_build: OperationId | None = None
    """The attempt whose work was, or is to be, judged first."""
    last_failure: str | None = None
    proposals: int = 0
    questions: int = 0
    """Those that it stopped for, and that went to another task."""
    stops: int = 0
    """Attempts in a row that ran out of their allowance."""
    spent: Spend = Spend()
    """Against its budget, which a retry renews."""
    cost_usd: float | None = None
    unpriced_attempts: int = 0

    @property
    def id(self) -> TaskId:
        return self.spec.id

    @property
    def lost(self) -> Sha | None:
        """Its landed commit, while the owner is asked about the target having lost it."""
        return self.question.landed if self.question and not self.cancelled else None

    @property
    def state(self) -> State:
        return self.standing.state

    @property
    def builder(self) -> Actor | None:
        """Who is building it, or else who last did."""
        return self.claim.holder if self.claim else self.work.author if self.work else None


@dataclass(frozen=True)
class Changeset:
    """The unlanded tasks that contracts join, producers first: the order in which they are merged."""

    tasks: tuple[Task, ...]
    contracts: tuple[Contract, ...]

    @property
    def ids(self) -> tuple[TaskId, ...]:
        return tuple(task.id for task in self.tasks)

    @property
    def name(self) -> str:
        return "+".join(self.ids)

    @property
    def candidates(self) -> dict[TaskId, Candidate]:
        return {task.id: task.candidate for task in self.tasks if task.candidate}

    @property
    def commits(self) -> set[Sha]:
        """Every commit that it names and that the target may not hold."""
        parts = (part for t in self.tasks for part in (t.work, t.candidate, t.checked, t.pull and t.pull.head))
        return {part.commit for part in parts if part}

    @property
    def paths(self) -> list[str]:
        return [path for candidate in self.candidates.values() for path in candidate.paths]

    @property
    def after(self) -> tuple[TaskId, ...]:
        """The tasks that must land first."""
        return tuple(dict.fromkeys(other for task in self.tasks for other in (*task.spec.after, *task.parts)))

    @property
    def builders(self) -> set[Actor]:
        working = {task.claim.holder for task in self.tasks if task.claim}
        return working | {builder for task in self.tasks for builder in task.builders}

    @property
    def agents(self) -> list[str]:
        """The names of the agents among its builders."""
        return sorted({each.name for each in self.builders if each.kind != "external"})

    @property
    def people(self) -> list[str]:
        """The names of its builders that claimed it from outside harness."""
        return sorted({each.name for each in self.builders if each.kind == "external"})

    @cached_property
    def subject(self) -> Digest:
        """What a review binds to: the candidates, the assignments and the contracts, but not the base.

        A candidate counts by its content, so committing the same files again buys no second opinion.
        """
        candidates = {task: [work.base, work.tree] for task, work in self.candidates.items()}
        assignments = [task.spec.digest for task in self.tasks]
        return digest([candidates, assignments, sorted(contract.digest for contract in self.contracts)])

    @property
    def is_built(self) -> bool:
        return not any(task.owes_build for task in self.tasks)

    @property
    def checked(self) -> Checked | None:
        """The record of passed checks, if it is about exactly this changeset."""
        checked = self.tasks[0].checked
        if checked and checked.subject == self.subject and all(t.checked == checked for t in self.tasks):
            return checked
        return None

    @property
    def is_previewed(self) -> bool:
        return all(task.previewed for task in self.tasks)

    @property
    def pull(self) -> Pull | None:
        pull = self.tasks[0].pull
        return pull if pull and set(pull.tasks) == set(self.ids) else None

    @property
    def is_offered(self) -> bool:
        """Whether its pull request is open and up to date with it."""
        return bool(self.pull and self.pull.offers(self.subject))

    @property
    def is_promoted(self) -> bool:
        """Whether the owner has asked to land exactly this changeset from the preview."""
        return all(task.promoted == self.subject for task in self.tasks)

    def task(self, task_id: TaskId) -> Task:
        return self.tasks[self.ids.index(task_id)]

    def is_in(self, state: State) -> bool:
        return all(task.state is state for task in self.tasks)


def group_changesets(tasks: Iterable[Task], contracts: Iterable[Contract]) -> list[Changeset]:
    """Group tasks into changesets, joining those that share a contract."""
    by_id = {task.id: task for task in tasks}
    ordered = sorted(contracts, key=lambda contract: contract.id)
    node = graph.group_by_contract(by_id, ordered)
    binding = defaultdict(list)
    for contract in ordered:
        for members in {node[party] for party in contract.parties if party in node}:
            binding[members].append(contract)

    def changeset(members: graph.Node) -> Changeset:
        producers = {contract.producer for contract in binding[members]}
        in_order = sorted(members, key=lambda task: task not in producers)
        return Changeset(tuple(by_id[task] for task in in_order), tuple(binding[members]))

    return [changeset(members) for members in dict.fromkeys(node.values())]
