"""Measures whether a test that has both passed and failed is flaky on the base, or was made so by a change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.gate import runs
from harness.gate.reports.storing import load_details
from harness.gate.results.sampling import (
    Samples,
    count_whole_runs,
    is_a_base,
    list_flaky,
    list_known_failures,
    narrow,
    record_samples,
    run_tests,
    sample,
    sample_base,
)
from harness.model.config.policy import Check
from harness.model.gate.cases import Case, Cases
from harness.model.records.check_requests import RequiredCheck, Tree
from harness.model.records.results import Problem, Sample
from harness.project.workspace.context import Context

_RUNS_TO_SEE_A_PASS = 6
MOST_RERUNS = 8
"""Of a check in which only flaky tests fail."""
_MOST_SUSPECTS = 20
"""When more tests fail together, something else is the cause."""


@dataclass(frozen=True)
class Reruns:
    """The tests that passed only when they were run again, by what that was found to mean."""

    flaky: tuple[str, ...] = ()
    unexplained: tuple[str, ...] = ()
    blamed: list[Problem] = field(default_factory=list)


def judge_reruns(context: Context, tree: Tree, check: Check, cases: Cases) -> Reruns:
    """Measure each test that passes in these cases, but has failed in another run on the same tree."""
    earlier = [runs.read_cases(context, run) for run in runs.read_known(context, tree.commit, check).failed]
    failed = {case.test for each in earlier if each for case in each.failing.values()}
    suspects = [cases.ran[test] for test in sorted(failed) if test in cases.ran and not cases.has_failed(test)]
    if not suspects:
        return Reruns()
    unmarked = _list_unmarked(context, tree, check, suspects)
    if is_a_base(context, tree) and 0 < len(unmarked) <= _MOST_SUSPECTS:
        record_samples(context, tree, check, unmarked, {case.test: Sample(runs=2, failures=1) for case in unmarked})
    found = measure(context, tree, check, suspects)
    if check.select and tree.is_one_change and not found.blamed and 0 < len(found.unexplained) <= _MOST_SUSPECTS:
        here = runs.read_known(context, tree.commit, check).samples  # Some fail only in the company of others.
        if steady := [cases.ran[test] for test in found.unexplained if not here.get(test, Sample()).failures]:
            sample_base(context, runs.make_base_tree(context, tree), check.but(select=None), steady)
            return measure(context, tree, check, suspects)
    return found


def measure(context: Context, tree: Tree, check: Check, suspects: Sequence[Case]) -> Reruns:
    """Run tests that have had both outcomes on a tree several more times, there and on its base."""
    base = runs.make_base_tree(context, tree)
    marked = list_flaky(context, base.commit, check)
    unknown, blamed = [case for case in suspects if case.test not in marked], []
    if unknown and tree.is_one_change and len(unknown) <= _MOST_SUSPECTS:
        on_base = sample_base(context, base, check, unknown)
        marked = list_flaky(context, base.commit, check)
        steady = [case for case in unknown if not on_base[case.test].failures]
        here = sample(context, tree, check, steady, _has_failed_twice)
        guilty = (
            c for c in steady if here[c.test].failures >= 2 and (on_base[c.test].runs or here[c.test].has_both_outcomes)
        )
        blamed = [_describe(context, tree, check, case, here[case.test], on_base[case.test]) for case in guilty]
    tests = [case.test for case in suspects]
    return Reruns(tuple(t for t in tests if t in marked), tuple(t for t in tests if t not in marked), blamed)


def fails_only_flaky_tests(context: Context, tree: Tree, check: RequiredCheck) -> bool:
    """Tell whether all that failed in the check's last run is marked as flaky, and it has reruns left."""
    failing = _list_failing(context, tree, check)
    return bool(failing and isinstance(check, Check) and not _list_unmarked(context, tree, check, failing))


def may_be_chance(context: Context, tree: Tree, check: RequiredCheck) -> bool:
    """Tell whether a check that has failed twice is worth another run, since its failing tests may be flaky."""
    if not (isinstance(check, Check) and (failing := _list_failing(context, tree, check))):
        return False
    if not (unknown := _list_unmarked(context, tree, check, failing)):
        return True
    before = runs.read_cases(context, runs.obtain_base_run(context, tree, check))
    if len(unknown) > _MOST_SUSPECTS or not (before and all(case.test in before.ran for case in unknown)):
        return False
    if check.select and not is_a_base(context, tree) and not all(_has_passed(context, tree, check, unknown)):
        return False
    on_base = sample_base(context, runs.make_base_tree(context, tree), check, unknown) if check.select else {}
    if on_base and all(each.has_both_outcomes for each in on_base.values()):
        return True
    if is_a_base(context, tree) and any(0 < each.failures == each.runs for each in on_base.values()):
        return False
    failures = len(runs.read_known(context, tree.commit, check).failed)
    return failures < count_whole_runs(context, tree, check, _RUNS_TO_SEE_A_PASS)


def _list_failing(context: Context, tree: Tree, check: RequiredCheck) -> list[Case]:
    """Return the tests that keep a tree from passing, or none if another run could not help."""
    if not (isinstance(check, Check) and check.report) or runs.find_pass(context, tree.commit, check):
        return []
    failed = runs.read_known(context, tree.commit, check).failed
    if not (0 < len(failed) <= MOST_RERUNS and (cases := runs.read_cases(context, failed[-1]))):
        return []
    is_allowed = tree.beneath and runs.allows_known_failures(context, tree, check)
    known = list_known_failures(context, tree, check) if is_allowed else ()
    failing = [case for id, case in cases.failing.items() if id not in known]
    return [] if any(case.outcome == "unloaded" for case in failing) else list({c.test: c for c in failing}.values())


def _list_unmarked(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> list[Case]:
    marked = list_flaky(context, tree.beneath or tree.commit, check)
    return [case for case in cases if case.test not in marked]


def _has_failed_twice(samples: Samples) -> bool:
    return any(each.failures >= 2 and each.has_both_outcomes for each in samples.values())


def _has_passed(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> list[bool]:
    """Run failing tests by themselves a few times, and return whether each passed in any of them."""
    passed = set[str]()
    for _ in range(_RUNS_TO_SEE_A_PASS):
        if left := [case for case in cases if case.test not in passed]:
            seen = run_tests(context, tree, check, left)
            passed.update(test for test, has_failed in seen.items() if not has_failed)
    return [case.test in passed for case in cases]


def _describe(context: Context, tree: Tree, check: Check, case: Case, here: Sample, on_base: Sample) -> Problem:
    """Describe a test that a change has made flaky, with the output of one of its failures."""
    failed = (
        run for each in (check, narrow(check, [case])) for run in runs.read_known(context, tree.commit, each).failed
    )
    seen = (each for run in failed for each in load_details(context.project.ledger.artifacts, run).failures.values())
    problem = next((each for each in seen if each.test == case.test), Problem(test=case.test, text="", path=case.file))
    there = f", and none of {on_base.runs} without it" if on_base.runs else ""
    text = f"{case.test} is flaky: it failed {here.failures} of {here.runs} further runs with this change{there}"
    return problem.but(text=text)
