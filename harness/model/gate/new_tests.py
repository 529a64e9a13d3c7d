"""Finds the tests that a diff touches, says what a new test shows without its change, and sums that up in a line."""

import re
from collections.abc import Iterable, Mapping, Sequence

from harness.model.base.fields import match_paths
from harness.model.base.patches import list_changed_lines
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Risk
from harness.model.gate.cases import Case, Cases
from harness.model.gate.paths import is_source, is_test_side
from harness.model.records.events import ChangesetChecked, Event
from harness.model.records.results import ChangedTests, WithoutChange

_HUNK = re.compile(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")
PHRASES: dict[WithoutChange, str] = {
    "fails": "failing without this change",
    "unbuilt": "not building without it",
    "passes": "passing without it",
    "inseparable": "not separable from it",
}
PROOFS: tuple[WithoutChange, ...] = ("fails", "unbuilt")


def locate(cases: Iterable[Case], patches: Mapping[str, str]) -> list[Case]:
    """Give each case whose report names no file the changed file whose new lines have its name, if there is one."""
    in_order = sorted(patches, key=lambda path: not is_test_side(path))
    added = {path: "\n".join(list_changed_lines(patches[path], "+")) for path in in_order}
    return [
        case if case.file else case._replace(file=next((path for path in added if case.name in added[path]), None))
        for case in cases
    ]


def keep_newly_named(cases: Iterable[Case], patches: Mapping[str, str]) -> list[Case]:
    """Return the cases whose name is in a diff's new lines, and not in those that it removes."""
    added, removed = (
        {w for p in patches.values() for line in list_changed_lines(p, s) for w in _list_names(line)} for s in "+-"
    )
    return [case for case in cases if case.name in added and case.name not in removed and case.file in (None, *patches)]


def _list_names(line: str) -> list[str]:
    """Return all in a line that could be a test's name: each word, and each string."""
    return [*re.findall(r"\w+", line), *re.split(r"""["'`]""", line)]


def find_edited_tests(cases: Iterable[Case], path: str, patch: str, text: str) -> list[Case]:
    """Return the tests of one file that a diff without context edits: the last one named above each changed line."""
    by_name: dict[str, list[Case]] = {}
    for case in (each for each in cases if each.file in (path, None)):
        by_name.setdefault(case.name, []).append(case)
    hunks = ((int(start), int(length or 1)) for start, length in _HUNK.findall(patch))
    changed = {line for start, length in hunks for line in range(start, start + max(length, 1))}
    current, names = None, []
    for number, line in enumerate(text.split("\n"), start=1):
        current = next((word for word in _list_names(line) if word in by_name), current)
        names += [current] if current and number in changed and line.strip() else []
    return [case for name in dict.fromkeys(names) for case in by_name[name]]


def classify(case: Case, run: Cases | None, *, has_passed: bool, before: Cases | None) -> WithoutChange | None:
    """Say what a new test did in a run without its change. None means that another file kept it from being run.

    `run` is None if that left no report, and `before` is the run of the base's own tests.
    """
    if run and case.test in run.ran:
        return "fails" if run.has_failed(case.test) else "passes"
    if has_passed or (run and case.test in run.by_test):
        return "inseparable"
    if run is None:
        return "unbuilt"
    unloaded = [each for each in run.unloaded if not (before and each.id in before.failing)]
    if any(not (each.file and case.file) or each.file == case.file for each in unloaded):
        return "unbuilt"
    return None if unloaded else "inseparable"


def needs_proof(rules: Risk, specs: Iterable[TaskSpec], changed: Sequence[str]) -> bool:
    """Tell whether a change must bring a test that fails without it."""
    code = [path for path in changed if is_source(path) and not is_test_side(path)]
    is_risky = rules.proof and (match_paths(rules.paths, code) if rules.paths else code)
    return bool(is_risky or any(spec.proof for spec in specs))


def summarize_latest(events: Sequence[Event]) -> dict[str, str]:
    """Return each check's line from the last time that a task passed its checks."""
    checked = next((each.checked for each in reversed(events) if isinstance(each, ChangesetChecked)), None)
    return {each.check: summarize(each) for each in (checked.tests if checked else ())}


def summarize(tests: ChangedTests) -> str:
    """Return the one line that says what a changeset's tests showed."""
    ran = [f"{tests.passed:,} passed"]
    ran += [f"{tests.failed:,} failing as on the base"] if tests.failed else []
    ran += [f"{tests.skipped:,} skipped"] if tests.skipped else []
    total, kinds = sum(tests.new.values()), [kind for kind in PHRASES if tests.new.get(kind)]
    counted = [f"{tests.new[kind]:,} {PHRASES[kind]}" for kind in kinds]
    if len(kinds) == 1:
        counted = [f"{'all ' if total > 1 else ''}{PHRASES[kinds[0]]}"]
    new = ", ".join([f"{total:,} new", *counted]) if total else "none new"
    new = new if "this change" in new else re.sub(r"\bit\b", "this change", new, count=1)
    removed = f"{tests.removed:,} removed" if tests.removed else "none removed"
    return f"{', '.join(ran)}; {new}; {removed if tests.is_compared else 'removals not looked for'}"
