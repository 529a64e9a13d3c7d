"""Carries one operation out, on its own thread. Whatever happens, the ledger learns how it ended."""

import traceback
from collections.abc import Callable, Container
from functools import partial
from typing import assert_never, get_args

from harness.attempts import agent
from harness.attempts.answering import answer, collect_answer
from harness.attempts.build import build, collect_build
from harness.attempts.negotiate import collect_turn, negotiate
from harness.attempts.reading import stored_reading
from harness.attempts.replan import collect_plan, replan
from harness.board import operations
from harness.board.writes import write
from harness.core import steps
from harness.core.errors import HarnessError
from harness.core.policy import Base
from harness.core.records import Operation, OperationKind
from harness.core.text import one_line
from harness.gate.checking import check_changeset
from harness.gate.review import collect_review, review
from harness.git.pool import unmark
from harness.lane.train import run_train
from harness.process import launch
from harness.project.project import Project
from harness.workspace.context import Context
from harness.workspace.outcomes import SetupFailed

Work = Callable[[Context, Operation], None]
_ROLES: dict[str, tuple[Callable[..., None], Work]] = {
    "build": (build, collect_build),
    "review": (review, collect_review),
    "negotiate": (negotiate, collect_turn),
    "plan": (replan, collect_plan),
    "answer": (answer, collect_answer),
}
"""How to carry an attempt out, and how to collect one that has been launched."""


def work_of(step: steps.Start) -> Work:
    match step:
        case steps.Attempt():
            is_answer = step.role == "plan" and (question := step.tasks[0].question) and question.message
            return partial(_ROLES["answer" if is_answer else step.role][0], changeset=step.changeset)
        case steps.RunChecks():
            return partial(check_changeset, changeset=step.changeset)
        case steps.RunTrain():
            return partial(run_train, step=step)
    assert_never(step)


def resumption(operation: Operation) -> Work:
    """For what an earlier controller left open. An agent is adopted, alive or not; anything else is done again."""
    return _adopt if operation.launch else _abandon


def perform(context: Context, operation: Operation, work: Work) -> None:
    project = context.project
    try:
        work(context, operation)
    except launch.Stopped:
        operations.interrupt(project, operation)
    except launch.Lost as lost:
        operations.lose(project, operation, one_line(str(lost), 500), context.policy.limits)
    except (HarnessError, SetupFailed, OSError) as error:
        context.end_jobs()
        _fail(context, operation, one_line(str(error), 500))
    except Exception as error:
        context.end_jobs()
        trace = project.ledger.artifacts.put(traceback.format_exc().encode(errors="replace"))
        reason = f"a bug in harness, traced in `harness artifact {trace[:12]}`: {error!r}"
        _fail(context, operation, one_line(reason, 500))
    context.clean_up()


def sweep(project: Project, base: Base, running: Container[str]) -> None:
    """Clean up after operations whose controller died between recording their end and doing so."""
    for kind in get_args(OperationKind):
        for folder in project.jobs.glob(f"{kind}-*"):
            if folder.name not in running:
                Context(project, base, folder.name).clean_up()


def _fail(context: Context, operation: Operation, reason: str) -> None:
    """What its agent spent is charged all the same."""
    with context.project.ledger.read() as reader:
        operation = reader.operation(operation.id)
    if operation.ended_at:
        return
    reading = stored_reading(context.project, operation, context.policy)
    with write(context.project) as tx:
        operations.stop_its_tasks(tx, operation, reason)
        if reading:
            agent.end(tx, operation, reading, reason)
        else:
            operations.end(tx, operation, reason)


def _adopt(context: Context, operation: Operation) -> None:
    _ROLES[agent.brief_of(context).form if operation.kind == "plan" else operation.kind][1](context, operation)


def _abandon(context: Context, operation: Operation) -> None:
    context.end_jobs()
    unmark(context.project.worktrees, operation.id)
    raise launch.Stopped
