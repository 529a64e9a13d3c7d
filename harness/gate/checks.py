"""Lists the checks that a tree must pass, and finds out whether it passes each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.gate import runs
from harness.gate.executors.local import make_pass_key
from harness.gate.results.flakiness import MOST_RERUNS, fails_only_flaky_tests, may_be_chance
from harness.gate.results.judging import judge_run
from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha
from harness.model.config.policy import Check
from harness.model.design.pins import Pin
from harness.model.gate import scope
from harness.model.records.check_requests import PinnedCheck, RequiredCheck, Tree
from harness.model.records.work import CheckRun, Operation
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import FINISHED
from harness.project.workspace.context import Context
from harness.tasks import operations
from harness.tasks.contracts.files import read_contracts, retirement_task_id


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


def make_tree(context: Context, commit: Sha, label: str, changesets: Sequence[Changeset], beneath: Sha) -> Tree:
    """Describe a commit that is these changesets on top of `beneath`, with what they may do to its tests."""
    tasks = [task for changeset in changesets for task in changeset.tasks]
    with context.project.ledger.read() as reader:
        is_undo = any(reader.is_undo(task.id) for task in tasks)
    mends = [task.spec.mends for task in tasks]
    return Tree(
        commit=commit,
        label=label,
        tasks=tuple(task.id for task in tasks),
        beneath=beneath,
        is_one_change=len(changesets) == 1,
        may_remove=tuple(r.name for each in changesets for work in each.candidates.values() for r in work.removals),
        is_undo=is_undo,
        mends=tuple(filter(None, mends)) if all(mends) else (),
    )


def run_all(
    context: Context, tree: Tree, checks: Iterable[RequiredCheck], known: CheckRun | None = None
) -> tuple[CheckRun, ...] | Failed:
    """Run checks in order, and return all their runs or the first failure.

    `known` is a failure that has been seen already. If it is of this very tree, it counts as the first run. A check
    with retries is run afresh: nothing would confirm that failure, which the train running beside it may have caused.
    """
    passed = []
    for check in checks:
        if known and known.key == make_pass_key(context, tree.commit, check) and not _count_retries(check):
            run = _reuse(context, tree, check) or judge_run(context, tree, check, known)
        else:
            run = run_or_reuse(context, tree, check)
        if run.outcome != "pass":
            return Failed(check, run, tree)
        passed.append(run)
    return tuple(passed)


def run_or_reuse(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun:
    """Return what the check shows on this tree, by an earlier run or else by a new one, with its retries."""
    if reused := _reuse(context, tree, check):
        return reused
    run = judge_run(context, tree, check, runs.run_afresh(context, tree, check))
    for _ in range(_count_retries(check)):
        run = run if run.outcome == "pass" else _rerun(context, tree, check)
    return _outlast_flaky_tests(context, tree, check, run)


def _outlast_flaky_tests(context: Context, tree: Tree, check: RequiredCheck, run: CheckRun) -> CheckRun:
    """Rerun a check for as long as only tests that are marked as flaky fail in it, within a bound."""
    for _ in range(MOST_RERUNS):
        if run.outcome == "pass" or not (run.tests and fails_only_flaky_tests(context, tree, check)):
            break
        run = _rerun(context, tree, check)
    return run


def _reuse(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun | None:
    """Judge an earlier run that passed, or that failed only as the base does. Return None if there is none."""
    if passed := runs.find_pass(context, tree.commit, check):
        return judge_run(context, tree, check, passed)
    failed = runs.find_failure(context, tree.commit, check) if isinstance(check, Check) and check.report else None
    judged = failed and judge_run(context, tree, check, failed)
    return judged if judged and judged.outcome == "pass" else None


def _rerun(context: Context, tree: Tree, check: RequiredCheck) -> CheckRun:
    return judge_run(context, tree, check, runs.run_afresh(context, tree, check, after_failing=True))


def _count_retries(check: RequiredCheck) -> int:
    return check.retries if isinstance(check, Check) else 0


def run_requested_check(context: Context, operation: Operation) -> None:
    """Run, on a host, a check that the lane has requested, and record its result."""
    request = operation.order
    assert request
    has_tests = isinstance(request.check, Check) and request.check.report  # The lane may want to see it fail.
    run = None if request.after_failing or has_tests else runs.find_pass(context, request.tree.commit, request.check)
    run = run or runs.run_afresh(context, request.tree, request.check, after_failing=request.after_failing)
    with context.project.ledger.record() as tx:
        operations.end_operation(tx, operation, run.outcome, run)


def is_flake(context: Context, tree: Tree, check: RequiredCheck, *, is_seen_twice: bool = False) -> bool:
    """Rerun a check that has failed, and return whether it now passes on the very same tree.

    Two failures are believed, unless its tests turn out to be flaky. A check with retries has failed twice already.
    """
    if not (is_seen_twice or _count_retries(check)) and _rerun(context, tree, check).outcome == "pass":
        return True
    for _ in range(MOST_RERUNS):
        if not may_be_chance(context, tree, check):
            break
        if _rerun(context, tree, check).outcome == "pass":
            return True
    return False


def find_telling_run(context: Context, failed: Failed) -> CheckRun:
    """Return the run that best explains a failure. If a rerun passed and still does not count, that says why."""
    passed = runs.find_pass(context, failed.tree.commit, failed.check) if failed.run.tests else None
    judged = passed and judge_run(context, failed.tree, failed.check, passed)
    return judged.but(log=failed.run.log) if judged and judged.outcome != "pass" else failed.run


def require_all(context: Context, tree: Tree, checks: Sequence[RequiredCheck]) -> tuple[CheckRun, ...] | Failed:
    """Run checks where there is no builder to blame, and return their runs or a failure that is not chance."""
    while isinstance(outcome := run_all(context, tree, checks), Failed):
        if not is_flake(context, tree, outcome.check):
            break
    return outcome
