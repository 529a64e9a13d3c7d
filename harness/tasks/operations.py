"""Records the start and end of the controller's operations.

A step is refused if what it was decided on has changed since.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import assert_never

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.ids import OperationId, hash_claim_token
from harness.model.config.policy import Limits
from harness.model.gate import verdicts
from harness.model.records import events as ev
from harness.model.records.work import CheckRun, Operation, OperationKind
from harness.model.scheduling import steps
from harness.model.scheduling.decide import is_wanted
from harness.model.scheduling.grants import get_run_caps
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import State
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Hold, Rework
from harness.project.project import Project
from harness.system.process.job import JobFolder
from harness.tasks import claims
from harness.tasks.rework import count_failure, park, send_back
from harness.tasks.writes import update_states, write


def operation_kind(step: steps.Start) -> OperationKind:
    match step:
        case steps.Attempt():
            return step.role
        case steps.RunChecks():
            return "check"
        case steps.RunTrain():
            return "train"
        case steps.LookAhead():
            return "lookahead"


def record_steps(
    project: Project, decided: Sequence[steps.Step], snapshot: steps.Snapshot
) -> list[tuple[steps.Start, Operation]]:
    """Record the decided steps, and return those that must now be carried out, with their operations.

    All share one transaction, but each is accepted or refused by itself.
    """
    started = []
    with write(project) as tx:
        for step in decided:
            if isinstance(step, steps.Conclusion):
                _record_conclusion(tx, step, snapshot)
            elif operation := _begin_operation(tx, step, snapshot):
                started.append((step, operation))
            update_states(tx)
    return started


def _begin_operation(tx: Writer, step: steps.Start, snapshot: steps.Snapshot) -> Operation | None:
    """Record the intent of a step before anything is done about it. Return None if the step is out of date."""
    kind = operation_kind(step)
    host = step.host if isinstance(step, steps.Attempt | steps.RunChecks) else None
    if not tx.are_unchanged(step.tasks) or (isinstance(step, steps.Attempt) and not _has_room(tx, step, snapshot)):
        return None
    if host and not is_host_working(tx, host):
        return None
    operation = Operation(
        id=OperationId(f"{kind}-{secrets.token_hex(4)}"),
        kind=kind,
        reason=step.reason,
        versions={task.id: task.version for task in step.tasks},
        started_at=tx.now,
        base=snapshot.base_for(step).commit,
        above=snapshot.base_for(step).above,
        host=host,
    )
    if isinstance(step, steps.Attempt):
        operation = operation.but(agent=step.agent, grant=step.grant)
    if isinstance(step, steps.Attempt | steps.RunChecks) and step.stack.layers:
        operation = operation.but(stack=step.stack)
    match step:
        case steps.Attempt(role="build", tasks=(task, *_)):
            operation = operation.but(claim=hash_claim_token(claims.grant(tx, task, step.agent)))
            predicted = () if task.build.candidate else tuple(sorted(snapshot.footprints.get(task.id, ())))
            operation = operation.but(purpose=task.next_purpose, predicted=predicted)
        case steps.Attempt(contract=contract) if contract:
            operation = operation.but(subject=contract.digest)
        case steps.Attempt(role="review"):
            identity = snapshot.base.policy.agents[step.agent.name].identity
            operation = operation.but(subject=step.changeset.subject, identity=identity)
        case steps.Attempt() | steps.RunChecks():
            operation = operation.but(subject=step.changeset.subject)
        case steps.LookAhead():
            operation = operation.but(behind=tuple(task for changeset in step.behind for task in changeset.ids))
    record_start(tx, operation)
    return operation


def _has_room(reader: Reader, step: steps.Attempt, snapshot: steps.Snapshot) -> bool:
    """Return whether the attempt still has a free worker, the budget that it was decided on, and its claim."""
    if sum(other.agent is not None for other in reader.running()) >= snapshot.workers:
        return False
    if get_run_caps(snapshot.base.policy.limits).given and reader.spent() != snapshot.spent:
        return False
    return step.role != "build" or not claims.why_not_claimable(reader, step.tasks[0])


def _record_conclusion(tx: Writer, step: steps.Conclusion, snapshot: steps.Snapshot) -> None:
    """Record a step that needs no operation, unless its tasks have changed."""
    tasks = tuple(task.id for task in step.tasks)
    if not tx.are_unchanged(step.tasks):
        return
    match step:
        case steps.Enqueue():
            tx.append(ev.ChangesetApproved(tasks=tasks, subject=step.changeset.subject))
        case steps.SendBack():
            rework = Rework(findings=verdicts.assign_findings(step.review, step.changeset))
            send_back(tx, rework, snapshot.base.policy)
        case steps.VoidChecks():
            tx.append(ev.ChecksVoided(tasks=tasks, why=step.reason))
        case steps.MoveOff():
            tx.append(ev.ChangesetMoved(tasks=tasks, off=step.others, why=step.reason))
        case steps.Defer():
            tx.append(ev.LandingDeferred(tasks=tasks, why=step.reason))
        case steps.AskOwner():
            tx.append(ev.TaskAsked(tasks=tasks, question=step.question))
        case steps.WithdrawQuestion():
            tx.append(ev.QuestionLapsed(tasks=tasks, why=step.reason))
        case steps.PutOnHold():
            tx.append(ev.TaskHeld(tasks=tasks, hold=step.hold))
        case _:
            assert_never(step)


def is_still_wanted(reader: Reader, operation: Operation) -> bool:
    """Return whether the operation's result is still needed.

    One that was given up on a host is not, though its task may need the very same again.
    """
    if operation.host and reader.operation(operation.id).ended_at:
        return False
    return not operation.tasks or is_wanted(operation, reader.changeset(operation.tasks[0]))


def refuse_if_late(tx: Writer, operation: Operation) -> bool:
    """Record a refusal and return True if the operation was given up when its host's lease ran out."""
    if is_late := bool(operation.host and tx.operation(operation.id).lapsed):
        why = f"{operation.id} was given up when the lease of {operation.host} ran out"
        tx.append(ev.WriteRefused(tasks=operation.tasks, claim=operation.claim, why=why))
    return is_late


def stop_unwanted(project: Project) -> None:
    """Ask the jobs of operations that are no longer wanted to stop.

    A controller would do this on its next turn, but an agent may have outlived its controller.
    """
    with project.ledger.read() as reader:
        unwanted = [operation for operation in reader.running() if not is_still_wanted(reader, operation)]
    for operation in unwanted:
        for job in JobFolder.find_all_in(project.jobs / operation.id):
            with suppress(FileNotFoundError):  # It has just been collected.
                job.stop.touch()


def is_still_queued(reader: Reader, changeset: Changeset) -> bool:
    now = reader.changeset(changeset.ids[0])
    return now.subject == changeset.subject and now.is_in(State.QUEUED)


def end_operation(
    tx: Writer, operation: Operation, result: str, run: CheckRun | None = None, at: float | None = None
) -> None:
    """Record an operation's result. A result that comes after its host's lease ran out is marked as too late."""
    if refuse_if_late(tx, operation):
        result, run = f"too late: {result}", None
    elif operation.host and tx.operation(operation.id).ended_at:
        return  # The lane has stopped waiting for it.
    tx.append(ev.OperationEnded(tasks=operation.tasks, operation=operation.id, result=result, run=run, ended_at=at))


def record_interruption(project: Project, operation: Operation, why: str = "stopped", at: float | None = None) -> None:
    """End an operation that was stopped with nothing to collect.

    Its work is still to be done, and nothing counts against a limit. `at` is when it stopped, if that was earlier.
    """
    with write(project) as tx:
        if operation.kind == "build" and is_still_wanted(tx, operation):
            tx.append(ev.ClaimReleased(tasks=operation.tasks, why=why, keeps_resources=True))
        end_operation(tx, operation, why, at=at)


def record_lost_runner(project: Project, operation: Operation, detail: str, limits: Limits) -> None:
    """End an operation whose runner died, and count a failure for its tasks.

    That says nothing about the work, so it is done again, a bounded number of times.
    """
    with write(project) as tx:
        if operation.kind == "train":
            tasks = tuple(task for task in operation.tasks if tx.task(task).state is State.QUEUED)
        else:
            tasks = operation.tasks if _should_charge_tasks(tx, operation) else ()
        if tasks:
            count_failure(tx, tasks, detail, limits)
        end_operation(tx, operation, detail)


def stop_tasks(tx: Writer, operation: Operation, reason: str) -> None:
    """Park or hold the tasks of an operation that harness itself could not carry out. Other tasks go on."""
    if operation.kind == "train":
        queued = tuple(task for task in operation.tasks if tx.task(task).state is State.QUEUED)
        tx.append(ev.TaskHeld(tasks=queued, hold=Hold(until="base", seen=operation.base, reason=reason, next=RUN)))
    elif operation.tasks and _should_charge_tasks(tx, operation):
        park(tx, operation.tasks, reason)


def _should_charge_tasks(reader: Reader, operation: Operation) -> bool:
    """Return whether the operation's failure counts against its tasks.

    A lookahead's never does: the train itself will meet the same trouble.
    """
    return operation.kind != "lookahead" and is_still_wanted(reader, operation)


def record_start(tx: Writer, operation: Operation) -> None:
    """Record that an operation has started. For a host, queue its job in the same transaction."""
    tx.append(ev.OperationStarted(tasks=operation.tasks, operation=operation))
    if operation.host:
        from harness.ledger import queue

        queue.enqueue(tx.sql, operation.host, operation.id)


def is_host_working(reader: Reader, name: str | None) -> bool:
    return any(host.name == name and host.state == "working" for host in reader.hosts())
