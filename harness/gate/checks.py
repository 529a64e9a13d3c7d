"""Lists the checks that a tree must pass, and gets a run of each: reused, shared with another operation, or new."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from harness.gate.executors.hosted import run_on_host
from harness.gate.executors.local import make_pass_key, run_here
from harness.model.base.fields import match_paths
from harness.model.config.policy import Check
from harness.model.design.pins import Pin
from harness.model.gate import scope
from harness.model.records.check_requests import CheckRequest, PinnedCheck, RequiredCheck, Tree
from harness.model.records.work import CheckRun, Operation
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import FINISHED
from harness.project.workspace.context import Context
from harness.system.process.single_flight import SingleFlight
from harness.tasks import operations
from harness.tasks.contracts.files import read_contracts, retirement_task_id

Executor = Callable[[Context, CheckRequest], CheckRun]
"""Runs one check, records the run, and returns it."""
_RUNNING = SingleFlight[CheckRun]()


@dataclass(frozen=True)
class Failed:
    """A required check that did not pass, with its run and the tree that it ran on."""

    check: RequiredCheck
    run: CheckRun
    tree: Tree


def list_required(
    context: Context, stage: scope.Stage, tree: Tree, changed: Sequence[str], changesets: Sequence[Changeset]
) -> list[RequiredCheck]:
    """List the checks that a tree must pass.

    They are the policy's, the tasks' own, and every contract that the tree holds and that is not being retired.
    """
    held = read_contracts(context.repository, tree.commit)
    with context.project.ledger.read() as reader:
        retirements = {id: reader.find_task(retirement_task_id(contract)) for id, contract in held.items()}
        pins = reader.pins()
    in_force = {id: held[id] for id, task in retirements.items() if not task or task.state in FINISHED}
    in_force |= {contract.id: contract for changeset in changesets for contract in changeset.contracts}
    specs = [task.spec for changeset in changesets for task in changeset.tasks]
    declared = scope.list_required_checks(context.policy, specs, stage, changed)
    return [*(with_pin(check, pins, changed) for check in declared), *in_force.values()]


def with_pin(check: Check, pins: Mapping[str, Pin], changed: Sequence[str] | None) -> Check:
    """Attach its pinned design to a browser check, if the pin covers a changed path or `changed` is None."""
    pin = pins.get(check.browser.design_name or "") if check.browser else None
    if not pin or (pin.paths and changed is not None and not match_paths(pin.paths, changed)):
        return check
    return PinnedCheck.model_construct(**dict(check), pin=pin)


def run_all(
    context: Context, tree: Tree, checks: Iterable[RequiredCheck], known: CheckRun | None = None
) -> tuple[CheckRun, ...] | Failed:
    """Run checks in order, and return all their runs or the first failure.

    `known` is a failure that has been seen already. If it is of this very tree, it counts as the first run. A check
    with retries is run afresh: nothing would confirm that failure, which the train running beside it may have caused.
    """
    runs = []
    for check in checks:
        if known and known.key == make_pass_key(context, tree.commit, check) and not _count_retries(check):
            run = _find_pass(context, tree, check) or known
        else:
            run = run_or_reuse(context, tree, check)
        if run.outcome != "pass":
            return Failed(check, run, tree)
        runs.append(run)
    return tuple(runs)


def run_or_reuse(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun:
    """Return an earlier pass of the check on this tree, or else run it, with its retries."""
    if passed := _find_pass(context, tree, check):
        return passed
    run = _run_shared(context, tree, check, after_failing=False)
    for _ in range(_count_retries(check)):
        run = run if run.outcome == "pass" else _run_shared(context, tree, check, after_failing=True)
    return run


def _count_retries(check: RequiredCheck) -> int:
    return check.retries if isinstance(check, Check) else 0


def _find_pass(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun | None:
    """Return an earlier pass of the check on this tree that can be reused, or None."""
    if context.has_hosts and context.has_local_inputs:  # Only the host can tell whether they are as they were.
        return None
    with context.project.ledger.read() as reader:
        run = reader.passed(make_pass_key(context, tree.commit, check))
    return run if run and all(context.project.ledger.artifacts.is_intact(e.digest) for e in run.exhibits) else None


def run_requested_check(context: Context, operation: Operation) -> None:
    """Run, on a host, a check that the lane has requested, and record its result."""
    request = operation.order
    assert request
    run = None if request.after_failing else _find_pass(context, request.tree, request.check)
    run = run or _run_shared(context, request.tree, request.check, after_failing=request.after_failing)
    with context.project.ledger.record() as tx:
        operations.end_operation(tx, operation, run.outcome, run)


def is_flake(context: Context, tree: Tree, check: RequiredCheck) -> bool:
    """Rerun a check that has failed once, and return whether it now passes on the very same tree.

    A check with retries has been rerun already, so it gives False.
    """
    return not _count_retries(check) and _run_shared(context, tree, check, after_failing=True).outcome == "pass"


def _run_shared(context: Context, tree: Tree, check: RequiredCheck, *, after_failing: bool) -> CheckRun:
    """Run and record a check, or wait for an identical run that is under way.

    Many operations ask for the same run when the base is broken.
    """
    question = str(context.repository.common_dir), make_pass_key(context, tree.commit, check), after_failing
    execute: Executor = run_on_host if context.has_hosts else run_here
    run = partial(execute, context, CheckRequest(tree=tree, check=check, after_failing=after_failing))
    return _RUNNING.once(question, run, context.control.stop)
