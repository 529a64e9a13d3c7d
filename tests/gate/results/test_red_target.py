"""Tests fail on the target itself."""

import pytest

from tests.support.suite import (
    BROKEN,
    CODE,
    HEAD,
    NEGATIVE,
    PYTEST,
    SUM,
    TESTS,
    fails_every,
    findings,
    use_pytest,
    writes,
)

RED = f"{TESTS}::test_negative"


@pytest.fixture
def red(suite):
    suite.commit({"calc.py": BROKEN})
    return suite


def test_by_default_one_item_names_the_tests_and_the_task_that_mends_them_frees_the_rest(red):
    red.add("a")
    red.add("b")
    red.run(code=1)

    [item] = red.status()["inbox"]
    assert RED in item["reason"] and item["next"] == "harness tests --mend" and "holds a, b" in item["evidence"]
    assert [each["test"] for each in red.ok("tests", "--json").json["checks"][0]["failing"]] == [RED]
    red.script("mend-tests", builds=writes({"calc.py": CODE}))
    red.ok("tests", "--mend")
    red.refused("task.exists", "tests", "--mend")
    red.run()

    assert RED in red.prompts("mend-tests")[0] and len(red.calls("a")) == 1
    red.refused("tests.none-failing", "tests", "--mend")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"calc.py": CODE}, None),
        ({"other.py": ""}, "mends none"),
        ({"calc.py": "def add(a, b):\n    return -abs(a + b)\n"}, "test_sum"),
    ],
    ids=["one of two", "none", "breaks another"],
)
def test_a_mending_task_lands_if_it_mends_one_and_adds_no_failure_and_is_never_held(red, files, said):
    red.commit({"tests/test_other.py": "def test_other():\n    assert False\n"})
    red.add("mend", builds=writes(files), mends="tests")

    red.run(code=1 if said else 0)

    if said:
        assert red.state("mend") == "parked" and said in findings(red, "mend")[0]
    else:
        assert any("test_other" in caveat for caveat in red.receipt("mend")["caveats"])


def test_where_known_failures_are_allowed_work_lands_if_it_adds_none_and_the_receipt_says_so(red):
    use_pytest(red, known_failures="allow")
    red.add("a")
    red.add("b")
    red.add("worse", builds=writes({"calc.py": "def add(a, b):\n    return 0\n"}))

    red.run(code=1)

    assert red.states() == {"a": "landed", "b": "landed", "worse": "parked"}
    assert "test_sum" in str(findings(red, "worse")) and "test_negative" not in str(findings(red, "worse"))
    for task in "ab":
        assert f"The check tests does not pass: 1 test failed, as on the base ({RED})." in red.receipt(task)["caveats"]
    assert "1 passed, 1 failing as on the base" in red.ok("receipt", "a").out
    red.ok("verify")


@pytest.mark.parametrize(
    ("run", "files", "said"),
    [
        (f"{PYTEST} -x", {TESTS: HEAD + NEGATIVE + SUM}, "test_sum ran on the base"),
        (f"{PYTEST}; test -e other && exit 7; exit 1", {"other": ""}, "where it exited 1 on the base"),
    ],
    ids=["stops sooner", "another exit code"],
)
def test_a_known_failure_hides_nothing(red, run, files, said):
    red.checks(run, report="$HARNESS_JUNIT", known_failures="allow", complete=False)
    red.add("a", builds=writes(files))

    red.run(code=1)

    assert said in str(findings(red, "a"))


def test_nothing_is_allowed_where_a_file_that_cannot_be_loaded_keeps_every_test_from_running(suite):
    suite.commit({"tests/test_broken.py": "import nothing\n"})
    use_pytest(suite, known_failures="allow")
    suite.add("a", builds=writes({"calc.py": "def ("}))

    suite.run(code=1)

    assert "tests/test_broken.py" in suite.status()["inbox"][0]["reason"]


def test_one_chance_failure_on_the_base_excuses_no_real_one(suite):
    once = fails_every(suite, 1000, "toss") + "def test_negative():\n    assert calc.add(-1, -2) == -3\n    toss()\n"
    suite.commit({TESTS: HEAD + SUM + once})
    use_pytest(suite, known_failures="allow")
    suite.add("a", builds=writes({"calc.py": BROKEN}))

    suite.run(code=1)

    assert RED in findings(suite, "a")[0]
