"""Runs some of a check's tests repeatedly on one tree, and records how often they fail and which are flaky.

Samples are recorded for each tree, so no operation repeats another's, and a verdict cannot be escaped by asking again.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from harness.gate import runs
from harness.gate.executors.local import make_pass_key
from harness.ledger.results import read_flaky_marks
from harness.model.base.ids import Sha
from harness.model.config.policy import Check
from harness.model.gate.cases import Case, Cases
from harness.model.gate.paths import is_test_side
from harness.model.records.check_requests import SelectedCheck, Tree
from harness.model.records.events import TestsSampled
from harness.model.records.results import FlakyMark, Sample
from harness.project.workspace.context import Context
from harness.system.git.history import find_files_holding

MOST_SELECTED = 200
_MOST_RUNS, _FEWEST_WHOLE_RUNS = 12, 3
_PATIENCE = 120
"""Seconds. A check that is this quick in all is run more often than the fewest times, for a surer answer."""
Samples = dict[str, Sample]


def count_whole_runs(context: Context, tree: Tree, check: Check, most: int = _MOST_RUNS) -> int:
    """Return how many runs of the whole check are worth waiting for."""
    run = runs.find_run(context, tree.commit, check)
    return max(min(int(_PATIENCE / max(run.seconds, 1)), most), _FEWEST_WHOLE_RUNS) if run else _FEWEST_WHOLE_RUNS


def list_known_failures(context: Context, tree: Tree, check: Check) -> set[str]:
    """Return the ids of the cases that fail on a tree's base. One failure may be chance, so each is seen twice."""
    base = runs.make_base_tree(context, tree)
    first = runs.read_cases(context, runs.obtain_base_run(context, tree, check))
    if not (first and first.failing):
        return set()
    if len(runs.read_known(context, base.commit, check).failed) < 2 and not _fail_alone(context, base, check, first):
        runs.run_afresh(context, base, check, after_failing=True)
    if runs.find_pass(context, base.commit, check):
        return set()
    seen = filter(None, (runs.read_cases(context, run) for run in runs.read_known(context, base.commit, check).failed))
    flaky = list_flaky(context, base.commit, check)
    return {id for id, case in first.failing.items() if case.test not in flaky}.intersection(*(e.failing for e in seen))


def _fail_alone(context: Context, tree: Tree, check: Check, cases: Cases) -> bool:
    """Tell whether the failing cases of a run all fail again when they are selected."""
    chosen = narrow(check, {case.test: case for case in cases.failing.values()}.values())
    if chosen is check or cases.unloaded:
        return False
    again = runs.read_cases(context, runs.obtain_run(context, _label(tree, len(cases.failing)), chosen))
    return bool(again and again.failing.keys() >= cases.failing.keys())


def _label(tree: Tree, tests: int) -> Tree:
    return tree.but(label=f"{tree.label}, for {tests} of its tests")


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


def is_a_base(context: Context, tree: Tree) -> bool:
    objects = context.repository.objects
    return not tree.beneath or objects.tree(tree.beneath) == objects.tree(tree.commit)


def sample_base(context: Context, base: Tree, check: Check, cases: Sequence[Case]) -> Samples:
    """Sample those of the tests that the base has, and mark each that has both outcomes there."""
    before = runs.read_cases(context, runs.obtain_base_run(context, base, check))
    old = [case for case in cases if before and case.test in before.ran]
    found = sample(context, base, check, old, lambda samples: all(each.has_both_outcomes for each in samples.values()))
    return {case.test: found.get(case.test, Sample()) for case in cases}


def sample(
    context: Context, tree: Tree, check: Check, cases: Sequence[Case], is_enough: Callable[[Samples], bool]
) -> Samples:
    """Return how often each test fails on a tree, running those of which that is not yet known."""
    known = runs.read_known(context, tree.commit, check).samples
    if not (cases := [case for case in cases if case.test not in known]):
        return known
    samples = {case.test: Sample() for case in cases}
    for _ in range(_MOST_RUNS if check.select else count_whole_runs(context, tree, check)):
        for test, has_failed in (seen := run_tests(context, tree, check, cases)).items():
            samples[test] = Sample(runs=samples[test].runs + 1, failures=samples[test].failures + has_failed)
        if not seen or is_enough(samples):
            break
    record_samples(context, tree, check, cases, samples)
    return known | samples


def run_tests(context: Context, tree: Tree, check: Check, cases: Sequence[Case]) -> dict[str, bool]:
    """Run tests in a clean workspace, and return whether each one that ran has failed."""
    chosen = narrow(check, cases)
    tree = tree if chosen is check else _label(tree, len(cases))
    seen = runs.read_cases(context, runs.run_afresh(context, tree, chosen))
    return {case.test: seen.has_failed(case.test) for case in cases if seen and case.test in seen.ran}


def record_samples(context: Context, tree: Tree, check: Check, cases: Sequence[Case], samples: Samples) -> None:
    """Record samples. On a base, a test with both outcomes is marked as flaky."""
    has_passed = not check.select and runs.find_pass(context, tree.commit, check)  # One more whole run, seen earlier.
    marks = tuple(
        FlakyMark(check=check.name, test=case.test, files=_find_files(context, tree.commit, case), sample=sample)
        for case in cases
        if is_a_base(context, tree)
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
