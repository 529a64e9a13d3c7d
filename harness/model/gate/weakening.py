"""Finds, by the look of a diff, the tests that it deletes or skips. It informs a reviewer, and decides nothing."""

import re
from collections import Counter
from collections.abc import Mapping

from harness.model.base.patches import find_old_name, list_changed_lines
from harness.model.base.text import count, listing
from harness.model.gate.paths import TEST_NAME, is_test

_NAMED_TEST = re.compile(
    r"""^\s*(?:(?:async\s+)?(?:def|class|fn|func|fun|(?:public\s+)?void)\s+([tT]est\w*)"""
    r"""|(?:it|test|specify)(?:\.\w+)?[ (]\s*["'`](.+?)["'`])"""
)
_MARKED_TEST = re.compile(r"^\s*(#\[(\w+::)?test\]|@Test\b|\[(Fact|Test|Theory)\])")
_SKIP = re.compile(
    r"\b(pytest|mark)\.(skip|xfail|importorskip)|collect_ignore|--deselect|__test__\s*=\s*False|@(unittest\.)?(skip|expectedFailure)|\.skipTest\(|\bSkipTest\b"
    r"|\b(it|test|describe)\.(skip|only|todo|fails|failing)\b|^\s*x(it|test|describe)[ (]|\bt\.Skip(f|Now)?\("
    r"|#\[ignore\b|@(Disabled|Ignore)\b"
)


def find_weakened_tests(patches: Mapping[str, str]) -> tuple[str, ...]:
    """Describe the tests that a change deletes, skips or renames away.

    `patches` has each changed file's diff. A test that only moves to another file is not counted.
    """
    added = [line for patch in patches.values() for line in list_changed_lines(patch, "+")]
    arrivals, found = _count_test_names(added), []
    for path, patch in patches.items():
        gone, new = list_changed_lines(patch, "-"), list_changed_lines(patch, "+")
        named = _count_test_names(gone)
        lost, arrivals = named - arrivals, arrivals - named
        if lost:
            found.append(f"{path} loses {listing(lost, 20)}")
        elif (fewer := _count_matches(_MARKED_TEST, gone) - _count_matches(_MARKED_TEST, new)) > 0:
            found.append(f"{path} loses {count(fewer, 'test')}")
        elif not named and is_test(path) and re.search(r"(?m)^deleted file mode", patch):
            found.append(f"{path} is deleted")
        if (skips := _count_matches(_SKIP, new) - _count_matches(_SKIP, gone)) > 0:
            found.append(f"{path} gains {count(skips, 'skip')}")
        if (moved := find_old_name(patch)) and TEST_NAME.search(moved) and not TEST_NAME.search(path):
            found.append(f"{moved} is renamed to {path}, which may not be run")
    return tuple(found)


def _count_test_names(lines: list[str]) -> Counter[str]:
    return Counter(found[1] or found[2] for line in lines if (found := _NAMED_TEST.match(line)))


def _count_matches(pattern: re.Pattern[str], lines: list[str]) -> int:
    return sum(bool(pattern.search(line)) for line in lines)
