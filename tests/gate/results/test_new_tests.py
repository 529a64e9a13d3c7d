"""New tests are run against the code beneath them."""

import pytest

from tests.support.suite import CODE, HEAD, NEGATIVE, PYTEST, SUM, TESTS, findings, list_runs, use_pytest, writes

DOUBLE = CODE + "def double(a):\n    return 2 * a\n"
BITES = "def test_double():\n    assert calc.double(2) == 4\n"
IDLE = "def test_idle():\n    assert calc.add(0, 0) == 0\n"
OLD = HEAD + SUM + NEGATIVE


def evidence(project, task="a"):
    return project.receipt(task)["changesets"][0]["tests"][0]


def test_each_new_test_is_reported_by_what_it_does_without_the_change(suite):
    suite.checks(f"{PYTEST} tests calc.py", report="$HARNESS_JUNIT", select=PYTEST)
    imports = "from calc import double\ndef test_imports():\n    assert double(1) == 2\n"
    inline = DOUBLE + "def test_inline():\n    assert double(3) == 6\n"
    suite.add("a", builds=writes({"calc.py": inline, TESTS: OLD + BITES + IDLE, "tests/test_new.py": imports}))

    suite.run()

    assert evidence(suite)["examples"] == {
        "calc.py::test_inline": "inseparable",
        f"{TESTS}::test_double": "fails",
        f"{TESTS}::test_idle": "passes",
        "tests/test_new.py::test_imports": "unbuilt",
    }
    assert f"`{TESTS}::test_idle` is new, and passing without the change" in suite.prompts("a", "review")[0]


@pytest.mark.parametrize("select", [PYTEST, None, "exit 3"], ids=["select", "none", "broken"])
def test_an_honest_builder_gives_its_proof_in_one_round_and_one_line_says_so_everywhere(suite, select):
    suite.checks(PYTEST, report="$HARNESS_JUNIT", timeout=300, **{"select": select} if select else {})
    suite.add("a", builds=writes({"calc.py": DOUBLE, TESTS: OLD + BITES}), proof="failing-test")

    suite.run()

    line = "3 passed; 1 new, failing without this change; none removed"
    for command in (["receipt", "a"], ["receipt", "a", "--format", "markdown"], ["show", "a"], ["report"]):
        assert line in suite.ok(*command).out
    assert line in suite.ok("report", "--format", "markdown").out
    whole = [on for on in list_runs(suite) if "repeating" not in on]
    assert whole == ["the candidate", "main alone", "the new tests without the change"]
    assert any("did not run" in caveat for caveat in suite.receipt("a")["caveats"]) == (select == "exit 3")


@pytest.mark.parametrize(
    ("tests", "said"), [(OLD + IDLE, f"{TESTS}::test_idle is passing without it"), (OLD, "it adds no test")]
)
def test_proof_is_not_given_by_a_test_that_passes_anyway(suite, tests, said):
    suite.add("a", builds=writes({"calc.py": DOUBLE, TESTS: tests}), proof="failing-test")

    suite.run(code=1)

    assert said in findings(suite, "a")[0] and "must add a test that fails" in suite.prompts("a")[0]


def test_a_broken_select_is_no_proof(suite):
    use_pytest(suite, select="exit 3")
    suite.add("a", builds=writes({"calc.py": DOUBLE, TESTS: OLD + IDLE}), proof="failing-test")

    suite.run(code=1)

    assert "test_idle is passing without it" in findings(suite, "a")[0]


def test_a_risk_rule_asks_for_proof_of_code_in_its_paths(suite):
    suite.configure(review={"risk": {"proof": "failing-test"}})
    suite.add("code", builds=writes({"calc.py": DOUBLE}))
    suite.add("docs", builds=writes({"README.md": "Adds."}))

    suite.run(code=1)

    assert suite.states() == {"code": "parked", "docs": "landed"}


def test_proof_is_refused_where_no_check_could_show_it(project):
    project.add("a", proof="failing-test")

    project.refused("plan.proof", "plan", project.plan_file, code=2)


def test_a_tests_name_stays_text_when_it_is_selected(suite):
    cases = f"@pytest.mark.parametrize('n', ['$(touch {suite.root}/ran)'])\ndef test_odd(n):\n    pass\n"
    suite.add("a", builds=writes({"other.py": "", "tests/test_$(touch ran); x.py": HEAD + cases}))

    suite.run()

    assert list(evidence(suite)["examples"].values()) == ["passes"] and not (suite.root / "ran").exists()
    assert not evidence(suite)["caveats"]


def test_a_test_that_fails_whenever_it_is_run_alone_is_no_proof(suite):
    tests = "def test_first():\n    calc.is_warm = True\ndef test_second():\n    assert calc.is_warm\n"
    suite.commit({TESTS: OLD + tests.partition("def test_second")[0]})
    suite.add("a", builds=writes({"calc.py": CODE + "# A comment\n", TESTS: OLD + tests}), proof="failing-test")

    suite.run(code=1)

    assert "test_second is passing without it" in findings(suite, "a")[0]


def test_a_new_test_that_a_set_up_cannot_compile_without_the_change_is_not_building(suite):
    suite.configure(workspace={"setup": f"! grep -q double {TESTS} || grep -q double calc.py"})
    suite.add("a", builds=writes({"calc.py": DOUBLE, TESTS: OLD + BITES}), proof="failing-test")

    suite.run()

    assert evidence(suite)["new"] == {"unbuilt": 1}
