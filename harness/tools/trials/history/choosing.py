"""Chooses which of a project's commits become tasks, and finds by testing which earlier ones each needs."""

import bisect
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field

from harness.model.base.errors import BadInput
from harness.model.base.fields import match_paths
from harness.model.base.text import one_line, slug
from harness.model.gate.cases import Case, compare
from harness.tools.trials.creating import fill_command
from harness.tools.trials.history.features import Backlog, Feature
from harness.tools.trials.history.testing import Files, Tester


@dataclass
class HistoryTask:
    id: str
    features: list[str]
    """Its commit, which is last, and the earlier ones that it needs and no other task has."""
    after: list[str]
    beneath: set[str]
    """The features of all the tasks that it comes after, however indirectly."""
    test_files: list[str]
    tests: list[Case] = field(default_factory=list)
    """Those that fail before its change and pass after it, if the checks name their tests."""
    removes: list[str] = field(default_factory=list)
    """The tests that it rightly ends."""

    @property
    def applied(self) -> set[str]:
        return self.beneath | set(self.features)


class Chooser:
    """Takes the commits in order. `run` runs files of tests, and without it the checks' reports name the tests."""

    def __init__(self, backlog: Backlog, tester: Tester, patterns: Sequence[str], run: str | None) -> None:
        self._backlog, self._tester, self._patterns, self._run = backlog, tester, patterns, run
        self.tasks: list[HistoryTask] = []
        self._last_output = ""

    @property
    def taken(self) -> set[str]:
        return {feature for task in self.tasks for feature in task.features}

    def choose_all(self, on_progress: Callable[[str], None]) -> list[HistoryTask]:
        if not (start := self._tester.check(self._tester.read_files(()))).passed:
            message = f"the checks fail at the start of the range, so no task could land: {start.output}"
            raise BadInput("suite.red", message, "start at another commit, or correct the policy")
        for feature in self._backlog.features.values():
            if test_files := self._list_test_files(feature):
                why = self._try_task(feature, test_files)
                on_progress(f"{feature.commit[:10]} {'is left out, as ' + why if why else 'is ' + self.tasks[-1].id}")
        return self.tasks

    def _list_test_files(self, feature: Feature) -> list[str]:
        """List the files of tests that a commit adds or changes, or none if it changes nothing else."""
        applied = {feature.id, *self._backlog.find_needed(feature.id)}
        tests = match_paths(self._patterns, feature.paths)
        kept = [path for path in tests if self._backlog.weaves[path].read(applied)]
        return kept if len(tests) < len(feature.paths) else []

    def _try_task(self, feature: Feature, test_files: list[str]) -> str | None:
        """Make a task of a commit, or return why it cannot be one."""
        if (applied := self._find_passing_set(feature, test_files)) is None:
            return ": ".join(["the tests do not pass with it", *map(one_line, self._last_output.splitlines()[-1:])])
        before = [task for task in self.tasks if applied.issuperset(task.features)]
        direct = [task.id for task in before if not any(other.beneath.issuperset(task.features) for other in before)]
        id, taken = slug(feature.title), self.taken
        id += f"-{feature.commit[:6]}" if any(task.id == id for task in self.tasks) else ""
        own = [each for each in self._backlog.features if each in applied - taken]
        task = HistoryTask(id, own, direct, applied & taken, test_files)
        if not self._find_failing_tests(task):
            return "its tests pass without it"
        self.tasks.append(task)
        return None

    def _find_passing_set(self, feature: Feature, test_files: list[str]) -> set[str] | None:
        """Find the features with which this one applies and passes, both alone and beside all the tasks so far.

        While it fails, the shortest run of earlier commits with which it would pass ends in one that it needs.
        """
        ids = list(self._backlog.features)
        earlier, applied = ids[: ids.index(feature.id)], self._close([feature.id])

        def passes(features: Collection[str]) -> bool:
            files = self._tester.read_files(features)
            own = self._tester.run(files, fill_command(self._run, test_files)) if self._run else None
            outcome = own if own and not own.passed else self._tester.check(files)
            self._last_output = outcome.output.strip()
            return outcome.passed

        def passes_with_first(count: int) -> bool:
            more = self._close([*applied, *earlier[:count]])
            return passes(more) and passes(more | self.taken)

        while not passes_with_first(0):
            if not passes_with_first(len(earlier)):
                return None
            last = bisect.bisect_left(range(len(earlier)), True, lo=1, key=passes_with_first) - 1
            applied, earlier = self._close([*applied, earlier[last]]), earlier[:last]
        return applied

    def _close(self, features: Iterable[str]) -> set[str]:
        """Add the features that these cannot apply without, and the whole of each task that has one of them."""
        closed = {needed for each in features for needed in (each, *self._backlog.find_needed(each))}
        return closed.union(*(task.applied for task in self.tasks if not closed.isdisjoint(task.features)))

    def _find_failing_tests(self, task: HistoryTask) -> bool:
        """Tell whether the task's tests fail without its change, and note on it which do."""
        before, after = self._tester.read_files(task.beneath), self._tester.read_files(task.applied)
        only_tests: Files = {**before, **{path: after[path] for path in match_paths(self._patterns, after)}}
        cases = self._tester.check(after).cases
        task.removes = [case.test for case in compare(self._tester.check(before).cases, cases).vanished]
        if self._run:
            return not self._tester.run(only_tests, fill_command(self._run, task.test_files)).passed
        without = self._tester.check(only_tests).cases
        unloaded = {case.file for case in without.unloaded}
        task.tests = [case for test, case in cases.ran.items() if without.has_failed(test) or case.file in unloaded]
        return bool(task.tests)
