"""Derives where a task stands from what is known about it. No other code chooses a state."""

from collections.abc import Sequence

from harness.model.base.ids import PREVIEW_BRANCH
from harness.model.base.text import listing, one_line
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import ACTIVE, IN_GATE, State
from harness.model.tasks.task import DerivedStatus, Question, Task

RUN = "harness run"
PROMOTE = "harness promote"


def derive_status(
    task: Task, changeset: Changeset, prerequisites: Sequence[Task], beneath: Sequence[Task] = ()
) -> DerivedStatus:
    """Return a task's state, the reason for it, and the command that moves it.

    `prerequisites` are those of the whole changeset, whose tasks start together. So are the tasks `beneath` it.
    """
    found = _derive_finished(task) or _derive_building(task) or _derive_parked(task, changeset, prerequisites)
    if not found or found.state is State.WAITING:
        found = _derive_paused(task, changeset) or found
    found = found or _derive_waiting(task, changeset, prerequisites) or _derive_active(task, changeset)
    if task.hold and found.state is task.state:
        return found.but(reason=task.hold.reason, next=task.hold.next, needs_owner=True, evidence=task.hold.evidence)
    stacked_on = {each.id: each for each in (*beneath, *prerequisites) if each.is_in_line and not each.is_delivered}
    if not (stacked_on and found.state in ACTIVE):
        return found
    unbuilt = [id for id, other in stacked_on.items() if other.build.is_needed and found.state is not State.BUILDING]
    waits = f", and waits for {listing(unbuilt)} to be built again" if unbuilt else ""
    return found.but(reason=f"{found.reason}; stacked on {listing(stacked_on)}{waits}")


def is_met(prerequisite: Task, changeset: Changeset) -> bool:
    """Tell whether a task has come far enough for a changeset that comes after it to go on.

    Under `after = "built"` a candidate is enough. While that is repaired, what is built on it already stays as it is.
    """
    if prerequisite.is_delivered:
        return True
    stack = prerequisite.stack
    if not prerequisite.is_in_line or prerequisite.status.blocker:
        return False
    if changeset.is_built and prerequisite.id in changeset.beneath:
        return True
    return bool(stack.placement and stack.placement.is_followable and prerequisite.state in IN_GATE)


def get_open_question(task: Task, changeset: Changeset) -> Question | None:
    """Return the task's question, or None if it has none or it was about another version of the changeset."""
    question = task.question
    if question and question.subject and not (changeset.is_built and question.subject == changeset.subject):
        return None
    return question


def _derive_finished(task: Task) -> DerivedStatus | None:
    if task.delivery.closed:
        return DerivedStatus(state=State.LANDED, reason=f"closed with no commit: {one_line(task.delivery.closed)}")
    if task.delivery.landed:
        return DerivedStatus(state=State.LANDED, reason=f"on the target as {task.delivery.commit:.10}")
    if task.cancelled:
        return DerivedStatus(state=State.CANCELLED, reason="the owner stopped it")
    return None


def _derive_building(task: Task) -> DerivedStatus | None:
    if not task.ownership.claim:
        return None
    holder = task.ownership.claim.holder
    if holder.kind == "external":
        submit = f"harness submit {task.id} --claim TOKEN"
        return DerivedStatus(state=State.BUILDING, reason=f"claimed by {holder.name}", next=submit)
    reason = f"{holder.name} is building round {task.history.round}{'; then it is paused' if task.spec.paused else ''}"
    return DerivedStatus(state=State.BUILDING, reason=reason, next=RUN)


def _derive_paused(task: Task, changeset: Changeset) -> DerivedStatus | None:
    if not (paused := next((each for each in (task, *changeset.tasks) if each.spec.paused), None)):
        return None
    reason = "paused by the owner" if paused is task else f"lands as one with {paused.id}, which is paused"
    unpause = f"harness edit {paused.id} --unpause"
    return DerivedStatus(state=State.WAITING, reason=reason, next=unpause, blocker=paused.id, is_paused=True)


def _derive_parked(task: Task, changeset: Changeset, prerequisites: Sequence[Task]) -> DerivedStatus | None:
    def parked(reason: str, next: str) -> DerivedStatus:
        return DerivedStatus(state=State.PARKED, reason=reason, next=next, needs_owner=True)

    for relation, others in (("comes after", prerequisites), ("lands as one with", changeset.tasks)):
        for other in others:
            if other.cancelled:
                reason = f"it {relation} {other.id}, which is cancelled; revive that, or cancel this too"
                return parked(reason, f"harness retry {other.id}")
    if question := get_open_question(task, changeset):
        if question.for_planner and question.message:
            return DerivedStatus(
                state=State.WAITING, reason=f"another task's agent is to answer {question.message}", next=RUN
            )
        if question.for_planner:
            return DerivedStatus(
                state=State.WAITING, reason="out of repairs, so a planning agent gets one look", next=RUN
            )
        return parked(question.reason, question.next).but(evidence=question.evidence)
    return None


def _derive_waiting(task: Task, changeset: Changeset, prerequisites: Sequence[Task]) -> DerivedStatus | None:
    if earlier := [other for other in prerequisites if not is_met(other, changeset)]:
        return _make_waiting_status(earlier, "comes after")
    if unagreed := [contract.id for contract in changeset.contracts if not contract.agreed]:
        asking = [other for other in changeset.tasks if get_open_question(other, changeset)]
        reason = f"contract {listing(unagreed)} is not agreed"
        if asking:
            return _make_waiting_status(asking, f"{reason}, so it waits for")
        for other in changeset.tasks:
            if (claim := other.ownership.claim) and claim.holder.kind == "external":
                reason = f"{reason}, and no agent can speak for {other.id} while {claim.holder.name} has claimed it"
                accept = f"harness contract accept {unagreed[0]} --digest DIGEST"
                return DerivedStatus(state=State.WAITING, reason=reason, next=accept, needs_owner=True)
        return DerivedStatus(state=State.WAITING, reason=f"{reason}; its sides' agents are asked", next=RUN)
    if task.build.is_needed:
        return None
    if sides := [other for other in changeset.tasks if other.build.is_needed or get_open_question(other, changeset)]:
        return _make_waiting_status(sides, "is built, and lands as one with")
    return None


def _make_waiting_status(others: Sequence[Task], relation: str) -> DerivedStatus:
    reason = f"{relation} {listing(other.id for other in others)}"
    for other in others:
        if blocker := other.id if other.state is State.PARKED else other.status.blocker:
            is_paused = other.status.is_paused
            reason = f"{reason}; {blocker} is {'paused' if is_paused else 'parked'}"
            return DerivedStatus(
                state=State.WAITING, reason=reason, next=other.status.next, blocker=blocker, is_paused=is_paused
            )
    return DerivedStatus(state=State.WAITING, reason=reason, next=RUN)


def _derive_active(task: Task, changeset: Changeset) -> DerivedStatus:
    if task.build.is_needed:
        free = (
            f"can start once nothing else holds {listing(task.spec.exclusive)}" if task.spec.exclusive else "can start"
        )
        free = f"steered by the owner; it {free}" if task.build.is_steered else free
        reason = f"needs repair: {one_line(task.build.findings[0].text)}" if task.build.findings else free
        return DerivedStatus(state=State.READY, reason=reason, next=RUN)
    if not changeset.checked:
        return DerivedStatus(state=State.CHECKING, reason="its candidate needs checks", next=RUN)
    if not task.gate.approved:
        return DerivedStatus(state=State.REVIEWING, reason="checks passed; it needs a review", next=RUN)
    remark = f"; {task.delivery.remark}" if task.delivery.remark else ""
    if (pull := changeset.pull) and changeset.is_offered:
        reason, next = f"{pull.name} {pull.waits}", f"{RUN} --watch"
        return DerivedStatus(
            state=State.QUEUED, reason=reason, next=next, needs_owner=pull.needs_owner, evidence=pull.url
        )
    if task.gate.previewed and not changeset.is_promoted:
        return DerivedStatus(
            state=State.QUEUED, reason=f"on {PREVIEW_BRANCH}, for you to look at{remark}", next=PROMOTE
        )
    return DerivedStatus(state=State.QUEUED, reason=f"approved, and waiting for the lane{remark}", next=RUN)
