"""The next steps for the whole board, as a pure function of a snapshot. No model is consulted."""

from collections import Counter
from collections.abc import Mapping
from typing import assert_never

from harness.core import graph, routing, verdicts
from harness.core.ids import POLICY_FILE, ClaimId, TaskId
from harness.core.records import Claim, Operation
from harness.core.standing import RUN, resource_conflict, resource_in_use
from harness.core.states import IN_GATE, State
from harness.core.steps import (
    AskOwner,
    Build,
    Conclusion,
    Decision,
    Enqueue,
    PutOnHold,
    RunChecks,
    RunReview,
    RunTrain,
    SendBack,
    Snapshot,
    Start,
    VoidChecks,
    Wait,
)
from harness.core.task import Changeset, Hold, Question, Task
from harness.core.text import count, listing

AGEING = 600.0
"""Seconds of waiting that are worth one point of priority, so that no task starves."""

Step = Start | Conclusion


def decide(snapshot: Snapshot) -> Decision:
    board = _Board(snapshot)
    for changeset in in_order(snapshot.changesets, snapshot.now):
        board.consider(changeset)
    board.form_train()
    current = {task.id: changeset for changeset in snapshot.changesets for task in changeset.tasks}
    return Decision(
        steps=tuple(board.steps),
        stop=tuple(op.id for op in snapshot.running if not is_wanted(op, current.get(op.tasks[0]))),
        waits=board.waits,
        wake_at=min((wait.until for wait in board.waits.values() if wait.until), default=None),
    )


def in_order(changesets: tuple[Changeset, ...], now: float) -> list[Changeset]:
    """Work in the gate before new work; then by aged priority, longest chain, and place in the plan.

    One that met an outage goes behind those that have not: it may itself be what the provider fails on.
    """
    specs = {task.id: task.spec for changeset in changesets for task in changeset.tasks}
    chain = graph.chain_lengths(specs, (c for changeset in changesets for c in changeset.contracts))

    def rank(changeset: Changeset) -> tuple[float, ...]:
        urgency = max(task.spec.priority + max(now - task.since, 0) // AGEING for task in changeset.tasks)
        position = min(task.position for task in changeset.tasks)
        outages = max(task.outages for task in changeset.tasks)
        return (outages, not changeset.is_built, -urgency, -chain[changeset.ids[0]], position)

    return sorted(changesets, key=rank)


def is_wanted(operation: Operation, changeset: Changeset | None) -> bool:
    """Whether an operation's result could still be used. `changeset` is its first task's, as it is now."""
    if operation.kind == "train":
        return True  # Its other changesets may still land, and each is confirmed before the target moves.
    if changeset is None:
        return False
    if operation.kind == "build":
        return any(task.claim and task.claim.id == operation.claim for task in changeset.tasks)
    stage = State.CHECKING if operation.kind == "check" else State.REVIEWING
    return changeset.subject == operation.subject and changeset.is_in(stage)


def next_build(task: Task, changeset: Changeset, snapshot: Snapshot, busy: Mapping[str, int]) -> Step | Wait:
    policy = snapshot.base.policy
    wanted = [task.spec.agent] if task.spec.agent else policy.roles.build
    builders = [verdicts.actor(name, policy) for name in wanted if name in snapshot.installed]
    if not builders:
        reason = f"no builder is installed (tried {listing(wanted)})" if wanted else "policy names no builder"
        return _hold((task,), snapshot, reason, "harness doctor" if wanted else f"harness claim {task.id} --as NAME")
    if not task.spec.agent:
        builders = [builder for builder in builders if routing.qualifies(policy.agents[builder.name], task.spec)]
    if not builders:
        skills = f" and the skills {listing(task.spec.needs)}" if task.spec.needs else ""
        return _hold((task,), snapshot, f"no installed builder has level {task.spec.difficulty}{skills}", RUN)
    reviewable = [
        builder
        for builder in builders
        if verdicts.can_be_reviewed({builder, *changeset.builders}, policy, snapshot.installed)
    ]
    if not reviewable:
        return _no_reviewer((task,), snapshot, [builders[0].name])
    if isinstance(route := routing.route_build(task, reviewable, snapshot, busy), Wait):
        return route
    need = "it is ready" if task.round == 1 else f"round {task.round} is owed"
    return Build((task,), route.reason(need), changeset, route.agent)


def next_in_gate(changeset: Changeset, snapshot: Snapshot, busy: Mapping[str, int]) -> Step | Wait | None:
    """None once the changeset is queued, and still has a right to be."""
    tasks, policy, checked = changeset.tasks, snapshot.base.policy, changeset.checked
    if not checked:
        return RunChecks(tasks, "checks are owed", changeset)
    if checked.policy != snapshot.base.policy_digest:
        return VoidChecks(tasks, "the policy changed")
    if changeset.is_in(State.QUEUED):
        return None
    reviews = snapshot.reviews.get(changeset.subject, ())
    match tally := verdicts.tally(changeset, reviews, checked.protected, policy):
        case verdicts.Rejected(review):
            return SendBack(tasks, f"{review.reviewer.name} rejected it", changeset, review)
        case verdicts.ReviewOwed(approvers):
            panel = verdicts.panel(changeset.builders, approvers, policy, snapshot.installed)
            if not panel:
                return _no_reviewer(tasks, snapshot, sorted(builder.name for builder in changeset.builders))
            if isinstance(route := routing.route_review(tasks[0].failures, panel, snapshot, busy), Wait):
                return route
            return RunReview(tasks, route.reason("a review is owed"), changeset, route.agent)
        case verdicts.OwnerOwed(protected):
            reason = f"it changes protected files: {listing(protected)}"
            next = f"harness approve {tasks[0].id}"
            question = Question(kind="approval", reason=reason, next=next, protected=protected)
            return AskOwner(tasks, reason, question.but(subject=changeset.subject))
        case verdicts.Approved():
            return Enqueue(tasks, "it has every approval", changeset)
    assert_never(tally)


def _hold(tasks: tuple[Task, ...], snapshot: Snapshot, reason: str, next: str) -> PutOnHold:
    hold = Hold(until="policy", seen=snapshot.terms, reason=reason, next=next)
    return PutOnHold(tasks, reason, hold)


def _no_reviewer(tasks: tuple[Task, ...], snapshot: Snapshot, builders: list[str]) -> PutOnHold:
    reason = f"too few installed reviewers are independent of {listing(builders)}; see [roles] in {POLICY_FILE}"
    return _hold(tasks, snapshot, reason, RUN)


class _Board:
    """Hands out what is scarce within one decision: slots, resources, the budget and the lane."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.steps: list[Step] = []
        self.waits: dict[TaskId, Wait] = {}
        self.queue: list[Changeset] = []
        self.busy = {task: operation for operation in snapshot.running for task in operation.tasks}
        self.agents = Counter(operation.agent.name for operation in snapshot.running if operation.agent)
        self.checks = sum(operation.kind == "check" for operation in snapshot.running)
        self.claimed = {c.ids: c for c in snapshot.changesets if any(t.spec.exclusive for t in c.tasks)}
        """The changesets that can be in another's way, with the claims decided so far."""

    def consider(self, changeset: Changeset) -> None:
        for task in changeset.tasks:
            running = self.busy.get(task.id)
            self.waits[task.id] = Wait(f"{running.id} is running" if running else task.standing.reason)
        free = tuple(task for task in changeset.tasks if task.id not in self.busy and not task.hold)
        for task in (task for task in free if task.state is State.READY):
            so_far = self.claimed.get(changeset.ids, changeset)
            self._offer((task,), next_build(task, so_far, self.snapshot, self.agents))
        if free == changeset.tasks and any(changeset.is_in(stage) for stage in IN_GATE):
            if wish := next_in_gate(changeset, self.snapshot, self.agents):
                self._offer(free, wish)
            elif taken := resource_in_use(changeset, self.claimed.values()):
                self._offer(free, Wait(taken))
            else:
                self.queue.append(changeset)

    def form_train(self) -> None:
        if not self.queue or any(operation.kind == "train" for operation in self.snapshot.running):
            return
        train = tuple(self.queue[: self.snapshot.base.policy.limits.train])
        tasks = tuple(task for changeset in train for task in changeset.tasks)
        self._take(RunTrain(tasks, f"{count(len(train), 'changeset')} queued", train))

    def _offer(self, tasks: tuple[Task, ...], wish: Step | Wait) -> None:
        outcome = wish if isinstance(wish, Wait) else self._fit(wish)
        if isinstance(outcome, Wait):
            self.waits.update({task.id: outcome for task in tasks})
        else:
            self._take(outcome)

    def _fit(self, step: Step) -> Step | Wait:
        snapshot = self.snapshot
        if not isinstance(step, Build | RunChecks | RunReview):
            return step
        if isinstance(step, RunChecks):
            return step if self.checks < snapshot.workers else Wait("every slot for checks is in use")
        budget = snapshot.base.policy.limits.run_usd
        if budget is not None and snapshot.spent_usd >= budget:
            return _hold(
                step.tasks,
                snapshot,
                f"this run has spent its ${budget:g}; raise run_usd, or end it and start another",
                RUN,
            )
        if isinstance(step, Build):
            conflict = resource_conflict(step.tasks[0], step.changeset, self.claimed.values())
            if conflict:
                return Wait(conflict)
        return step if self.agents.total() < snapshot.workers else Wait("every worker is busy")

    def _take(self, step: Step) -> None:
        self.steps.append(step)
        self.agents.update([step.agent.name] if isinstance(step, Build | RunReview) else [])
        self.checks += isinstance(step, RunChecks)
        for task in step.tasks:
            self.waits.pop(task.id, None)
        if isinstance(step, Build):
            # Later steps of this decision must see the claim that this one is about to be granted.
            claimed = step.tasks[0].but(claim=Claim(id=ClaimId(""), holder=step.agent), holds_resources=True)
            tasks = tuple(claimed if task.id == claimed.id else task for task in step.changeset.tasks)
            self.claimed[step.changeset.ids] = Changeset(tasks, step.changeset.contracts)
