"""Runs an attempt that belongs to no task, such as drafting a plan. It is recorded and charged like any other.

The command that starts it waits for it, and holds a lock meanwhile. If that command dies, the next standalone attempt
or run ends it.
"""

import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

from harness.agents.adapters.protocol import AgentResult, Failure
from harness.agents.adapters.registry import find_program
from harness.agents.attempts import agent
from harness.agents.attempts.ending import end_attempt
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.workspaces import review_workspace
from harness.agents.logins import is_subscription
from harness.model.base.errors import HarnessError, Refused
from harness.model.base.ids import OperationId
from harness.model.config.policy import Base, Policy, require_agent
from harness.model.gate import verdicts
from harness.model.records.brief import Brief
from harness.model.records.events import OperationStarted
from harness.model.records.reports import Report
from harness.model.records.work import Operation
from harness.model.scheduling.grants import HOLD_IT, BudgetPool, Exhausted, explain_unenforced_cap
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import Workspace
from harness.system.process.lock import Lock
from harness.tasks import operations
from harness.tasks.writes import write

R = TypeVar("R", bound=Report)
T = TypeVar("T")
OpenWorkspace = Callable[[Context, Operation], AbstractContextManager[Workspace]]


def run_standalone_attempt(
    outer: Context, name: str, reason: str, brief: Brief, open_workspace: OpenWorkspace
) -> AgentResult:
    """Run the named agent on a brief, in the workspace that is opened for it, and return its result."""
    end_orphans(outer.project, outer.base)
    id = OperationId(f"{brief.role}-{secrets.token_hex(4)}")
    context = Context(outer.project, outer.base, _name_folder(id), outer.control)
    with Lock.wait_for(context.folder / "owner"):
        try:
            operation = _begin_attempt(context, id, name, reason, brief)
            with open_workspace(context, operation) as workspace:
                return _collect(context, agent.launch_agent(workspace, operation, brief))
        finally:
            _end_if_open(context, id)


def ask_agent(
    context: Context, name: str, reason: str, brief: Brief, model: type[R], use: Callable[[R], T]
) -> T | Failure:
    """Ask an agent for a structured answer, and return what `use` makes of it, or the failure.

    An answer that is malformed, or that `use` refuses, is sent back with the reason a bounded number of times.
    """
    open_workspace, problem = partial(review_workspace, commit=context.base.commit), None
    for round in range(1, context.policy.limits.retries + 2):
        corrected = brief.but(round=round, correction=problem)
        answer = run_standalone_attempt(context, name, reason, corrected, open_workspace)
        if isinstance(report := parse_answer(answer, model), Failure):
            problem = report.detail
            if report.kind != "work":
                return report
            continue
        try:
            return use(report)
        except HarnessError as error:
            problem = error.message + (f" ({error.hint})" if error.hint else "")
    return Failure("work", problem or "")


def choose_agent(policy: Policy, name: str | None, preferred: Sequence[str] = ()) -> str:
    """Return the named agent, or else the first suitable one that is installed. Raise if there is none."""
    if name:
        require_agent(policy, name)
    roles = policy.roles
    for each in [name] if name else preferred or (*roles.plan, *roles.review, *roles.build):
        if find_program(policy.agents[each]):
            return each
    raise Refused("agent.missing", f"{name or 'no agent'} is {'not ' if name else ''}installed.", "harness doctor")


def end_orphans(project: Project, base: Base) -> None:
    """End the standalone attempts whose commands have died."""
    with project.ledger.read() as reader:
        standalone_operations = reader.standalone_operations()
    for operation in (each for each in standalone_operations if not each.host):
        context = Context(project, base, _name_folder(operation.id))
        if project.is_shared and not context.folder.exists():  # It is another machine's, unless it is long overdue.
            if time.time() > operation.started_at + 2 * (operation.grant.allowance.seconds or 0):
                operations.record_interruption(project, operation)
            continue
        if lock := Lock.try_acquire(context.folder / "owner"):
            with lock:
                _end_if_open(context, operation.id)


def _name_folder(id: OperationId) -> str:
    """Return the name of an attempt's job folder. The prefix keeps it from the controller's sweep of its own."""
    return f"errand-{id}"


def _begin_attempt(context: Context, id: OperationId, name: str, reason: str, brief: Brief) -> Operation:
    policy = context.policy
    subscription = is_subscription(context.project, context.base, name)
    if not subscription and (unheld := explain_unenforced_cap(name, policy, ())):
        raise Refused("budget.unheld", f"{unheld}.", HOLD_IT)
    with write(context.project) as tx:
        budget_pool = BudgetPool(
            policy,
            policy.workers,
            tx.spent(),
            tuple(each.grant for each in (*tx.running(), *tx.standalone_operations())),
        )
        grant = budget_pool.grant((), "plan", name, subscription=subscription)  # It leaves the share that reviews need.
        if not grant or isinstance(grant, Exhausted):
            why = grant.reason if isinstance(grant, Exhausted) else "running attempts hold what is left of the budget"
            raise Refused("budget.spent", f"{why}.", "harness budget --renew")
        operation = Operation(
            id=id,
            kind=brief.role,
            reason=reason,
            versions={},
            started_at=tx.now,
            base=context.base.commit,
            agent=verdicts.make_actor(name, policy),
            grant=grant,
        )
        tx.append(OperationStarted(operation=operation))
    return operation


def _collect(context: Context, operation: Operation) -> AgentResult:
    _, reading = agent.collect(context, operation)
    with write(context.project) as tx:
        end_attempt(tx, operation, reading, reading.failure.detail if reading.failure else "answered")
    return reading


def _end_if_open(context: Context, id: OperationId) -> None:
    context.end_jobs()
    with context.project.ledger.read() as reader:
        operation = next((each for each in reader.standalone_operations() if each.id == id), None)
    if operation and operation.launch:
        _collect(context, operation)
    elif operation:
        operations.record_interruption(context.project, operation)
    context.clean_up()
