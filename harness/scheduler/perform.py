"""Carries one operation out, on its own thread. Whatever happens, the ledger learns how it ended."""

import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import get_args

from harness.agents.attempts import agent
from harness.agents.attempts.answering import collect_answer, run_answer
from harness.agents.attempts.build import collect_build, run_build
from harness.agents.attempts.ending import end_attempt
from harness.agents.attempts.negotiate import collect_turn, run_negotiation
from harness.agents.attempts.replan import collect_plan, run_replan
from harness.agents.attempts.results import interpret_stored
from harness.gate.checking import check_changeset
from harness.gate.checks import run_requested_check
from harness.gate.review import collect_review, run_review
from harness.lane.destinations.target import finish_landings
from harness.lane.train import look_ahead, run_train
from harness.ledger.database import Disconnected
from harness.ledger.rows import UnreadableRow
from harness.model.base.errors import HarnessError, find_cause
from harness.model.base.ids import OperationId
from harness.model.base.text import one_line
from harness.model.config.policy import Base
from harness.model.records.work import Operation, OperationKind
from harness.model.scheduling import steps
from harness.model.tasks.changeset import Changeset
from harness.project import log
from harness.project.project import Project
from harness.project.workspace import remedies
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed
from harness.scheduler import disks
from harness.scheduler.table_repair import repair_tables
from harness.system.errors import log_and_ignore
from harness.system.git import exchange
from harness.system.git.pruning import is_about_missing_object
from harness.system.git.remote import Unreachable
from harness.system.git.worktrees.pool import unmark
from harness.system.process import launch
from harness.system.process.job import JobFolder
from harness.tasks import operations
from harness.tasks.lost_work import drop_dead_refs
from harness.tasks.stacking import StackChanged
from harness.tasks.writes import write

_LOG = logging.getLogger(__name__)
_RECONNECT = 0.5
Handler = Callable[[Context, Operation], None]
_ROLES: dict[str, tuple[Callable[..., None], Handler]] = {
    "build": (run_build, collect_build),
    "review": (run_review, collect_review),
    "negotiate": (run_negotiation, collect_turn),
    "plan": (run_replan, collect_plan),
    "answer": (run_answer, collect_answer),
}
"""How to carry an attempt out, and how to collect one that has been launched."""


def choose_handler(step: steps.Start) -> Handler:
    """Return the function that carries out a step."""
    if isinstance(step, steps.RunTrain):
        return partial(run_train, step=step)
    if isinstance(step, steps.LookAhead):
        return partial(look_ahead, step=step)
    return partial(_run_on_changeset, changeset=step.changeset)


def run_operation_from_ledger(context: Context, operation: Operation) -> None:
    """Run an operation on a host, which has only the ledger's record of it and not the decided step."""
    if operation.order:
        return run_requested_check(context, operation)
    with context.project.ledger.read() as reader:
        if not operations.is_still_wanted(reader, operation):
            raise launch.Stopped
        changeset = reader.changeset(operation.tasks[0])
    return _run_on_changeset(context, operation, changeset)


def _run_on_changeset(context: Context, operation: Operation, changeset: Changeset) -> None:
    context.project.obtain(*changeset.commits)
    if operation.kind == "check":
        return check_changeset(context, operation, changeset)
    question = changeset.task(operation.tasks[0]).question
    form = "answer" if operation.kind == "plan" and question and question.message else operation.kind
    return _ROLES[form][0](context, operation, changeset)


def choose_resume_handler(operation: Operation) -> Handler:
    """Return the function that resumes an operation which an earlier process left open.

    An agent is adopted, alive or not. Anything else is ended, to be done again.
    """
    return _adopt_agent if operation.launch else _abandon


def perform(context: Context, operation: Operation, work: Handler, leaving: threading.Event) -> None:
    """Carry the operation out. An outage is treated as a crash: when it is over, the operation resumes from its record.

    If the process is `leaving` before then, that is left to the next one.
    """
    with log.about(operation.id, operation.tasks):
        _perform(context, operation, work, leaving)


def _perform(context: Context, operation: Operation, work: Handler, leaving: threading.Event) -> None:
    is_resumed = False
    while True:
        try:
            if is_resumed:
                with context.project.ledger.read() as reader:
                    operation = reader.operation(operation.id)
                work = choose_resume_handler(operation)
            if operation.is_open:
                _run_and_record_errors(context, operation, work)
            break
        except Exception as error:
            _LOG.info("it was cut short", exc_info=True)
            is_resumed = True
            if isinstance(error, UnreadableRow):
                repair_tables(context.project, error)
            elif not (
                _find_outage(context.project, error) and wait_out_outage(context.project, operation, error, leaving)
            ):
                raise
    if is_resumed and not operation.is_open:
        unmark(context.project.worktrees, operation.id)  # Its end was recorded, though we never heard so.
    context.clean_up()


def _find_outage(project: Project, error: Exception) -> Exception | None:
    """Return the cause of an error that is no fault of the operation's, and that its tasks must not pay for."""
    remote = find_cause(error, Unreachable) if project.is_shared else None
    if cause := find_cause(error, Disconnected) or find_cause(error, UnreadableRow) or remote:
        return cause
    if isinstance(error, HarnessError) and error.code == "work.unsaved":  # The owner must hear where the files are.
        return None
    return error if disks.find_full(project) else None


def wait_out_outage(project: Project, operation: Operation, error: Exception, leaving: threading.Event) -> bool:
    """Wait until an outage may be over. Return False if the process starts to leave first.

    A host that cannot use the remote lets its lease run out meanwhile, so that one that can gets its work.
    """
    while disks.find_full(project) and not leaving.wait(_RECONNECT):
        pass
    if not (isinstance(error, Unreachable) and (remote := project.remote)):
        return not leaving.wait(_RECONNECT)
    with project.lease.withheld() if operation.host and project.lease else nullcontext():
        while not leaving.wait(4 * _RECONNECT):
            with suppress(Unreachable):
                exchange.check_remote_access(project.repository, remote, project.target)
                return True
    return False


def _run_and_record_errors(context: Context, operation: Operation, work: Handler) -> None:
    """Run a handler, and record any error as the operation's end. Raise an outage for the caller to wait out."""
    project = context.project
    try:
        work(context, operation)
    except launch.Stopped:
        operations.record_interruption(project, operation)
    except StackChanged as changed:
        context.end_jobs()
        operations.record_interruption(project, operation, one_line(changed.message.removesuffix("."), 500))
    except launch.Lost as lost:
        _LOG.info("its process was lost", exc_info=True)
        operations.record_lost_runner(project, operation, one_line(str(lost), 500), context.policy.limits)
    except (HarnessError, SetupFailed, OSError) as error:
        if disks.detect_move(project):
            raise
        if cause := _find_outage(project, error):
            raise cause from None
        _LOG.info("it failed", exc_info=True)
        context.end_jobs()
        if is_about_missing_object(error):  # The owner's `git gc` took it. It is made again.
            drop_dead_refs(project)
            operations.record_lost_runner(project, operation, one_line(str(error), 500), context.policy.limits)
        elif isinstance(error, SetupFailed):
            remedy = remedies.suggest_for_set_up(context, error.service, error.ran.stdout)
            _fail(context, operation, one_line(str(error), 500) + (f"; {remedy}" if remedy else ""))
        else:
            _fail(context, operation, one_line(str(error), 500))
    except Exception as error:
        _LOG.info("it met a bug", exc_info=True)
        context.end_jobs()
        trace = project.ledger.artifacts.put(traceback.format_exc().encode(errors="replace"))
        reason = f"a bug in harness, traced in `harness artifact {trace[:12]}`: {error!r}"
        _fail(context, operation, one_line(reason, 500))


def sweep_job_folders(project: Project, base: Base) -> list[Operation]:
    """Remove the job folders of ended operations, and return the open operations that have one.

    A process may have died between recording an end and cleaning up.
    """
    left = []
    for folder in (folder for kind in get_args(OperationKind) for folder in project.jobs.glob(f"{kind}-*")):
        with project.ledger.read() as reader:
            operation = reader.find_operation(OperationId(folder.name))
        if operation and operation.is_open:
            left.append(operation)
        else:
            Context(project, base, folder.name).clean_up()
    return left


def _fail(context: Context, operation: Operation, reason: str) -> None:
    """End an operation that could not be carried out, and stop its tasks. What its agent spent is still charged."""
    with context.project.ledger.read() as reader:
        operation = reader.operation(operation.id)
    if not operation.is_open:
        return
    reading = interpret_stored(context.project, operation, context.policy)
    with write(context.project) as tx:
        operations.stop_tasks(tx, operation, reason)
        if reading:
            end_attempt(tx, operation, reading, reason)
        else:
            operations.end_operation(tx, operation, reason)


def _adopt_agent(context: Context, operation: Operation) -> None:
    """Collect an agent that an earlier process launched."""
    if context.project.is_shared and not context.folder.exists():
        raise launch.Lost("the machine that began it has been replaced")
    _ROLES[agent.read_brief(context).form if operation.kind == "plan" else operation.kind][1](context, operation)


def _abandon(context: Context, operation: Operation) -> None:
    """Clean up after an operation that an earlier process left open, and end it as stopped."""
    context.end_jobs()
    unmark(context.project.worktrees, operation.id)
    if operation.kind == "train":  # It may have lost the ledger in mid-landing.
        with log_and_ignore("settling the landing", Unreachable):
            finish_landings(context.project)
    with context.project.ledger.read() as reader:
        orders = [
            each
            for each in reader.standalone_operations()
            if each.order and set(each.order.tree.tasks) & set(operation.tasks)
        ]
    for order in orders:
        operations.record_interruption(context.project, order)
    signs_of_life = (job.read_last_activity() for job in JobFolder.find_all_in(context.folder))
    operations.record_interruption(context.project, operation, at=max([operation.started_at, *signs_of_life]))
