"""Has a host run one of the lane's checks, so that a candidate's code stays away from the signing key."""

import secrets
from collections import Counter

from harness.model.base.ids import OperationId
from harness.model.config.policy import Check
from harness.model.records import hosts
from harness.model.records.check_requests import CheckRequest
from harness.model.records.work import CheckRun, Operation
from harness.project.workspace.context import Context
from harness.system.process import launch
from harness.tasks import operations

_POLL = 0.05
_TRIES = 3


def run_on_host(context: Context, request: CheckRequest) -> CheckRun:
    """Have a host run a check, and return its run. Ask again, a few times, if no run comes back."""
    context.repository.keep(request.tree.commit, "checked")
    for _ in range(_TRIES):
        if run := (ended := _wait_for_end(context, _send_to_host(context, request))).run:
            return run
    raise launch.Lost(f"on {ended.host}, {ended.result}")


def _send_to_host(context: Context, request: CheckRequest) -> Operation:
    """Queue the check on the least busy host that can run it, waiting for room if necessary."""
    labels = request.check.labels if isinstance(request.check, Check) else ()
    while True:
        with context.project.ledger.record() as tx:
            if not (able := hosts.find_capable(tx.hosts(), None, labels)):
                raise launch.Lost(hosts.describe_missing(None, labels))  # The next train waits for one.
            if host := hosts.choose_least_loaded(able, Counter(each.host for each in tx.running() if each.host)):
                operation = Operation(
                    id=OperationId(f"check-{secrets.token_hex(4)}"),
                    kind="check",
                    reason=f"the lane is testing {request.tree.label}",
                    versions={},
                    started_at=tx.now,
                    base=context.base.commit,
                    above=context.base.above,
                    host=host.name,
                    order=request,
                )
                operations.record_start(tx, operation)
                return operation
        if context.control.stop.wait(10 * _POLL):
            raise launch.Stopped


def _wait_for_end(context: Context, operation: Operation) -> Operation:
    context.control.say(f"testing on {operation.host}")
    while not context.control.stop.wait(_POLL):
        with context.project.ledger.read() as reader:
            if (operation := reader.operation(operation.id)).ended_at:
                return operation
    operations.record_interruption(context.project, operation)
    raise launch.Stopped
