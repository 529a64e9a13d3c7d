"""Works out what one task or changeset needs next, whether or not there is room for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import assert_never

from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import listing, one_line
from harness.model.config.plan import Contract
from harness.model.gate import verdicts
from harness.model.records.work import Review, Role
from harness.model.scheduling import routing
from harness.model.scheduling.grants import get_task_caps
from harness.model.scheduling.steps import (
    AskOwner,
    Conclusion,
    Enqueue,
    PutOnHold,
    RunChecks,
    SendBack,
    Snapshot,
    VoidChecks,
)
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import State
from harness.model.tasks.status import RUN, get_open_question
from harness.model.tasks.task import Hold, Question, Task


@dataclass(frozen=True)
class NeedsAgent:
    """A need for an attempt, with the agents that could make it."""

    role: Role
    reason: str
    ranking: routing.Ranking
    contract: Contract | None = None


Need = NeedsAgent | RunChecks | Conclusion


def find_build_need(task: Task, changeset: Changeset, snapshot: Snapshot) -> Need:
    """Return the agents that could build a task, or a hold if none qualifies or could be reviewed."""
    policy = snapshot.base.policy
    wanted = [task.spec.agent] if task.spec.agent else policy.roles.build
    builders = [verdicts.make_actor(name, policy) for name in wanted if name in snapshot.installed]
    if not builders:
        reason = f"no builder is installed (tried {listing(wanted)})" if wanted else "policy names no builder"
        return _make_hold(
            (task,), snapshot, reason, "harness doctor" if wanted else f"harness claim {task.id} --as NAME"
        )
    if not task.spec.agent:
        builders = [builder for builder in builders if routing.qualifies(policy.agents[builder.name], task.spec)]
    if not builders:
        skills = f" and the skills {listing(task.spec.needs)}" if task.spec.needs else ""
        return _make_hold((task,), snapshot, f"no installed builder has level {task.spec.difficulty}{skills}", RUN)
    if task.spec.network is False:
        online = [builder for builder in builders if policy.agents[builder.name].capabilities.needs_network]
        if not (builders := [builder for builder in builders if builder not in online]):
            reason = (
                f"it has network = false, and {listing(each.name for each in online)} cannot be kept from the network"
            )
            return _make_hold((task,), snapshot, reason, f"harness edit {task.id}")
    reviewable = [
        builder
        for builder in builders
        if verdicts.can_be_reviewed({builder, *changeset.builders}, policy, snapshot.installed)
    ]
    if not reviewable:
        return _hold_for_reviewer((task,), snapshot, [builders[0].name])
    need = "it is ready" if task.history.round == 1 else f"it needs round {task.history.round}"
    return NeedsAgent("build", need, routing.rank_builders(task, reviewable, snapshot))


def find_next_negotiator(changeset: Changeset, snapshot: Snapshot) -> tuple[Task, Contract] | None:
    """Return the task that must answer next and its contract, or None.

    One side of one contract goes at a time, so that two counter-proposals never cross.
    """
    if any(task.state is not State.WAITING or get_open_question(task, changeset) for task in changeset.tasks):
        return None
    for contract in changeset.contracts:
        if negotiation := snapshot.negotiations.get(contract.id):
            sides = (party for party in contract.parties if party in changeset.ids)
            return changeset.task(min(sides, key=negotiation.has_accepted)), contract
    return None


def find_negotiation_need(task: Task, contract: Contract, changeset: Changeset, snapshot: Snapshot) -> Need:
    """Return the agents that could negotiate for a side, or a question for the owner.

    Whoever would build a side speaks for it.
    """
    accept = f"harness contract accept {contract.id}"
    if snapshot.negotiations[contract.id].has_accepted(task.id):
        reason = f"contract {contract.id} may not be compatible, and a side that has landed cannot be asked"
        evidence = f"The difference: harness contract diff {contract.id}"
        return AskOwner((task,), reason, Question(kind="contract", reason=reason, next=accept, evidence=evidence))
    if isinstance(need := find_build_need(task, changeset, snapshot), NeedsAgent):
        return NeedsAgent("negotiate", f"it has not accepted {contract.id}", need.ranking, contract)
    reason = f"contract {contract.id} is not agreed, and no agent can speak for {task.id}: {need.reason}"
    return AskOwner((task,), reason, Question(kind="contract", reason=reason, next=accept))


def find_planning_need(task: Task, snapshot: Snapshot) -> Need:
    """Return the agents that could answer a task's question, or else pass it to the owner."""
    assert task.question
    policy = snapshot.base.policy
    wanted, message = task.question.answerers or policy.roles.plan, task.question.message
    usable = (name for name in wanted if name in snapshot.installed and not snapshot.availability_of(name).down)
    if planners := [verdicts.make_actor(name, policy) for name in usable]:
        reason = f"it waits for an answer to {message}" if message else "it is out of repairs"
        return NeedsAgent("plan", reason, routing.rank_in_turn(task.counters.failures, planners, snapshot))
    return AskOwner((task,), "no agent can be asked", task.question.but(for_planner=False))


def ask_about_budget(task: Task, reason: str, snapshot: Snapshot) -> AskOwner:
    """Return the step that parks a task which has spent its budget."""
    if task.question and task.question.for_planner:
        return AskOwner((task,), reason, task.question.but(for_planner=False))
    caps = get_task_caps(task.spec, snapshot.base.policy.limits)
    next = "harness plan FILE" if 0 in caps.given.values() else f"harness retry {task.id}"
    return AskOwner((task,), reason, Question(kind="budget", reason=reason, next=next, caps=caps))


def find_gate_need(changeset: Changeset, snapshot: Snapshot) -> Need | None:
    """Return what a built changeset needs next, or None once it is queued and still has a right to be."""
    tasks, policy, checked = changeset.tasks, snapshot.base.policy, changeset.checked
    if tasks[0].delivery.landing:
        return None
    if not checked:
        return RunChecks(tasks, "it needs checks", changeset)
    if checked.policy != snapshot.base.policy_digest:
        return VoidChecks(tasks, "the policy changed")
    reviews = snapshot.reviews.get(changeset.subject, ())
    tally = verdicts.tally_reviews(changeset, reviews, checked, policy, snapshot.installed)
    if changeset.is_in(State.QUEUED):  # Personal settings can remove a reviewer while the policy's digest stays.
        return None if isinstance(tally, verdicts.Approved) else VoidChecks(tasks, "its approvals no longer suffice")
    match tally:
        case verdicts.Rejected(review):
            return SendBack(tasks, f"{review.reviewer.name} rejected it", changeset, review)
        case verdicts.ReviewNeeded(panel):
            if not panel:
                return _hold_for_reviewer(tasks, snapshot, sorted(builder.name for builder in changeset.builders))
            return NeedsAgent(
                "review", "it needs a review", routing.rank_in_turn(tasks[0].counters.failures, panel, snapshot)
            )
        case verdicts.OwnerNeeded(risks):
            reasons = [f"it changes protected files: {listing(checked.protected)}"] if checked.protected else []
            given = _describe_verdicts(verdicts.select_valid_reviews(changeset, reviews, policy))
            question = Question(
                kind="approval",
                reason="; ".join(dict.fromkeys([*reasons, *risks.values()])),
                next=f"harness approve {tasks[0].id}",
                subject=changeset.subject,
                protected=checked.protected,
                risks=tuple(risks),
                evidence="\n".join([*given, f"The change: harness diff {tasks[0].id}"]),
            )
            return AskOwner(tasks, question.reason, question)
        case verdicts.Approved():
            return Enqueue(tasks, "it has every approval", changeset)
    assert_never(tally)


def _describe_verdicts(reviews: Sequence[Review]) -> Iterator[str]:
    for review in reviews:
        yield f"{review.reviewer.name} {review.verdict}s. {one_line(review.summary or '', 400)}".strip()
        yield from (f"  {finding.severity}: {one_line(finding.text, 400)}" for finding in review.findings[:5])


def _make_hold(tasks: tuple[Task, ...], snapshot: Snapshot, reason: str, next: str) -> PutOnHold:
    hold = Hold(until="policy", seen=snapshot.terms, reason=reason, next=next)
    return PutOnHold(tasks, reason, hold)


def _hold_for_reviewer(tasks: tuple[Task, ...], snapshot: Snapshot, builders: list[str]) -> PutOnHold:
    cure = verdicts.suggest_family(snapshot.base.policy) or "see [roles]"
    reason = f"too few installed reviewers are independent of {listing(builders)}; {cure} in {POLICY_FILE}"
    return _make_hold(tasks, snapshot, reason, RUN)
