"""Grants claims on tasks, and refuses writes that do not present the live claim."""

import secrets

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import ClaimId, hash_claim_token
from harness.model.records.events import ClaimGranted, TaskTaken, WorkSaved, WriteRefused
from harness.model.records.work import Actor, Claim, Work
from harness.model.tasks.interruptions import find_objection
from harness.model.tasks.resources import explain_claim_conflict
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.task import Task
from harness.tasks import delivery
from harness.tasks.writes import update_states


def why_not_claimable(reader: Reader, task: Task) -> str | None:
    """Return the reason that the task cannot be claimed, or None if it can."""
    if task.state is not State.READY:
        return f"it is {task.state} ({task.status.reason})"
    for operation in reader.running():
        if operation.kind == "build" and task.id in operation.tasks:
            return f"its last attempt, {operation.id}, is still being stopped"
    return find_resource_conflict(reader, task)


def find_resource_conflict(reader: Reader, task: Task) -> str | None:
    """Return why an exclusive resource that the task needs is unavailable, or None."""
    own = reader.changeset(task.id)
    if not any(side.spec.exclusive for side in own.tasks):
        return None
    return explain_claim_conflict(task, own, reader.open_changesets())


def grant(tx: Writer, task: Task, holder: Actor) -> str:
    """Give the holder a claim on the task and return its token, which is stored nowhere."""
    if why := why_not_claimable(tx, task):
        raise Refused("claim.unavailable", f"{task.id} cannot be claimed: {why}.", task.status.next)
    return _issue(tx, task, holder)


def take_over(tx: Writer, task: Task, holder: Actor) -> str:
    """Move a task to the holder from its builder, or from the gate, and return the token.

    Unlike `grant`, this does not wait for the last attempt to stop, so no builder can get in between.
    """
    if refusal := find_objection("take", task):
        raise refusal
    tx.append(TaskTaken(tasks=(task.id,)))
    if task.question:
        delivery.withdraw_questions(tx, task.id)
    update_states(tx)
    task = tx.task(task.id)
    if why := find_resource_conflict(tx, task) if task.state is State.READY else task.status.reason:
        raise Refused("task.cannot-take", f"cannot take {task.id}, which must wait: {why}.", task.status.next)
    return _issue(tx, task, holder)


def _issue(tx: Writer, task: Task, holder: Actor) -> str:
    token = secrets.token_hex(16)
    tx.append(ClaimGranted(tasks=(task.id,), claim=Claim(id=hash_claim_token(token), holder=holder)))
    return token


def check_claim(tx: Writer, task: Task, claim: ClaimId | None, work: Work | None) -> Refused | None:
    """Return None if a write may go ahead under this claim, or under none while the task is unclaimed.

    Otherwise record the refusal and keep the work. The refusal is returned, not raised, so that the caller's
    transaction commits that record.
    """
    if task.state in FINISHED:
        why = f"{task.id} is {task.state}"
    elif claim == task.ownership.claim_id:
        return None
    elif task.ownership.claim:
        why = f"{task.id} is claimed by {task.ownership.claim.holder.name}, under another token"
    else:
        why = f"that claim on {task.id} is not live"
    tx.append(WriteRefused(tasks=(task.id,), claim=claim, why=why))
    if work:
        overtaken = claim is None or claim != task.ownership.last_claim
        tx.append(WorkSaved(tasks=(task.id,), work=work, continues=not overtaken))
    kept = f"; the work is kept as {work.ref}" if work else ""
    return Refused("claim.stale", f"{why}{kept}.", f"harness show {task.id}")
