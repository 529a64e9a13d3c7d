"""An attempt that is for no task: drafting a plan, or judging a trial's case. It is recorded and paid for like any."""

import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager

from harness.agents.login import is_subscription
from harness.agents.protocol import Reading
from harness.attempts import agent
from harness.board.writes import write
from harness.core import verdicts
from harness.core.brief import Brief
from harness.core.errors import Refused
from harness.core.events import OperationStarted
from harness.core.grants import Purse, Spent
from harness.core.ids import OperationId
from harness.core.records import Operation
from harness.workspace.context import Context
from harness.workspace.workspace import Workspace

Room = Callable[[Context, Operation], AbstractContextManager[Workspace]]


def errand(outer: Context, name: str, reason: str, brief: Brief, room: Room) -> Reading:
    operation = _begin(outer, name, reason, brief)
    context = Context(outer.project, outer.base, f"errand-{operation.id}", outer.control)
    try:
        with room(context, operation) as workspace:
            operation = agent.launch_in(workspace, operation, brief)
            try:
                _, reading = agent.collect(context, operation)
            except KeyboardInterrupt:
                context.control.stop.set()
                _end(context, operation, agent.collect(context, operation)[1])
                raise
        _end(context, operation, reading)
    finally:
        context.clean_up()
    return reading


def _begin(context: Context, name: str, reason: str, brief: Brief) -> Operation:
    policy = context.policy
    subscription = is_subscription(policy.agents[name], policy)
    with write(context.project) as tx:
        purse = Purse(policy, 1, tx.spent(), tuple(each.grant for each in tx.running()))
        grant = purse.grant((), "plan", subscription=subscription)  # It leaves the share that real reviews need.
        if not grant or isinstance(grant, Spent):
            why = grant.reason if isinstance(grant, Spent) else "running attempts hold what is left of the budget"
            raise Refused("budget.spent", f"{why}.", "harness budget --renew")
        operation = Operation(
            id=OperationId(f"{brief.role}-{secrets.token_hex(4)}"),
            kind=brief.role,
            reason=reason,
            versions={},
            started_at=tx.now,
            base=context.base.commit,
            agent=verdicts.actor(name, policy),
            grant=grant,
        )
        tx.append(OperationStarted(operation=operation))
    return operation


def _end(context: Context, operation: Operation, reading: Reading) -> None:
    with write(context.project) as tx:
        agent.end(tx, operation, reading, reading.failure.detail if reading.failure else "answered")
