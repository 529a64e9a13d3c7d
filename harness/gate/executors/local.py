"""Runs a check or a contract on this machine, in a clean worktree."""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from harness.ledger.reader import Reader
from harness.model.base.causes import SetupFailure
from harness.model.base.fields import Command
from harness.model.base.ids import Digest, Sha, digest
from harness.model.base.text import one_line, shell
from harness.model.config.policy import Check
from harness.model.records.check_requests import CheckRequest, PinnedCheck, RequiredCheck, SelectedCheck, Tree
from harness.model.records.events import CheckRan
from harness.model.records.work import CheckResult, CheckRun, Outcome
from harness.project.workspace.containment import choose_for_check
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import SetupFailed, Workspace, lease_workspace
from harness.system.process.launch import Stopped
from harness.system.process.lock import Lock
from harness.tasks.contracts.integration import check_contract


def run_here(context: Context, request: CheckRequest) -> CheckRun:
    """Run a check on this machine, and record its run."""
    tree = request.tree
    run = run_once(context, tree.commit, request.check)
    with context.project.ledger.record() as tx:
        run = run.but(flaky=run.outcome == "pass" and (request.after_failing or _has_failed(tx, tree, run.key)))
        tx.append(CheckRan(tasks=tree.tasks, run=run, on=tree.label))
    return run


def _has_failed(reader: Reader, tree: Tree, key: Digest) -> bool:
    """Return whether this check failed on this tree in an earlier operation, such as an abandoned lookahead."""
    runs = (event.run for task in tree.tasks[-1:] for event in reader.events(task) if isinstance(event, CheckRan))
    return any(run.key == key and run.outcome == "fail" for run in runs)


def run_once(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun:
    """Run a check or a contract once in a clean workspace at `commit`. Its log is stored, but no event."""
    name = check.name if isinstance(check, Check) else f"contract {check.id}"
    began, modified, cause = time.monotonic(), [], None
    with lease_workspace(context, "check", choose_for_check(context.policy, check)) as workspace:
        try:
            workspace.prepare(commit)
            if isinstance(check, Check) and check.run and is_from_policy(context, check):
                workspace.fill_caches(commit, partial(run_check, workspace, check))
            context.control.say(f"running {name}")
            began = time.monotonic()
            result = run_required(workspace, check)
            modified = workspace.worktree.modified() if workspace.worktree.exists else []
        except SetupFailed as failed:
            result, cause = CheckResult("error", str(failed), failed.ran.stdout), SetupFailure(service=failed.service)
    return CheckRun(
        name=name,
        command=_describe_command(check),
        key=make_pass_key(context, commit, check),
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
        tests=result.tests,
        cause=cause,
    )


def run_required(workspace: Workspace, check: RequiredCheck) -> CheckResult:
    """Run a check or a contract in a workspace that has been prepared."""
    return run_check(workspace, check) if isinstance(check, Check) else check_contract(workspace, check)


def run_check(workspace: Workspace, check: Check) -> CheckResult:
    """Run a check in a prepared workspace, while holding its exclusive resources."""
    with _lock_resources(workspace.context, check.exclusive) as locks:
        if check.browser:
            from harness.gate.browser.checking import check_in_browser  # httpx and coloraide are slow to import.

            pin = check.pin if isinstance(check, PinnedCheck) else None
            return _check_pin_exists(workspace, check) or check_in_browser(
                workspace, check.browser, pin, check.timeout, locks
            )
        run = partial(_run_command, workspace, check, locks)
        if not check.report:
            return run()
        from harness.gate.reports.running import run_with_report  # A check with no report does without its parser.

        return run_with_report(workspace, check, run)


def _run_command(workspace: Workspace, check: Check, locks: list[Lock]) -> CheckResult:
    if isinstance(check, SelectedCheck):
        workspace.variables["HARNESS_TEST_PATTERN"] = check.pattern
    ran = workspace.run(check.command, check.timeout, holding=locks)
    outcome: Outcome = "pass" if ran.exit.is_clean else "fail" if ran.exit.cause == "exit" else "error"
    return CheckResult(
        outcome,
        f"`{shell(_describe_command(check))}` {ran.exit}",
        ran.stdout,
        is_over_memory=ran.exit.cause == "memory",
        exit_code=ran.exit.code if ran.exit.cause == "exit" else None,
    )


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


def make_pass_key(context: Context, commit: Sha, check: RequiredCheck) -> Digest:
    """Return the digest under which a pass is reused: of the tree, the check, the set-up and the sandbox."""
    what = check.digest_without() if isinstance(check, Check) else check.digest
    contained = choose_for_check(context.policy, check).digest_without()
    return digest([context.repository.objects.tree(commit), what, context.setup_digest, contained])


def _describe_command(check: RequiredCheck) -> Command:
    if isinstance(check, Check):
        return check.select if isinstance(check, SelectedCheck) and check.select else check.command
    flow = " | ".join(shell(command) for command in (check.produce, check.consume) if command)
    served = " & ".join(shell(each) for each in (check.http.serve, check.http.consume) if each) if check.http else ""
    return "; ".join(filter(None, (flow, served, shell(check.check or ""))))


def is_from_policy(context: Context, check: RequiredCheck) -> bool:
    return (check.declared if isinstance(check, PinnedCheck) else check) in context.policy.check
