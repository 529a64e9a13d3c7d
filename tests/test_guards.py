import re

from tests.guards import GUARDS, ROOT

TESTS = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))


def test_every_listed_guard_and_its_test_still_exist():
    for _, name, guard, _, test in GUARDS:
        assert (ROOT / "harness" / name).read_text().count(guard) == 1, (name, guard)
        assert test in TESTS


def test_each_link_in_the_manual_names_a_test_that_a_guard_is_tried_against():
    rows = re.findall(r"(?m)^\| ([a-z ]+) \|.*`(test_\w+)` \|$", (ROOT / "docs/design/guarantees.md").read_text())
    guarded = [(link, test) for link, *_, test in GUARDS if isinstance(link, str)]

    for (link, test), (its_link, words) in zip(rows, guarded, strict=True):
        assert link == its_link and f"def {test}(" in TESTS and words in test
