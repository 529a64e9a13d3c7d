"""Gets a run of a check on a tree: reused, shared with another operation, or new. It judges none of them."""

from collections.abc import Callable
from functools import partial

from harness.gate.executors.hosted import run_on_host
from harness.gate.executors.local import is_from_policy, make_pass_key, run_here
from harness.gate.reports.storing import load_cases
from harness.ledger.results import TreeResults, read_tree_results
from harness.model.base.ids import Sha
from harness.model.config.policy import Check
from harness.model.gate.cases import Cases
from harness.model.records.check_requests import CheckRequest, RequiredCheck, Tree
from harness.model.records.work import CheckRun
from harness.project.workspace.context import Context
from harness.system.process.single_flight import SingleFlight

Executor = Callable[[Context, CheckRequest], CheckRun]
"""Runs one check, records the run, and returns it."""
_RUNNING = SingleFlight[CheckRun]()


def find_pass(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun | None:
    """Return an earlier pass of the check on this tree that can be reused, or None."""
    if context.has_hosts and context.has_local_inputs:  # Only the host can tell whether they are as they were.
        return None
    with context.project.ledger.read() as reader:
        run = reader.passed(make_pass_key(context, commit, check))
    if not run or (run.tests and not read_cases(context, run)):
        return None
    return run if all(context.project.ledger.artifacts.is_intact(each.digest) for each in run.exhibits) else None


def find_failure(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun | None:
    """Return the latest failed run of the check on this tree whose cases are still stored, or None."""
    failed = read_known(context, commit, check).failed
    return failed[-1] if failed and read_cases(context, failed[-1]) else None


def find_run(context: Context, commit: Sha, check: RequiredCheck) -> CheckRun | None:
    """Return an earlier pass of the check on this tree, or else its latest failure, or None."""
    return find_pass(context, commit, check) or find_failure(context, commit, check)


def read_known(context: Context, commit: Sha, check: RequiredCheck) -> TreeResults:
    with context.project.ledger.read() as reader:
        return read_tree_results(reader.sql, make_pass_key(context, commit, check))


def read_cases(context: Context, run: CheckRun | None) -> Cases | None:
    return load_cases(context.project.ledger.artifacts, run)


def obtain_base_run(context: Context, tree: Tree, check: Check) -> CheckRun:
    """Return a run of the check on what a tree is compared with. It is usually that of the last landing."""
    return obtain_run(context, make_base_tree(context, tree), check)


def obtain_run(context: Context, tree: Tree, check: Check) -> CheckRun:
    """Return an earlier run of a check with a report, whether it passed or failed, or else a new one."""
    return find_run(context, tree.commit, check) or run_afresh(context, tree, check)


def allows_known_failures(context: Context, tree: Tree, check: Check) -> bool:
    """Tell whether a tree may fail the tests that its base fails."""
    return is_from_policy(context, check) and (check.known_failures == "allow" or bool(tree.mends))


def make_base_tree(context: Context, tree: Tree) -> Tree:
    commit = tree.beneath or tree.commit
    label = f"{context.base.target} alone" if commit == context.base.commit else f"the base, {commit[:10]}"
    return Tree(commit=commit, label=label, tasks=tree.tasks)


def run_afresh(context: Context, tree: Tree, check: RequiredCheck, *, after_failing: bool = False) -> CheckRun:
    """Run and record a check, or wait for an identical run that is under way.

    Many operations ask for the same run when the base is broken.
    """
    question = str(context.repository.common_dir), make_pass_key(context, tree.commit, check), after_failing
    execute: Executor = run_on_host if context.has_hosts else run_here
    run = partial(execute, context, CheckRequest(tree=tree, check=check, after_failing=after_failing))
    return _RUNNING.once(question, run, context.control.stop)
