"""A test that passes and fails on the same code is measured before anyone is blamed."""

import pytest

from tests.support.suite import CODE, HEAD, PYTEST, fails_every, findings, use_pytest, writes

LUCK, FILE = "tests/test_luck.py::test_luck", "tests/test_luck.py"


def flaky(project):
    return [each["test"] for each in project.ok("tests", "--json").json["checks"][0]["flaky"]]


@pytest.mark.parametrize("runs_so_far", ["", "x"], ids=["fails at first", "passes at first"])
def test_a_new_test_that_fails_one_time_in_two_is_stopped_by_name(suite, runs_so_far):
    (suite.root / "runs-test_luck").write_text(runs_so_far)
    suite.add("a", builds=writes({FILE: fails_every(suite, 2)}))
    suite.run(code=1)
    assert any(f"{LUCK} is flaky" in text for text in findings(suite, "a"))

    suite.script("a", builds="true")
    suite.ok("retry", "a")

    suite.run(code=1)
    assert not suite.calls("a", "review"), "offering the same files again changes nothing"


def test_an_edited_test_is_repeated_too_and_its_neighbour_is_not(suite):
    counts = fails_every(suite, 1, "test_counts")
    suite.commit({FILE: counts + "def test_luck():\n    pass\n"})
    (suite.root / "runs-test_luck").write_text("x")
    suite.add("a", builds=writes({FILE: counts + fails_every(suite, 2)}))

    suite.run(code=1)

    assert any(f"{LUCK} is flaky" in text and "none of 12" in text for text in findings(suite, "a"))
    assert (suite.root / "runs-test_counts").read_text() == "xx"


def test_a_steady_new_test_is_run_eight_more_times(suite):
    suite.add("a", builds=writes({FILE: fails_every(suite, 1)}))

    suite.run()

    assert len((suite.root / "runs-test_luck").read_text()) == 1 + 8


@pytest.mark.parametrize("select", [{"select": PYTEST}, {}], ids=["select", "whole runs"])
def test_a_test_that_is_flaky_on_the_target_costs_no_repair_and_is_marked_until_its_file_changes(suite, select):
    suite.checks(PYTEST, report="$HARNESS_JUNIT", timeout=300, **select)
    suite.commit({FILE: fails_every(suite, 3)})
    suite.configure(workers=1)
    for task in "abc":
        suite.add(task)

    suite.run()

    assert flaky(suite) == [LUCK] and all(len(suite.calls(task)) == 1 for task in "abc")
    assert f"{LUCK} passed only on a rerun. It is flaky without this change too." in suite.receipt("a")["caveats"]
    assert LUCK in suite.ok("tests").out
    suite.commit({FILE: "def test_luck():\n    pass\n"})
    assert flaky(suite) == []


def test_a_flaky_test_that_fails_several_times_in_a_row_neither_blames_nor_holds(suite):
    suite.commit({FILE: fails_every(suite, 5).replace("!= 1", "== 0")})
    suite.add("a")

    suite.run()

    assert flaky(suite) == [LUCK]


def test_code_that_makes_an_old_test_flaky_is_blamed_although_it_passed_on_its_rerun(suite):
    unsteady = fails_every(suite, 2, "toss") + "def add(a, b):\n    a > 0 and toss()\n    return a + b\n"
    suite.add("a", builds=writes({"calc.py": unsteady}))

    suite.run(code=1)

    assert any("test_sum is flaky" in text for text in findings(suite, "a")) and flaky(suite) == []


def test_one_failure_with_no_cause_lands_and_the_receipt_says_so(suite):
    suite.commit({FILE: fails_every(suite, 1000)})
    suite.add("a", builds=writes({"calc.py": CODE + "\n"}))

    suite.run()

    assert f"{LUCK} passed only on a rerun, for no cause that was found." in suite.receipt("a")["caveats"]


@pytest.mark.parametrize(
    "test",
    [
        "def test_once():\n    open('made', 'x')\n",
        "def test_needs_another():\n    assert calc.has_run\n",
    ],
    ids=["leaves a file", "needs another test"],
)
def test_a_new_test_that_only_cannot_be_run_alone_or_twice_is_not_called_flaky(suite, test):
    suite.commit({"tests/test_a.py": HEAD + "def test_first():\n    calc.has_run = True\n"})
    use_pytest(suite, timeout=300)
    suite.add("a", builds=writes({FILE: HEAD + test}))

    suite.run()

    assert any("failed when it was repeated" in caveat for caveat in suite.receipt("a")["caveats"])


@pytest.mark.parametrize("select", [{"select": PYTEST}, {}], ids=["only in the whole suite", "no select"])
def test_three_failures_in_a_row_that_only_whole_runs_show_blame_no_one(suite, select):
    suite.checks(PYTEST, report="$HARNESS_JUNIT", timeout=300, **select)
    toss = fails_every(suite, 5, "toss").replace("!= 1", "in (0, 2)")
    tests = "def test_first():\n    calc.is_warm = True\ndef test_luck():\n    hasattr(calc, 'is_warm') and toss()\n"
    suite.commit({FILE: HEAD + toss + tests})
    suite.add("a")

    suite.run()

    assert flaky(suite) == [LUCK]
