"""Runs checks and contracts on an exact tree, each from a clean worktree, and reuses what has passed."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from harness.gate import host_checks
from harness.ledger.reader import Reader
from harness.model.base.fields import Command, matching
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
from harness.project.workspace.containment import for_check
from harness.project.workspace.context import Context
from harness.project.workspace.outcomes import SetupFailed
from harness.project.workspace.workspace import Workspace, pooled
from harness.system.process.launch import Stopped
from harness.system.process.lock import Lock
from harness.system.process.shared import Shared
from harness.tasks import operations
from harness.tasks.contracts.files import contracts_in, retirement_of
from harness.tasks.contracts.integration import integrate

_RUNNING = Shared[CheckRun]()


@dataclass(frozen=True)
class Failed:
    owed: RequiredCheck
    run: CheckRun
    tree: Tree


def owed(
    context: Context, stage: scope.Stage, tree: Tree, changed: Sequence[str], changesets: Sequence[Changeset]
) -> list[RequiredCheck]:
    """The policy's checks, the tasks' own, and every contract that the tree holds and is not being retired."""
    held = contracts_in(context.repository, tree.commit)
    with context.project.ledger.read() as reader:
        retirements = {id: reader.find_task(retirement_of(contract)) for id, contract in held.items()}
        pins = reader.pins()
    in_force = {id: held[id] for id, task in retirements.items() if not task or task.state in FINISHED}
    in_force |= {contract.id: contract for changeset in changesets for contract in changeset.contracts}
    specs = [task.spec for changeset in changesets for task in changeset.tasks]
    declared = scope.owed_checks(context.policy, specs, stage, changed)
    return [*(with_pin(check, pins, changed) for check in declared), *in_force.values()]


def with_pin(check: Check, pins: Mapping[str, Pin], changed: Sequence[str] | None) -> Check:
    """With no `changed`, whatever the pin covers."""
    pin = pins.get(check.browser.design_name or "") if check.browser else None
    if not pin or (pin.paths and changed is not None and not matching(pin.paths, changed)):
        return check
    return PinnedCheck.model_construct(**dict(check), pin=pin)


def is_policys(context: Context, check: RequiredCheck) -> bool:
    return (check.declared if isinstance(check, PinnedCheck) else check) in context.policy.check


def run_all(
    context: Context, tree: Tree, checks: Iterable[RequiredCheck], known: CheckRun | None = None
) -> tuple[CheckRun, ...] | Failed:
    """`known` is a failure that has been seen already. If it is of this very tree, it counts as the first run.

    Not so for a check with retries: no further run would confirm it, and it may have met the train before it.
    """
    runs = []
    for check in checks:
        if known and known.key == _key(context, tree.commit, check) and not _retries(check):
            run = _passed(context, tree, check) or known
        else:
            run = outcome_of(context, tree, check)
        if run.outcome != "pass":
            return Failed(check, run, tree)
        runs.append(run)
    return tuple(runs)


def outcome_of(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun:
    if passed := _passed(context, tree, check):
        return passed
    run = _recorded(context, tree, check, after_failing=False)
    for _ in range(_retries(check)):
        run = run if run.outcome == "pass" else _recorded(context, tree, check, after_failing=True)
    return run


def _retries(check: RequiredCheck) -> int:
    return check.retries if isinstance(check, Check) else 0


def _passed(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun | None:
    if context.has_hosts and context.has_local_inputs:  # Only the host can tell whether they are as they were.
        return None
    with context.project.ledger.read() as reader:
        run = reader.passed(_key(context, tree.commit, check))
    return run if run and all(context.project.ledger.artifacts.is_intact(e.digest) for e in run.exhibits) else None


def carry_out_order(context: Context, operation: Operation) -> None:
    """On a host, for the lane."""
    order = operation.order
    assert order
    run = None if order.after_failing else _passed(context, order.tree, order.check)
    run = run or _recorded(context, order.tree, order.check, after_failing=order.after_failing)
    with context.project.ledger.record() as tx:
        operations.end(tx, operation, run.outcome, run)


def is_flake(context: Context, tree: Tree, check: RequiredCheck) -> bool:
    """For a failure that has been seen only once: whether the check passes on the very same tree."""
    return not _retries(check) and _recorded(context, tree, check, after_failing=True).outcome == "pass"


def _recorded(context: Context, tree: Tree, check: RequiredCheck, *, after_failing: bool) -> CheckRun:
    """Whoever asks what is being found out already waits for that run, as many do when the base is broken."""
    question = str(context.repository.common_dir), _key(context, tree.commit, check), after_failing
    run = partial(_run_and_record, context, tree, check, after_failing=after_failing)
    return _RUNNING.once(question, run, context.control.stop)


def _run_and_record(context: Context, tree: Tree, check: RequiredCheck, *, after_failing: bool) -> CheckRun:
    if context.has_hosts:
        return host_checks.run(context, CheckRequest(tree=tree, check=check, after_failing=after_failing))
    run = run_once(context, tree.commit, check)
    with context.project.ledger.record() as tx:
        run = run.but(flaky=run.outcome == "pass" and (after_failing or _has_failed(tx, tree, run.key)))
        tx.append(CheckRan(tasks=tree.tasks, run=run, on=tree.label))
    return run


def _has_failed(reader: Reader, tree: Tree, key: Digest) -> bool:
    """In an earlier operation, such as a lookahead that was given up."""
    runs = (event.run for task in tree.tasks[-1:] for event in reader.events(task) if isinstance(event, CheckRan))
    return any(run.key == key and run.outcome == "fail" for run in runs)


def run_once(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun:
    name = check.name if isinstance(check, Check) else f"contract {check.id}"
    began, modified = time.monotonic(), []
    with pooled(context, "check", for_check(context.policy, check)) as workspace:
        try:
            workspace.prepare(commit)
            if isinstance(check, Check) and check.run and is_policys(context, check):
                workspace.fill_caches(commit, partial(run_check, workspace, check))
            context.control.say(f"running {name}")
            began = time.monotonic()
            result = run_check(workspace, check) if isinstance(check, Check) else integrate(workspace, check)
            modified = workspace.worktree.modified() if workspace.worktree.exists else []
        except SetupFailed as failed:
            result = CheckResult("error", str(failed), failed.ran.stdout)
    return CheckRun(
        name=name,
        command=_command(check),
        key=_key(context, commit, check),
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
    with _holding(workspace.context, check.exclusive) as locks:
        if check.browser:
            from harness.gate.browser.checking import check_in_browser  # httpx and coloraide are slow to import.

            pin = check.pin if isinstance(check, PinnedCheck) else None
            return _unpinned(workspace, check) or check_in_browser(workspace, check.browser, pin, check.timeout, locks)
        ran = workspace.run(check.command, check.timeout, holding=locks)
    outcome: Outcome = "pass" if ran.exit.is_clean else "fail" if ran.exit.cause == "exit" else "error"
    return CheckResult(outcome, f"`{shell(check.command)}` {ran.exit}", ran.stdout)


def _unpinned(workspace: Workspace, check: Check) -> CheckResult | None:
    """A misspelt name must not turn the comparison off."""
    with workspace.context.project.ledger.read() as reader:
        if check.browser and (named := check.browser.design) and named not in reader.pins():
            return CheckResult("error", f'no design is pinned as "{named}": see `harness design`', b"", blameless=True)
    return None


@contextmanager
def _holding(context: Context, resources: Iterable[str]) -> Iterator[list[Lock]]:
    """Taken in one order by everyone, so that two checks cannot each hold what the other wants."""
    with ExitStack() as held:
        locks = []
        for resource in sorted(set(resources)):
            while not (lock := Lock.if_free(context.project.home.locks / "resources" / digest(resource))):
                if context.control.stop.wait(0.05):
                    raise Stopped
            locks.append(held.enter_context(lock))
        yield locks


def _key(context: Context, commit: Sha, check: RequiredCheck) -> Digest:
    what = check.digest_without() if isinstance(check, Check) else check.digest
    contained = for_check(context.policy, check).digest_without()
    return digest([context.repository.objects.tree(commit), what, context.setup_digest, contained])


def _command(check: RequiredCheck) -> Command:
    if isinstance(check, Check):
        return check.command
    flow = " | ".join(shell(command) for command in (check.produce, check.consume) if command)
    served = " & ".join(shell(each) for each in (check.http.serve, check.http.consume) if each) if check.http else ""
    return "; ".join(filter(None, (flow, served, shell(check.check or ""))))
