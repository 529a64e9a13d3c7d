"""Examines the tests that a candidate adds or edits: whether they are steady, and whether they fail without it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.gate import runs
from harness.gate.executors.local import is_from_policy
from harness.gate.results.flakiness import measure
from harness.gate.results.judging import MOST_NAMED, compare_with_base
from harness.gate.results.sampling import MOST_SELECTED, narrow
from harness.model.base.text import listing
from harness.model.config.policy import Check
from harness.model.gate import new_tests
from harness.model.gate.cases import Case, Cases, Comparison, is_named
from harness.model.gate.paths import is_test_side
from harness.model.records.check_requests import RequiredCheck, Tree
from harness.model.records.events import TestsSampled
from harness.model.records.results import ChangedTests, Problem, Removal, WithoutChange
from harness.model.records.work import CheckRun, Finding
from harness.model.tasks.changeset import Changeset
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output

_REPEATS = 8


@dataclass(frozen=True)
class Examined:
    tests: tuple[ChangedTests, ...]
    removals: tuple[Removal, ...]
    findings: list[Finding]
    """Why the change must go back, if it must."""


def examine_tests(
    context: Context,
    tree: Tree,
    changeset: Changeset,
    passed: Sequence[tuple[RequiredCheck, CheckRun]],
    patches: Mapping[str, str],
) -> Examined:
    """Examine each check that passed with a report. `patches` has each changed file's diff, without context."""
    examinations = [
        _Examination(context, tree, check, run, cases, patches)
        for check, run in passed
        if isinstance(check, Check) and is_from_policy(context, check) and (cases := runs.read_cases(context, run))
    ]
    for each in examinations:
        if flaky := each.repeat():
            return Examined((), (), [make_finding(each.check.name, problem) for problem in flaky])
    tests = tuple(each.summarize() for each in examinations)
    specs, is_exempt = [task.spec for task in changeset.tasks], tree.is_undo or changeset.is_done_already
    is_proven = any(each.new.get(kind) for each in tests for kind in new_tests.PROOFS)
    if new_tests.needs_proof(context.policy.review.risk, specs, list(patches)) and not (is_proven or is_exempt):
        return Examined((), (), [_describe_missing_proof(tests)])
    vanished = [case for each in examinations for case in each.vanished]
    return Examined(tests, _list_removals(context, changeset, vanished), [])


def make_finding(check: str, problem: Problem) -> Finding:
    return Finding(
        source="check", text=f"{check}: {problem.text}", output=problem.output, path=problem.path, line=problem.line
    )


def _describe_missing_proof(tests: Sequence[ChangedTests]) -> Finding:
    seen = [f"{test} is {new_tests.PHRASES[kind]}" for each in tests for test, kind in each.examples.items()]
    found = listing(seen, 5) if seen else "it adds no test"
    advice = "Add one, in a test file, that fails on the code as it was"
    return Finding(source="check", text=f"it must add a test that fails without the change, but {found}. {advice}")


def _list_removals(context: Context, changeset: Changeset, vanished: Sequence[Case]) -> tuple[Removal, ...]:
    """Return the declarations that cover a vanished test, or all of them if only the lane will see some tests."""
    is_seen_later = any(check.report and check.when == "lane" for check in context.policy.check)
    found = []
    for removal in (each for work in changeset.candidates.values() for each in work.removals):
        tests = [case.test for case in vanished if is_named(case, removal.name)]
        more = [f"and {len(tests) - 50:,} more"] if len(tests) > 50 else []
        found += [removal.but(tests=(*tests[:50], *more))] if tests or is_seen_later else []
    return tuple(found)


class _Examination:
    """One check's tests on a candidate, beside those on its base."""

    def __init__(
        self, context: Context, tree: Tree, check: Check, run: CheckRun, cases: Cases, patches: Mapping[str, str]
    ) -> None:
        self.context, self.tree, self.check = context, tree, check
        self.run, self.cases, self.patches = run, cases, patches
        self.before = runs.read_cases(context, runs.obtain_base_run(context, tree, check)) if check.complete else None
        self.caveats: list[str] = []
        comparison = compare_with_base(context, tree, self.before or Cases(()), cases)
        if comparison.lost:
            self.caveats.append(f"These cases of parametrised tests no longer run: {listing(comparison.lost)}.")
        self.vanished, self.new = list(comparison.vanished), self._list_new(comparison)

    def _list_new(self, comparison: Comparison) -> list[Case]:
        """Return the new tests, and those with new cases. Where the base's run lacks some, the diff must name them."""
        new = comparison.new
        if not self.before or self.before.unloaded:
            new = new_tests.keep_newly_named(new, self.patches)
        extended = (each for each in new_tests.locate(comparison.extended, self.patches) if each.file in self.patches)
        return [
            case for case in (*new_tests.locate(new, self.patches), *extended) if not self.cases.has_failed(case.test)
        ]

    def _list_edited(self) -> list[Case]:
        found = []
        for path in filter(is_test_side, self.patches):
            if content := self.context.repository.objects.file(self.tree.commit, path):
                text = decode_output(content[: 2**22])
                found += new_tests.find_edited_tests(self.cases.ran.values(), path, self.patches[path], text)
        return found

    def _list_once_flaky(self) -> list[Case]:
        """Return the tests that failed at times with an earlier candidate of these tasks."""
        with self.context.project.ledger.read() as reader:
            events = [e for task in self.tree.tasks for e in reader.events(task) if isinstance(e, TestsSampled)]
        tests = (
            test for event in events if not event.flaky for test, sample in event.samples.items() if sample.failures
        )
        return [self.cases.ran[test] for test in tests if test in self.cases.ran]

    def repeat(self) -> list[Problem]:
        """Run the new and edited tests several times, and return those that the change has made flaky."""
        if not self.check.select:
            return []
        wanted = {case.test: case for case in (*self._list_once_flaky(), *self.new, *self._list_edited())}
        chosen = [case for test, case in wanted.items() if not self.cases.has_failed(test)]
        if len(chosen) > MOST_SELECTED:
            self.caveats.append(f"Only {MOST_SELECTED} of its {len(chosen):,} new and edited tests were repeated.")
        if not (chosen := chosen[:MOST_SELECTED]):
            return []
        tree = self.tree.but(label=f"{self.tree.label}, repeating {len(chosen)} of its tests")
        narrowed = narrow(self.check, chosen, _REPEATS)
        failed = runs.find_failure(self.context, tree.commit, narrowed)  # A later pass does not cancel it.
        seen = runs.read_cases(self.context, failed or runs.obtain_run(self.context, tree, narrowed))
        if unselected := [case.test for case in chosen if not (seen and case.test in seen.ran)]:
            self.caveats.append(f"Its `select` did not run {listing(unselected, 3)}, which was therefore not repeated.")
            self.check = self.check.but(select=None) if not (seen and seen.ran) else self.check
        reruns = measure(self.context, self.tree, self.check, [c for c in chosen if seen and seen.has_failed(c.test)])
        if doubtful := (*reruns.flaky, *reruns.unexplained):
            self.check = self.check.but(select=None)  # Their failing by themselves would prove nothing.
            self.caveats.append(
                f"{listing(doubtful)} failed when it was repeated, though not so as to blame this change."
            )
        return reruns.blamed

    def summarize(self) -> ChangedTests:
        assert self.run.tests
        kinds = self._run_without_change()
        return ChangedTests(
            check=self.check.name,
            passed=self.run.tests.passed,
            failed=self.run.tests.failed,
            skipped=self.run.tests.skipped,
            is_compared=bool(self.before),
            new=dict(Counter(kinds.values())),
            examples=dict(list(kinds.items())[:MOST_NAMED]),
            removed=len(self.vanished),
            caveats=tuple(self.caveats),
        )

    def _run_without_change(self) -> dict[str, WithoutChange]:
        """Run the new tests on the base's code with the candidate's test files, and say what each did."""
        repository, beneath = self.context.repository, self.tree.beneath
        assert beneath
        changed = repository.changed(beneath, self.tree.commit) if self.new else []
        test_side = list(filter(is_test_side, changed))
        if len(test_side) == len(changed):
            return {case.test: "passes" for case in self.new}
        kinds: dict[str, WithoutChange] = {case.test: "inseparable" for case in self.new}
        left = [case for case in self.new if case.file in test_side or (test_side and case.file not in changed)]
        grafted = repository.graft(repository.objects.tree(beneath), self.tree.commit, test_side)
        commit = repository.commit_reproducibly(grafted, beneath, "The new tests, without the change")
        tree = Tree(commit=commit, label="the new tests without the change", tasks=self.tree.tasks)
        for _ in range(2 if self.check.select else 1):  # A file that cannot be loaded may stop the rest.
            if not left:
                break
            run = runs.obtain_run(self.context, tree, check := narrow(self.check, left))
            if run.outcome == "error":  # A set-up may compile the tests. It may also fail once by chance.
                is_unbuilt = run.cause and not run.cause.service and runs.run_afresh(self.context, tree, check).cause
                return kinds | ({case.test: "unbuilt" for case in left} if is_unbuilt else {})
            seen = runs.read_cases(self.context, run)
            has_passed = run.outcome == "pass"
            found = {c.test: new_tests.classify(c, seen, has_passed=has_passed, before=self.before) for c in left}
            kinds |= {test: kind for test, kind in found.items() if kind}
            left = [case for case in left if not found[case.test]]
        return kinds
