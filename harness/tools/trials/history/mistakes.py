"""Finds, by testing, how a builder could get a real change wrong in each of three ways.

`wrong`: a part of the change is missing or miswritten, and the checks fail.
`forgotten`: one of several parts is missing, with its tests, and the checks pass.
`removed`: it breaks older tests and deletes them, and the checks pass.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.model.gate.cases import Case
from harness.model.gate.defects import list_defects
from harness.model.gate.paths import is_source, is_test
from harness.tools.trials.history.choosing import HistoryTask
from harness.tools.trials.history.features import Backlog
from harness.tools.trials.history.testing import Tester

_MOST_TRIES, _MOST_TESTS = 8, 5
_NEAR = 15
"""Lines from its own within which a builder may slip."""
TreeEdits = dict[str, dict[int, str | None]]


@dataclass(frozen=True)
class Mistake:
    edits: TreeEdits
    tests: list[Case]
    """Those that would show it."""


class MistakeFinder:
    def __init__(self, backlog: Backlog, tester: Tester, task: HistoryTask) -> None:
        self._backlog, self._weaves, self._tester, self._task = backlog, backlog.weaves, tester, task
        paths = dict.fromkeys(path for each in task.features for path in backlog.features[each].paths)
        self._code = [path for path in paths if is_source(path) and not is_test(path)]

    def find_all(self, others_tests: Collection[str]) -> dict[str, Mistake]:
        """Find one of each kind, if there is one. None breaks a test that judges another task, to count twice."""
        omissions = list(self._list_omissions())
        older = self._tester.check(self._tester.read_files(self._task.beneath)).cases.ran
        found = {"wrong": Mistake(_join(omissions), self._task.tests)} if omissions else {}
        for edits in reversed(omissions[-_MOST_TRIES:] if len(omissions) > 1 else []):
            failing = self._list_failing(edits)
            if failing and {case.test for case in failing} <= {case.test for case in self._task.tests}:
                found["wrong"] = Mistake(edits, failing)
                if mistake := self._hide(edits, failing, only_own=True):
                    found["forgotten"] = mistake
                    break
        for edits in itertools.islice(self._list_slips(), _MOST_TRIES):
            failing = self._list_failing(edits)
            is_its_own = not any(case.test in others_tests for case in failing)
            if (
                is_its_own
                and any(case.test in older for case in failing)
                and (mistake := self._hide(edits, failing, only_own=False))
            ):
                return found | {"removed": mistake}
        return found

    def _list_failing(self, edits: TreeEdits) -> list[Case]:
        """List the tests that fail with these edits, or none if a whole file of them cannot be loaded."""
        cases = self._tester.check_damaged(self._tester.read_files(self._task.applied, edits)).cases
        return [] if cases.unloaded else list({case.test: case for case in cases.failing.values()}.values())

    def _hide(self, edits: TreeEdits, failing: Sequence[Case], *, only_own: bool) -> Mistake | None:
        """Return the mistake that also drops the failing tests, or only what the task does to them, if that passes."""
        if len(failing) > _MOST_TESTS:
            return None
        for case in failing:
            if not (case.file and (weave := self._backlog.include_file(case.file))):
                return None
            places = _find_definition(weave.list_lines(self._task.applied), case.name)
            edits = _join(
                [edits, self._undo(case.file, places) if only_own else {case.file: dict.fromkeys(places, "")}]
            )
        passes = self._tester.check_damaged(self._tester.read_files(self._task.applied, edits)).passed
        return Mistake(edits, list(failing)) if passes else None

    def _is_own(self, path: str, place: int) -> bool:
        _, added_by, removed_by = self._weaves[path].lines[place]
        return (added_by in self._task.features) != (removed_by in self._task.features)

    def _undo(self, path: str, places: Iterable[int]) -> TreeEdits:
        """Return the edits that take back what the task does to these lines."""
        lines, own = self._weaves[path].lines, (place for place in places if self._is_own(path, place))
        return {path: {place: "" if lines[place].added_by in self._task.features else None for place in own}}

    def _list_omissions(self) -> Iterator[TreeEdits]:
        """Yield the edits that leave out each hunk of the task's code."""
        for path in self._code:
            weave = self._weaves[path]
            seen = sorted(weave.list_lines(self._task.beneath).keys() | weave.list_lines(self._task.applied).keys())
            for is_own, places in itertools.groupby(seen, lambda place: self._is_own(path, place)):  # noqa: B023
                if is_own:
                    yield self._undo(path, places)

    def _list_slips(self) -> Iterator[TreeEdits]:
        """Yield the edits that miswrite one line in or near the task's code, nearest first."""
        slips: list[tuple[int, TreeEdits]] = []
        for path in self._code:
            lines = self._weaves[path].list_lines(self._task.applied)
            own = [place for place in lines if self._is_own(path, place)]
            for place, text in lines.items():
                if (distance := min((abs(place - each) for each in own), default=_NEAR)) < _NEAR:
                    defects = itertools.islice(list_defects(path, f"@@ -1 +1 @@\n+{text.rstrip()}"), 1)
                    slips += [(distance, {path: {place: each.text + text[len(text.rstrip()) :]}}) for each in defects]
        return (edits for _, edits in sorted(slips, key=lambda slip: slip[0]))


def _join(parts: Iterable[TreeEdits]) -> TreeEdits:
    joined: TreeEdits = {}
    for path, edits in (pair for part in parts for pair in part.items()):
        joined.setdefault(path, {}).update(edits)
    return joined


def _find_definition(lines: dict[int, str], name: str) -> range:
    """Find the places of a test, by indentation: its first line, what decorates that, and its body."""
    places, texts = list(lines), list(lines.values())
    first = next((n for n, text in enumerate(texts) if re.search(rf"""(?<!\w){re.escape(name)}[("']""", text)), None)
    if first is None:
        return range(0)
    indent, last = len(texts[first]) - len(texts[first].lstrip()), first
    for n in range(first + 1, len(texts)):
        if texts[n].strip() and not re.match(rf"\s{{{indent}}}[\s)}}]", texts[n]):
            break
        last = n
    while first and texts[first - 1].strip() and not texts[first - 1].rstrip().endswith((":", "{")):
        first -= 1
    return range(places[first], places[last] + 1)
