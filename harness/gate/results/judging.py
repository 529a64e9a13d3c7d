"""Decides whether a run with a report counts as a pass, by holding its tests against the base's.

The ledger keeps each run as it happened, and this is worked out whenever one is used, since it depends on the base. A
clean run does not count if a test has vanished, or if the change has made one flaky. A failed run counts if it
fails only as the base does, and the policy or the task allows that.
"""

from dataclasses import replace

from harness.gate import runs
from harness.gate.executors.local import is_from_policy
from harness.gate.reports.storing import load_details
from harness.gate.results.flakiness import judge_reruns
from harness.gate.results.sampling import list_known_failures
from harness.model.base.text import count
from harness.model.config.policy import Check
from harness.model.gate.cases import Case, Cases, Comparison, compare, find_edited_rows, is_named
from harness.model.gate.paths import is_test
from harness.model.records.check_requests import RequiredCheck, Tree
from harness.model.records.results import Problem
from harness.model.records.work import CheckRun
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output

MOST_NAMED = 20
_HAVE_TITLED_TESTS = ("js", "jsx", "ts", "tsx")


def judge_run(context: Context, tree: Tree, check: RequiredCheck, run: CheckRun) -> CheckRun:
    """Return the run with the outcome that counts, and with the problems of its tests."""
    if not (isinstance(check, Check) and run.tests and (cases := runs.read_cases(context, run))):
        return run
    if run.outcome != "pass":
        run = _judge_failure(context, tree, check, run, cases)
    elif check.complete and tree.beneath and is_from_policy(context, check):
        before = runs.read_cases(context, runs.obtain_base_run(context, tree, check))
        run = _fail_for_vanished(context, tree, run, before, cases) or run
    if run.outcome != "pass":
        return run
    reruns = judge_reruns(context, tree, check, cases)
    if reruns.blamed:
        return _fail(run, "it makes a test flaky", reruns.blamed)
    assert run.tests
    return run.but(tests=run.tests.but(flaky=reruns.flaky[:MOST_NAMED], unexplained=reruns.unexplained[:MOST_NAMED]))


def _judge_failure(context: Context, tree: Tree, check: Check, run: CheckRun, cases: Cases) -> CheckRun:
    """Return a failed run as a pass if it may fail as its base does and does no worse, or else with its problems."""
    assert run.tests
    known, base = set[str](), run
    if runs.allows_known_failures(context, tree, check):
        known = list_known_failures(context, tree, check) if tree.beneath else set(cases.failing)
        base = runs.obtain_base_run(context, tree, check) if tree.beneath else run
    added = [case for id, case in cases.failing.items() if id not in known]
    if added or not (base.tests and cases.failing):
        return _fail(run, run.detail, describe_failures(context, run, added))
    if run.tests.exit_code != base.tests.exit_code:
        return _fail(run, f"{run.detail}, where it exited {base.tests.exit_code} on the base", [])
    if failed := _fail_for_vanished(context, tree, run, runs.read_cases(context, base), cases):
        return failed
    failures = describe_failures(context, run, list(cases.failing.values()))
    if not run.tests.passed:  # A runner may give up before it has tested anything.
        return _fail(run, f"{run.detail}, and no test passed", failures)
    if tree.beneath and check.name in tree.mends and cases.failing.keys() == known:
        return _fail(run, "it mends none of the tests that fail on the base", failures)
    return run.but(outcome="pass", tests=run.tests.but(known_failures=tuple(cases.failing)[:MOST_NAMED]))


def compare_with_base(context: Context, tree: Tree, before: Cases, after: Cases) -> Comparison:
    """Compare two runs. A row that was edited in a table of tests, as for `it.each`, is no vanished test."""
    comparison, repository = compare(before, after), context.repository
    if not (comparison.vanished and tree.beneath):
        return comparison
    edited = [path for path in repository.changed(tree.beneath, tree.commit) if path.endswith(_HAVE_TITLED_TESTS)]
    texts = {
        path: [decode_output(repository.objects.file(commit, path) or b"") for commit in (tree.beneath, tree.commit)]
        for path in filter(is_test, edited)
    }
    rows = {case for path, (old, new) in texts.items() for case in find_edited_rows(comparison, after, path, old, new)}
    return replace(comparison, vanished={case: what for case, what in comparison.vanished.items() if case not in rows})


def describe_failures(context: Context, run: CheckRun, cases: list[Case]) -> list[Problem]:
    known = load_details(context.project.ledger.artifacts, run).failures
    return [known.get(c.id) or Problem(test=c.test, text=f"{c.id} fails", path=c.file) for c in cases[:MOST_NAMED]]


def _fail_for_vanished(
    context: Context, tree: Tree, run: CheckRun, before: Cases | None, after: Cases
) -> CheckRun | None:
    """Return the run as a failure if a test that is not meant to go ran on the base and not here, or else None."""
    vanished = compare_with_base(context, tree, before, after).vanished if before and not tree.is_undo else {}
    advice = "Make it run again or, if the task calls for its removal, declare that with a reason"
    problems = [
        Problem(test=case.test, text=f"{case.test} ran on the base, and {what} here. {advice}", path=case.file)
        for case, what in vanished.items()
        if not any(is_named(case, name) for name in tree.may_remove)
    ]
    return _fail(run, f"{count(len(problems), 'test')} of the base no longer ran", problems) if problems else None


def _fail(run: CheckRun, detail: str, problems: list[Problem]) -> CheckRun:
    assert run.tests
    return run.but(outcome="fail", detail=detail, tests=run.tests.but(problems=tuple(problems[:MOST_NAMED])))
