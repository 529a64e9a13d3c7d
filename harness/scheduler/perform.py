"""Carries one operation out, on its own thread. Whatever happens, the ledger learns how it ended."""

import logging
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import get_args

from harness.agents.attempts import agent
from harness.agents.attempts.answering import answer, collect_answer
from harness.agents.attempts.build import build, collect_build
from harness.agents.attempts.negotiate import collect_turn, negotiate
from harness.agents.attempts.replan import collect_plan, replan
from harness.agents.attempts.results import stored_reading
from harness.gate.checking import check_changeset
from harness.gate.checks import carry_out_order
from harness.gate.review import collect_review, review
from harness.lane.destinations import finish_landings
from harness.lane.train import look_ahead, run_train
from harness.ledger.database import Disconnected
from harness.ledger.rows import UnreadableRow
from harness.model.base.errors import HarnessError, behind
from harness.model.base.ids import OperationId
from harness.model.base.text import one_line
from harness.model.config.policy import Base
from harness.model.records.work import Operation, OperationKind
from harness.model.scheduling import steps
from harness.model.tasks.task import Changeset
from harness.project import log
from harness.project.project import Project
from harness.project.workspace import remedies
from harness.project.workspace.context import Context
from harness.project.workspace.outcomes import SetupFailed
from harness.scheduler import disks
from harness.scheduler.table_repair import mend_tables
from harness.system.git import exchange
from harness.system.git.pruning import is_about_missing_object
from harness.system.git.remote import Unreachable
from harness.system.git.worktrees.pool import unmark
from harness.system.process import launch
from harness.tasks import operations
from harness.tasks.lost_work import drop_dead_refs
from harness.tasks.writes import write

_LOG = logging.getLogger(__name__)
_RECONNECT = 0.5
Handler = Callable[[Context, Operation], None]
_ROLES: dict[str, tuple[Callable[..., None], Handler]] = {
    "build": (build, collect_build),
    "review": (review, collect_review),
    "negotiate": (negotiate, collect_turn),
    "plan": (replan, collect_plan),
    "answer": (answer, collect_answer),
}
"""How to carry an attempt out, and how to collect one that has been launched."""


def choose_handler(step: steps.Start) -> Handler:
    if isinstance(step, steps.RunTrain):
        return partial(run_train, step=step)
    if isinstance(step, steps.LookAhead):
        return partial(look_ahead, step=step)
    return partial(_begin, changeset=step.changeset)


def run_operation_from_ledger(context: Context, operation: Operation) -> None:
    """For a host, which has only the ledger to go by."""
    if operation.order:
        return carry_out_order(context, operation)
    with context.project.ledger.read() as reader:
        if not operations.still_wanted(reader, operation):
            raise launch.Stopped
        changeset = reader.changeset(operation.tasks[0])
    return _begin(context, operation, changeset)


def _begin(context: Context, operation: Operation, changeset: Changeset) -> None:
    context.project.obtain(*changeset.commits)
    if operation.kind == "check":
        return check_changeset(context, operation, changeset)
    question = changeset.task(operation.tasks[0]).question
    form = "answer" if operation.kind == "plan" and question and question.message else operation.kind
    return _ROLES[form][0](context, operation, changeset)


def choose_resume_handler(operation: Operation) -> Handler:
    """For what an earlier process left open. An agent is adopted, alive or not; anything else is done again."""
    return _adopt if operation.launch else _abandon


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
                _see_through(context, operation, work)
            break
        except Exception as error:
            _LOG.info("it was cut short", exc_info=True)
            is_resumed = True
            if isinstance(error, UnreadableRow):
                mend_tables(context.project, error)
            elif not (_find_outage(context.project, error) and waited_out(context.project, operation, error, leaving)):
                raise
    if is_resumed and not operation.is_open:
        unmark(context.project.worktrees, operation.id)  # Its end was recorded, though we never heard so.
    context.clean_up()


def _find_outage(project: Project, error: Exception) -> Exception | None:
    """Return the cause of an error that is no fault of the operation's, and that its tasks must not pay for."""
    remote = behind(error, Unreachable) if project.is_shared else None
    if cause := behind(error, Disconnected) or behind(error, UnreadableRow) or remote:
        return cause
    if isinstance(error, HarnessError) and error.code == "work.unsaved":  # The owner must hear where the files are.
        return None
    return error if disks.find_full(project) else None


def waited_out(project: Project, operation: Operation, error: Exception, leaving: threading.Event) -> bool:
    """A host that cannot use the remote lets its lease run out meanwhile, so that one that can gets its work."""
    while disks.find_full(project) and not leaving.wait(_RECONNECT):
        pass
    if not (isinstance(error, Unreachable) and (remote := project.remote)):
        return not leaving.wait(_RECONNECT)
    with project.lease.withheld() if operation.host and project.lease else nullcontext():
        while not leaving.wait(4 * _RECONNECT):
            with suppress(Unreachable):
                exchange.try_both_ways(project.repository, remote, project.target)
                return True
    return False


def _see_through(context: Context, operation: Operation, work: Handler) -> None:
    project = context.project
    try:
        work(context, operation)
    except launch.Stopped:
        operations.interrupt(project, operation)
    except launch.Lost as lost:
        _LOG.info("its process was lost", exc_info=True)
        operations.lose(project, operation, one_line(str(lost), 500), context.policy.limits)
    except (HarnessError, SetupFailed, OSError) as error:
        if disks.find_move(project):
            raise
        if cause := _find_outage(project, error):
            raise cause from None
        _LOG.info("it failed", exc_info=True)
        context.end_jobs()
        if is_about_missing_object(error):  # The owner's `git gc` took it. It is made again.
            drop_dead_refs(project)
            operations.lose(project, operation, one_line(str(error), 500), context.policy.limits)
        elif isinstance(error, SetupFailed):
            remedy = remedies.for_set_up_or_service(context, error.service, error.ran.stdout)
            _fail(context, operation, one_line(str(error), 500) + (f"; {remedy}" if remedy else ""))
        else:
            _fail(context, operation, one_line(str(error), 500))
    except Exception as error:
        _LOG.info("it met a bug", exc_info=True)
        context.end_jobs()
        trace = project.ledger.artifacts.put(traceback.format_exc().encode(errors="replace"))
        reason = f"a bug in harness, traced in `harness artifact {trace[:12]}`: {error!r}"
        _fail(context, operation, one_line(reason, 500))


def sweep(project: Project, base: Base) -> list[Operation]:
    """Cleans up after operations whose process died between recording their end and doing so. Returns the others."""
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
    """What its agent spent is charged all the same."""
    with context.project.ledger.read() as reader:
        operation = reader.operation(operation.id)
    if not operation.is_open:
        return
    reading = stored_reading(context.project, operation, context.policy)
    with write(context.project) as tx:
        operations.stop_its_tasks(tx, operation, reason)
        if reading:
            agent.end(tx, operation, reading, reason)
        else:
            operations.end(tx, operation, reason)


def _adopt(context: Context, operation: Operation) -> None:
    if context.project.is_shared and not context.folder.exists():
        raise launch.Lost("the machine that began it has been replaced")
    _ROLES[agent.brief_of(context).form if operation.kind == "plan" else operation.kind][1](context, operation)


def _abandon(context: Context, operation: Operation) -> None:
    context.end_jobs()
    unmark(context.project.worktrees, operation.id)
    if operation.kind == "train":  # It may have lost the ledger in mid-landing.
        with suppress(Unreachable):
            finish_landings(context.project)
    with context.project.ledger.read() as reader:
        orders = [
            each
            for each in reader.standalone_operations()
            if each.order and set(each.order.tree.tasks) & set(operation.tasks)
        ]
    for order in orders:
        operations.interrupt(context.project, order)
    raise launch.Stopped
