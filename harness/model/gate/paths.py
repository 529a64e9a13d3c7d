"""Tells by its path whether a file is code, a test, or something that tests use."""

import re

_SOURCE = re.compile(
    r"\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|java|kt|scala|swift|rb|php|cs|c|h|cc|cpp|hpp|sh|lua|exs?|dart)$"
)
TEST_NAME = re.compile(r"(^|/)test_[^/.]*\.\w+$|[._-](test|spec)s?\.\w+$|Tests?\.\w+$")
_TEST_FILE = re.compile(rf"(^|/)(tests?|specs?|__tests__)/|{TEST_NAME.pattern}")
_TEST_SUPPORT = re.compile(r"(^|/)(conftest\.py$|testdata/|__snapshots__/|__mocks__/|__fixtures__/)")


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_test(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def is_test_side(path: str) -> bool:
    """Tell whether a file belongs to the tests, and not to the code that they test."""
    return is_test(path) or bool(_TEST_SUPPORT.search(path))
