import pytest

from harness.model.config.policy import Risk
from harness.model.gate.new_tests import needs_proof
from harness.model.gate.risks import find_risks
from harness.model.gate.weakening import find_weakened_tests


def risks(rule, path, *lines):
    patches = {path: f"diff --git a/{path} b/{path}\n@@ -1 +1 @@\n" + "\n".join(lines)}
    return find_risks(Risk(**rule), [path], patches, find_weakened_tests(patches))


@pytest.mark.parametrize(
    ("rule", "change", "told"),
    [
        ({"paths": ["auth/**"]}, ["auth/x.txt", "+x"], "it changes auth/x.txt"),
        ({"lines": 3}, ["long.txt", "+1", "+2", "+3", "+4"], "4 lines, more than 3"),
        ({"deleted_tests": True}, ["test_a.py", "-def test_a(): ..."], "test_a.py loses test_a"),
        ({"dependencies": True}, ["web/package.json", "+x"], "may change dependencies: web/package.json"),
    ],
)
def test_each_rule_names_the_change_that_meets_it_and_passes_a_plain_one(rule, change, told):
    [(key, reason)] = risks(rule, *change).items()

    assert key.startswith(*rule) and told in reason
    assert risks(rule, "plain.txt", "+plain") == risks({}, *change) == {}


@pytest.mark.parametrize(
    ("path", "is_needed"),
    [("a.py", True), ("web/Cart.vue", True), ("web/Cart.svelte", True), ("web/cart.scss", False), ("test_a.py", False)],
)
def test_a_change_to_code_needs_a_failing_test(path, is_needed):
    assert needs_proof(Risk(proof="failing-test"), [], [path]) is is_needed
