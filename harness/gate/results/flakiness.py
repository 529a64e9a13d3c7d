"""Measures whether a test that has both passed and failed is flaky on the base, or was made so by a change.

Samples are recorded for each tree, so no operation repeats another's, and a verdict cannot be escaped by asking again.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.gate import runs
from harness.gate.executors.local import make_pass_key
from harness.gate.reports.storing import load_details
from harness.ledger.results import read_flaky_marks
from harness.model.base.ids import Sha
from harness.model.config.policy import Check
from harness.model.gate.cases import Case, Cases
from harness.model.gate.new_tests import is_test_side
from harness.model.records.check_requests import RequiredCheck, SelectedCheck, Tree
from harness.model.records.events import TestsSampled
from harness.model.records.results import FlakyMark, Problem, Sample
from harness.project.workspace.context import Context
from harness.system.git.history import find_files_holding

_SELECTED_RUNS, _WHOLE_RUNS = 12, 3
_RUNS_TO_SEE_A_PASS = 5
MOST_RERUNS = 8
"""Of a check in which only flaky tests fail."""
_MOST_SUSPECTS = 20
"""When more tests fail together, something else is the cause."""
MOST_SELECTED = 200
Samples = dict[str, Sample]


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
    if _is_a_base(context, tree) and 0 < len(unmarked) <= _MOST_SUSPECTS:
        _record(context, tree, check, unmarked, {case.test: Sample(runs=2, failures=1) for case in unmarked})
    return measure(context, tree, check, suspects)


def measure(context: Context, tree: Tree, check: Check, suspects: Sequence[Case]) -> Reruns:
    """Run tests that have had both outcomes on a tree several more times, there and on its base."""
    base = runs.make_base_tree(context, tree)
    marked = list_flaky(context, base.commit, check)
    unknown, blamed = [case for case in suspects if case.test not in marked], []
    if unknown and tree.is_one_change and len(unknown) <= _MOST_SUSPECTS:
        on_base = _sample_base(context, base, check, unknown)
        marked = list_flaky(context, base.commit, check)
        steady = [case for case in unknown if not on_base[case.test].failures]
        here = _sample(context, tree, check, steady, _has_failed_twice)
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
    if not check.select:
        return len(runs.read_known(context, tree.commit, check).failed) < _WHOLE_RUNS
    if not _is_a_base(context, tree) and not all(_has_passed(context, tree, check, unknown)):
        return False
    on_base = _sample_base(context, runs.make_base_tree(context, tree), check, unknown)
    return all(each.has_both_outcomes for each in on_base.values())


def _list_failing(context: Context, tree: Tree, check: RequiredCheck) -> list[Case]:
    """Return the tests that keep a tree from passing, or none if another run could not help."""
    if not (isinstance(check, Check) and check.report) or runs.find_pass(context, tree.commit, check):
        return []
    failed = runs.read_known(context, tree.commit, check).failed
    if not (0 < len(failed) <= MOST_RERUNS and (cases := runs.read_cases(context, failed[-1]))):
        return []
    is_allowed = tree.beneath and runs.allows_known_failures(context, tree, check)
    known = runs.read_cases(context, runs.obtain_base_run(context, tree, check)) if is_allowed else None
    failing = [case for id, case in cases.failing.items() if not (known and id in known.failing)]
    return [] if any(case.outcome == "unloaded" for case in failing) else list({c.test: c for c in failing}.values())


def _list_unmarked(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> list[Case]:
    marked = list_flaky(context, tree.beneath or tree.commit, check)
    return [case for case in cases if case.test not in marked]


def list_flaky(context: Context, commit: Sha, check: Check) -> dict[str, FlakyMark]:
    """Return the tests that are marked as flaky, and whose files are in this commit as they were then."""
    with context.project.ledger.read() as reader:
        marks = read_flaky_marks(reader.sql, check.name)
    find = context.repository.objects.find
    return {m.test: m for m in marks if all(find(f"{commit}:{path}") == blob for path, blob in m.files.items())}


def narrow(check: Check, cases: Collection[Case], times: int = 1) -> Check:
    """Return the check for just these tests, or the whole check if it cannot select them."""
    if not check.select or len(cases) > MOST_SELECTED:
        return check
    chosen: dict[str, Any] = {"tests": tuple(case.test for case in cases), "names": tuple(case.name for case in cases)}
    return SelectedCheck.model_construct(**dict(check), **chosen, times=times)


def _is_a_base(context: Context, tree: Tree) -> bool:
    objects = context.repository.objects
    return not tree.beneath or objects.tree(tree.beneath) == objects.tree(tree.commit)


def _has_failed_twice(samples: Samples) -> bool:
    return any(each.failures >= 2 and each.has_both_outcomes for each in samples.values())


def _has_passed(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> list[bool]:
    """Run failing tests by themselves a few times, and return whether each passed in any of them."""
    passed = set[str]()
    for _ in range(_RUNS_TO_SEE_A_PASS):
        if left := [case for case in cases if case.test not in passed]:
            seen = _run_once(context, tree, check, left)
            passed.update(test for test, has_failed in seen.items() if not has_failed)
    return [case.test in passed for case in cases]


def _sample_base(context: Context, base: Tree, check: Check, cases: Sequence[Case]) -> Samples:
    """Sample those of the tests that the base has, and mark each that has both outcomes there."""
    before = runs.read_cases(context, runs.obtain_base_run(context, base, check))
    old = [case for case in cases if before and case.test in before.ran]
    found = _sample(context, base, check, old, lambda samples: all(each.has_both_outcomes for each in samples.values()))
    return {case.test: found.get(case.test, Sample()) for case in cases}


def _sample(
    context: Context, tree: Tree, check: Check, cases: Sequence[Case], is_enough: Callable[[Samples], bool]
) -> Samples:
    """Return how often each test fails on a tree, running those of which that is not yet known."""
    known = runs.read_known(context, tree.commit, check).samples
    if not (cases := [case for case in cases if case.test not in known]):
        return known
    samples = {case.test: Sample() for case in cases}
    for _ in range(_SELECTED_RUNS if check.select else _WHOLE_RUNS):
        for test, has_failed in (seen := _run_once(context, tree, check, cases)).items():
            samples[test] = Sample(runs=samples[test].runs + 1, failures=samples[test].failures + has_failed)
        if not seen or is_enough(samples):
            break
    _record(context, tree, check, cases, samples)
    return known | samples


def _run_once(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> dict[str, bool]:
    """Run tests in a clean workspace, and return whether each one that ran has failed."""
    chosen = narrow(check, cases)
    tree = tree if chosen is check else tree.but(label=f"{tree.label}, for {len(cases)} of its tests")
    seen = runs.read_cases(context, runs.run_afresh(context, tree, chosen))
    return {case.test: seen.has_failed(case.test) for case in cases if seen and case.test in seen.ran}


def _record(context: Context, tree: Tree, check: Check, cases: Sequence[Case], samples: Samples) -> None:
    """Record samples. On a base, a test with both outcomes is marked as flaky."""
    has_passed = not check.select and runs.find_pass(context, tree.commit, check)  # One more whole run, seen earlier.
    marks = tuple(
        FlakyMark(check=check.name, test=case.test, files=_find_files(context, tree.commit, case), sample=sample)
        for case in cases
        if _is_a_base(context, tree)
        and ((sample := samples[case.test]).has_both_outcomes or (has_passed and sample.failures))
    )
    key = make_pass_key(context, tree.commit, check)
    with context.project.ledger.record() as tx:
        tx.append(TestsSampled(tasks=tree.tasks, key=key, on=tree.label, samples=samples, flaky=marks))


def _find_files(context: Context, commit: Sha, case: Case) -> dict[str, str]:
    """Return a test's file with its blob. If the report names none, take those that hold the test's name."""
    repository = context.repository
    paths = [case.file] if case.file else find_files_holding(repository, commit, [case.name.encode(errors="replace")])
    paths = list(filter(is_test_side, paths)) or paths
    return {path: blob for path in paths[:5] if (blob := repository.objects.find(f"{commit}:{path}"))}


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
