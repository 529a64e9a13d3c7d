"""Records the end of an attempt: its result, its charge, and what its failure means for its tasks."""

from harness.agents.adapters.protocol import AgentResult, Failure
from harness.agents.adapters.registry import ADAPTERS
from harness.agents.attempts.agent import agent_of
from harness.agents.attempts.meter import compute_charge
from harness.ledger.ledger import Writer
from harness.model.base.text import one_line, sanitize, tail
from harness.model.config.policy import Limits
from harness.model.records import events as ev
from harness.model.records.work import Operation
from harness.tasks.operations import refuse_if_late
from harness.tasks.outages import record_outage
from harness.tasks.rework import count_failure, park


def end_attempt(tx: Writer, operation: Operation, reading: AgentResult, result: str) -> None:
    """Record an attempt's result, and charge for it. One that ends too late is charged all the same."""
    if refuse_if_late(tx, operation):
        result = f"too late: {result}"
    output = tx.operation(operation.id).output
    ended = ev.OperationEnded(
        tasks=operation.tasks,
        operation=operation.id,
        result=one_line(sanitize(result), 1000),
        usage=reading.usage,
        parser=ADAPTERS[agent_of(operation).kind].parser,
        summary=sanitize(tail(reading.summary)) if reading.summary else None,
        worked=not reading.failure,
        charged=(charged := compute_charge(tx, operation, reading)),
        ran_out=bool(reading.failure and operation.grant.allowance.reached_by(charged)),
        ended_at=output.ended_at if output else None,
    )
    tx.append(ended)


def record_failure(tx: Writer, operation: Operation, failure: Failure, limits: Limits) -> None:
    """Record a failure that says nothing about the work, as an outage, a parked task or one more failed try."""
    detail = f"{agent_of(operation).name}: {failure.detail}"
    if failure.kind == "stopped":
        return
    if failure.kind == "setup":
        park(tx, operation.tasks, detail)
    elif failure.kind in ("outage", "account"):
        needs_owner = failure.kind == "account"
        record_outage(tx, operation, failure.detail, limits, resets_at=failure.resets_at, needs_owner=needs_owner)
    else:
        count_failure(tx, operation.tasks, detail, limits)
