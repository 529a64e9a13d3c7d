"""Recording the controller's steps: each is refused if what it was decided on has moved."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import assert_never

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.ids import OperationId, claim_id
from harness.model.config.policy import Limits
from harness.model.gate import verdicts
from harness.model.records import events as ev
from harness.model.records.work import CheckRun, Operation, OperationKind
from harness.model.scheduling import steps
from harness.model.scheduling.decide import is_wanted
from harness.model.scheduling.grants import run_caps
from harness.model.tasks.states import State
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Changeset, Hold, Rework
from harness.project.project import Project
from harness.system.process.job import JobFolder
from harness.tasks import claims
from harness.tasks.rework import count_failure, park, send_back
from harness.tasks.writes import settle, write


def kind_of(step: steps.Start) -> OperationKind:
    match step:
        case steps.Attempt():
            return step.role
        case steps.RunChecks():
            return "check"
        case steps.RunTrain():
            return "train"
        case steps.LookAhead():
            return "lookahead"


def take(
    project: Project, decided: Sequence[steps.Step], snapshot: steps.Snapshot
) -> list[tuple[steps.Start, Operation]]:
    """All in one transaction, though each is refused by itself. Returns those that are now to be carried out."""
    started = []
    with write(project) as tx:
        for step in decided:
            if isinstance(step, steps.Conclusion):
                _conclude(tx, step, snapshot)
            elif operation := _begin(tx, step, snapshot):
                started.append((step, operation))
            settle(tx)
    return started


def _begin(tx: Writer, step: steps.Start, snapshot: steps.Snapshot) -> Operation | None:
    """Record the intent, before anything is done about it."""
    kind = kind_of(step)
    host = step.host if isinstance(step, steps.Attempt | steps.RunChecks) else None
    if not tx.unmoved(step.tasks) or (isinstance(step, steps.Attempt) and not _has_room(tx, step, snapshot)):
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
    match step:
        case steps.Attempt(role="build"):
            operation = operation.but(claim=claim_id(claims.grant(tx, step.tasks[0], step.agent)))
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
    if sum(other.agent is not None for other in reader.running()) >= snapshot.workers:
        return False
    if run_caps(snapshot.base.policy.limits).given and reader.spent() != snapshot.spent:
        return False
    return step.role != "build" or not claims.why_not_claimable(reader, step.tasks[0])


def _conclude(tx: Writer, step: steps.Conclusion, snapshot: steps.Snapshot) -> None:
    tasks = tuple(task.id for task in step.tasks)
    if not tx.unmoved(step.tasks):
        return
    match step:
        case steps.Enqueue():
            tx.append(ev.ChangesetApproved(tasks=tasks, subject=step.changeset.subject))
        case steps.SendBack():
            setback = Rework(findings=verdicts.assign(step.review, step.changeset))
            send_back(tx, setback, snapshot.base.policy)
        case steps.VoidChecks():
            tx.append(ev.ChecksVoided(tasks=tasks, why=step.reason))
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


def still_wanted(reader: Reader, operation: Operation) -> bool:
    """One that was given up is not, though its task may be owed the very same again."""
    if operation.host and reader.operation(operation.id).ended_at:
        return False
    return not operation.tasks or is_wanted(operation, reader.changeset(operation.tasks[0]))


def refuse_if_late(tx: Writer, operation: Operation) -> bool:
    if is_late := bool(operation.host and tx.operation(operation.id).lapsed):
        why = f"{operation.id} was given up when the lease of {operation.host} ran out"
        tx.append(ev.WriteRefused(tasks=operation.tasks, claim=operation.claim, why=why))
    return is_late


def stop_unwanted(project: Project) -> None:
    """A controller would do this on its next turn, but an agent may have outlived its controller."""
    with project.ledger.read() as reader:
        unwanted = [operation for operation in reader.running() if not still_wanted(reader, operation)]
    for operation in unwanted:
        for job in JobFolder.all_in(project.jobs / operation.id):
            with suppress(FileNotFoundError):  # It has just been collected.
                job.stop.touch()


def still_queued(reader: Reader, changeset: Changeset) -> bool:
    now = reader.changeset(changeset.ids[0])
    return now.subject == changeset.subject and now.is_in(State.QUEUED)


def end(tx: Writer, operation: Operation, result: str, run: CheckRun | None = None) -> None:
    if refuse_if_late(tx, operation):
        result, run = f"too late: {result}", None
    elif operation.host and tx.operation(operation.id).ended_at:
        return  # The lane has stopped waiting for it.
    tx.append(ev.OperationEnded(tasks=operation.tasks, operation=operation.id, result=result, run=run))


def interrupt(project: Project, operation: Operation) -> None:
    """It was stopped with nothing to collect. What it was for is still owed, and no bound is charged."""
    with write(project) as tx:
        if operation.kind == "build" and still_wanted(tx, operation):
            tx.append(ev.ClaimReleased(tasks=operation.tasks, why="stopped", keeps_resources=True))
        end(tx, operation, "stopped")


def lose(project: Project, operation: Operation, detail: str, limits: Limits) -> None:
    """A runner died under it, which says nothing about the work. It is done again, a bounded number of times."""
    with write(project) as tx:
        if operation.kind == "train":
            tasks = tuple(task for task in operation.tasks if tx.task(task).state is State.QUEUED)
        else:
            tasks = operation.tasks if _answers_for_its_tasks(tx, operation) else ()
        if tasks:
            count_failure(tx, tasks, detail, limits)
        end(tx, operation, detail)


def stop_its_tasks(tx: Writer, operation: Operation, reason: str) -> None:
    """The harness itself could not carry the operation out. The other tasks go on."""
    if operation.kind == "train":
        queued = tuple(task for task in operation.tasks if tx.task(task).state is State.QUEUED)
        tx.append(ev.TaskHeld(tasks=queued, hold=Hold(until="base", seen=operation.base, reason=reason, next=RUN)))
    elif operation.tasks and _answers_for_its_tasks(tx, operation):
        park(tx, operation.tasks, reason)


def _answers_for_its_tasks(reader: Reader, operation: Operation) -> bool:
    """What troubles a lookahead is left for the train itself to meet."""
    return operation.kind != "lookahead" and still_wanted(reader, operation)


def record_start(tx: Writer, operation: Operation) -> None:
    """Record the intent. For a host, its job is queued in the same transaction."""
    tx.append(ev.OperationStarted(tasks=operation.tasks, operation=operation))
    if operation.host:
        from harness.ledger import queue

        queue.enqueue(tx.sql, operation.host, operation.id)


def is_host_working(reader: Reader, name: str | None) -> bool:
    return any(host.name == name and host.state == "working" for host in reader.hosts())
