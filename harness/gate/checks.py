"""Runs checks and contracts on an exact tree, each from a clean worktree, and reuses what has passed."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from harness.gate import host_checks
from harness.ledger.reader import Reader
from harness.model.base.fields import Command, match_paths
from harness.model.base.ids import Digest, Sha, digest
from harness.model.base.text import one_line, shell
from harness.model.config.policy import Check
from harness.model.design.pins import Pin
from harness.model.gate import scope
from harness.model.records.check_requests import CheckRequest, PinnedCheck, RequiredCheck, Tree
from harness.model.records.events import CheckRan
from harness.model.records.work import CheckResult, CheckRun, Operation, Outcome
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Changeset
from harness.project.workspace.containment import choose_for_check
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, lease_workspace
from harness.system.process.launch import Stopped
from harness.system.process.lock import Lock
from harness.system.process.single_flight import SingleFlight
from harness.tasks import operations
from harness.tasks.contracts.files import read_contracts, retirement_task_id
from harness.tasks.contracts.integration import check_contract

_RUNNING = SingleFlight[CheckRun]()


@dataclass(frozen=True)
class Failed:
    """A required check that did not pass, with its run and the tree that it ran on."""

    owed: RequiredCheck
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


def is_from_policy(context: Context, check: RequiredCheck) -> bool:
    return (check.declared if isinstance(check, PinnedCheck) else check) in context.policy.check


def run_all(
    context: Context, tree: Tree, checks: Iterable[RequiredCheck], known: CheckRun | None = None
) -> tuple[CheckRun, ...] | Failed:
    """Run checks in order, and return all their runs or the first failure.

    `known` is a failure that has been seen already. If it is of this very tree, it counts as the first run. Not so for
    a check with retries: no further run would confirm it, and it may have met the train before it.
    """
    runs = []
    for check in checks:
        if known and known.key == _make_key(context, tree.commit, check) and not _count_retries(check):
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
        run = reader.passed(_make_key(context, tree.commit, check))
    return run if run and all(context.project.ledger.artifacts.is_intact(e.digest) for e in run.exhibits) else None


def run_requested_check(context: Context, operation: Operation) -> None:
    """Run, on a host, a check that the lane has requested, and record its result."""
    order = operation.order
    assert order
    run = None if order.after_failing else _find_pass(context, order.tree, order.check)
    run = run or _run_shared(context, order.tree, order.check, after_failing=order.after_failing)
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
    question = str(context.repository.common_dir), _make_key(context, tree.commit, check), after_failing
    run = partial(_run_and_record, context, tree, check, after_failing=after_failing)
    return _RUNNING.once(question, run, context.control.stop)


def _run_and_record(context: Context, tree: Tree, check: RequiredCheck, *, after_failing: bool) -> CheckRun:
    if context.has_hosts:
        return host_checks.run_on_host(context, CheckRequest(tree=tree, check=check, after_failing=after_failing))
    run = run_once(context, tree.commit, check)
    with context.project.ledger.record() as tx:
        run = run.but(flaky=run.outcome == "pass" and (after_failing or _has_failed(tx, tree, run.key)))
        tx.append(CheckRan(tasks=tree.tasks, run=run, on=tree.label))
    return run


def _has_failed(reader: Reader, tree: Tree, key: Digest) -> bool:
    """Return whether this check failed on this tree in an earlier operation, such as an abandoned lookahead."""
    runs = (event.run for task in tree.tasks[-1:] for event in reader.events(task) if isinstance(event, CheckRan))
    return any(run.key == key and run.outcome == "fail" for run in runs)


def run_once(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun:
    """Run a check or a contract once in a clean workspace at `commit`. Its log is stored, but no event."""
    name = check.name if isinstance(check, Check) else f"contract {check.id}"
    began, modified = time.monotonic(), []
    with lease_workspace(context, "check", choose_for_check(context.policy, check)) as workspace:
        try:
            workspace.prepare(commit)
            if isinstance(check, Check) and check.run and is_from_policy(context, check):
                workspace.fill_caches(commit, partial(run_check, workspace, check))
            context.control.say(f"running {name}")
            began = time.monotonic()
            result = run_check(workspace, check) if isinstance(check, Check) else check_contract(workspace, check)
            modified = workspace.worktree.modified() if workspace.worktree.exists else []
        except SetupFailed as failed:
            result = CheckResult("error", str(failed), failed.ran.stdout)
    return CheckRun(
        name=name,
        command=_describe_command(check),
        key=_make_key(context, commit, check),
        tree=context.repository.objects.tree(commit),
        outcome=result.outcome,
        detail=one_line(result.detail, 1000),
        seconds=round(time.monotonic() - began, 3),
        log=context.project.ledger.artifacts.put(result.log),
        at_fault=result.at_fault,
        modified=tuple(modified),
        containment=workspace.containment,
        exhibits=result.exhibits,
        blameless=result.blameless,
        pin=check.pin.label if isinstance(check, PinnedCheck) else None,
    )


def run_check(workspace: Workspace, check: Check) -> CheckResult:
    """Run a check in a prepared workspace, while holding its exclusive resources."""
    with _lock_resources(workspace.context, check.exclusive) as locks:
        if check.browser:
            from harness.gate.browser.checking import check_in_browser  # httpx and coloraide are slow to import.

            pin = check.pin if isinstance(check, PinnedCheck) else None
            return _check_pin_exists(workspace, check) or check_in_browser(
                workspace, check.browser, pin, check.timeout, locks
            )
        ran = workspace.run(check.command, check.timeout, holding=locks)
    outcome: Outcome = "pass" if ran.exit.is_clean else "fail" if ran.exit.cause == "exit" else "error"
    return CheckResult(outcome, f"`{shell(check.command)}` {ran.exit}", ran.stdout)


def _check_pin_exists(workspace: Workspace, check: Check) -> CheckResult | None:
    """Return an error if the check names a design that is not pinned, or None.

    A misspelt name must not turn the comparison off.
    """
    with workspace.context.project.ledger.read() as reader:
        if check.browser and (named := check.browser.design) and named not in reader.pins():
            return CheckResult("error", f'no design is pinned as "{named}": see `harness design`', b"", blameless=True)
    return None


@contextmanager
def _lock_resources(context: Context, resources: Iterable[str]) -> Iterator[list[Lock]]:
    """Hold the locks on exclusive resources. Everyone takes them in one order, so two checks cannot deadlock."""
    with ExitStack() as held:
        locks = []
        for resource in sorted(set(resources)):
            while not (lock := Lock.try_acquire(context.project.home.locks / "resources" / digest(resource))):
                if context.control.stop.wait(0.05):
                    raise Stopped
            locks.append(held.enter_context(lock))
        yield locks


def _make_key(context: Context, commit: Sha, check: RequiredCheck) -> Digest:
    """Return the digest under which a pass is reused: of the tree, the check, the set-up and the sandbox."""
    what = check.digest_without() if isinstance(check, Check) else check.digest
    contained = choose_for_check(context.policy, check).digest_without()
    return digest([context.repository.objects.tree(commit), what, context.setup_digest, contained])


def _describe_command(check: RequiredCheck) -> Command:
    if isinstance(check, Check):
        return check.command
    flow = " | ".join(shell(command) for command in (check.produce, check.consume) if command)
    served = " & ".join(shell(each) for each in (check.http.serve, check.http.consume) if each) if check.http else ""
    return "; ".join(filter(None, (flow, served, shell(check.check or ""))))
