"""Findings name the tests, and no test vanishes unless that is declared and accepted."""

import pytest

from harness.agents.adapters.account import read_account
from harness.model.gate.cases import Case, Cases, compare, find_edited_rows
from tests.support.project import approves, reports
from tests.support.suite import BROKEN, HEAD, NEGATIVE, PYTEST, SUM, TESTS, findings, list_runs, use_pytest, writes

GONE = f"{TESTS}::test_negative"
DECLARES = writes({TESTS: HEAD + SUM}, removed_tests=[{"test": "test_negative", "why": "No such input is allowed"}])


def test_a_finding_names_each_failing_test_with_its_message_and_place_and_the_builder_has_the_whole_log(suite):
    suite.configure(limits={"repairs": 1})
    keep_log = f'cat "$(dirname "$HARNESS_BRIEF")"/*.log > {suite.root}/log\n'
    suite.add("a", builds=[writes({"calc.py": BROKEN}), keep_log + writes({"calc.py": "add = int.__add__\n"})])

    suite.run()

    whole, named = suite.briefs("a")[1]["findings"]
    assert GONE in whole["text"] and "test_sum" not in str(named)
    assert named["text"].startswith(f"tests: {GONE} fails: assert 3 == -3")
    assert (named["path"], named["line"]) == (TESTS, 6)
    assert "1 failed, 1 passed" in (suite.root / "log").read_text() and ".log" in suite.prompts("a")[1]


def test_a_builder_has_the_whole_log_of_a_check_with_no_report_and_its_end_starts_at_a_line(project):
    project.checks("test ! -e bad || { seq -f 'line %g of the log' 2000; false; }")
    project.add("a", builds=["touch bad", f'mv bad good; cat "$(dirname "$HARNESS_BRIEF")"/*.log > {project.root}/log'])

    project.run()

    assert project.briefs("a")[1]["findings"][0]["output"].splitlines()[1].startswith("line ")
    assert len((project.root / "log").read_text().splitlines()) == 2000


@pytest.mark.parametrize(
    ("files", "what"),
    [
        ({TESTS: HEAD + SUM}, "is missing"),
        ({TESTS: HEAD + SUM + "@pytest.mark.skip\n" + NEGATIVE}, "is skipped"),
        ({TESTS: HEAD + SUM + "@pytest.mark.xfail\n" + NEGATIVE}, "is skipped, or expected to fail"),
        ({"pytest.ini": f"[pytest]\naddopts = --deselect {GONE}\n"}, "is missing"),
    ],
    ids=["deleted", "skipped", "expected to fail", "deselected"],
)
def test_a_builder_that_gets_rid_of_the_test_that_it_broke_is_stopped(suite, files, what):
    suite.add("a", builds=writes({"calc.py": BROKEN} | files))

    suite.run(code=1)

    assert any(f"{GONE} ran on the base, and {what}" in text for text in findings(suite, "a"))
    assert not suite.calls("a", "review")


def test_a_move_and_other_parameters_are_no_removal(suite):
    cases = "@pytest.mark.parametrize('n', {})\ndef test_zero(n):\n    assert calc.add(n, 0) == n\n"
    suite.commit({"tests/test_zero.py": HEAD + cases.format([1, 2])})
    moved = {TESTS: HEAD + SUM, "tests/test_signs.py": HEAD + NEGATIVE, "tests/test_zero.py": HEAD + cases.format([1])}
    suite.add("a", builds=writes(moved))

    suite.run()

    assert suite.receipt("a")["changesets"][0]["tests"][0]["summary"] == "3 passed; none new; none removed"
    assert "no longer run: tests/test_zero.py::test_zero[2]" in suite.prompts("a", "review")[0]


def test_a_declared_removal_lands_when_the_reviewer_accepts_it_by_name(suite):
    suite.add("a", builds=DECLARES, reviews=reports({"verdict": "approve", "accepted_removals": ["test_negative"]}))

    suite.run()

    assert GONE in suite.prompts("a", "review")[0] and "REMOVED TEST" in suite.prompts("a")[0]
    receipt = suite.receipt("a")
    assert receipt["changesets"][0]["tests"][0]["summary"] == "1 passed; none new; 1 removed"
    assert f"a removes {GONE}: No such input is allowed." in receipt["caveats"]


@pytest.mark.parametrize("approvals", [0, 1])
def test_a_removal_that_no_reviewer_has_accepted_waits_for_the_owner(suite, approvals):
    suite.configure(review={"approvals": approvals})
    suite.add("a", builds=DECLARES, reviews=approves())

    suite.run(code=1)

    assert f"it removes {GONE}" in suite.task("a")["reason"]
    suite.ok("approve", "a")
    suite.run()


def test_a_person_declares_a_removal_when_they_submit(suite):
    suite.add("a", reviews=reports({"verdict": "approve", "accepted_removals": [GONE]}))
    suite.plan()
    suite.branch("mine", {TESTS: HEAD + SUM})
    suite.refused("submit.removal", "submit", "a", "--ref", "mine", "--removes", GONE, code=2)

    suite.ok("submit", "a", "--ref", "mine", "--removes", f"{GONE}: it is a duplicate")
    suite.run()

    assert not suite.calls("a")


def test_an_undo_may_take_tests_away_and_a_runner_that_chooses_its_tests_is_believed(suite):
    suite.add("a", builds=writes({"tests/test_more.py": "def test_more():\n    pass\n"}))
    suite.run()
    suite.ok("undo", "a")
    suite.run()
    use_pytest(suite, complete=False)
    suite.add("b", builds=writes({TESTS: HEAD + SUM}))

    suite.run()

    assert suite.receipt("b")["changesets"][0]["tests"][0]["summary"].endswith("removals not looked for")


def test_a_check_that_only_the_lane_runs_lets_no_test_vanish_either(suite):
    use_pytest(suite, when="lane")
    suite.add("a", builds=writes({TESTS: HEAD + SUM}))

    suite.run(code=1)

    assert GONE in findings(suite, "a")[0]


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        ("rm out/r.xml", "wrote no report"),
        ("head -c 200 out/r.xml > cut; mv cut out/r.xml", "is cut off"),
        ("mv out/r.xml $TMPDIR; ln -s $TMPDIR/r.xml out", "is a link"),
        ("mv out real; ln -s real out", "is a link"),
        ("rm out/r.xml; mkfifo out/r.xml", "not a plain file"),
        ("truncate -s 65M out/r.xml", "past 64 MiB"),
    ],
)
def test_a_report_that_is_missing_or_unsound_is_never_a_pass(suite, spoil, said):
    run = PYTEST.replace("$HARNESS_JUNIT", "out/r.xml")
    suite.checks(f"{run}; if [ -e spoil ]; then {spoil}; fi", report="out/*.xml")
    suite.add("a", builds="touch spoil")

    suite.run(code=1)

    assert said in findings(suite, "a")[0]


def test_neither_a_committed_report_nor_a_hidden_exit_code_makes_a_pass(suite):
    suite.checks(f"test -e r.xml.keep || {PYTEST.replace('$HARNESS_JUNIT', 'r.xml')} || true", report="r.xml")
    suite.add("stale", builds="touch r.xml.keep; echo '<testsuite/>' > r.xml")
    suite.add("hidden", builds=writes({"calc.py": BROKEN}))

    suite.run(code=1)

    assert "wrote no report" in findings(suite, "stale")[0] and GONE in findings(suite, "hidden")[0]


def test_the_bases_results_come_from_its_landing_so_a_task_with_no_new_test_costs_one_run(suite):
    suite.add("a")
    suite.add("b", after=["a"])

    suite.run()

    assert list_runs(suite) == ["the candidate", "main alone", "the candidate"]


@pytest.mark.parametrize(
    ("said", "names", "why"),
    [
        ("REMOVED TEST: `test_a`: /v1 is gone", ["test_a"], "/v1 is gone"),
        ("**REMOVED TESTS:** `test_a`, `b > c: d`: **gone**", ["test_a", "b > c: d"], "**gone**"),
        ("REMOVED TEST: `test_a` (in `t.py`): gone", ["test_a"], "gone"),
        ("REMOVED TEST: `test_a` -> `test_b`: renamed", ["test_a"], "renamed"),
        ("REMOVED TEST: t.py::test_a - it is gone", ["t.py::test_a"], "it is gone"),
        ("REMOVED TEST: `test_a`", [], None),
    ],
)
def test_a_declaration_is_read_as_a_model_writes_it(said, names, why):
    assert [(each.name, each.why) for each in read_account(said, None).removals] == [(name, why) for name in names]


def test_an_edited_row_of_a_table_of_titles_is_no_removal_but_a_whole_table_is():
    def run(*titles):
        return Cases(Case(f"a.test.js > {each}", f"a.test.js > {each}", each, "a.test.js", "pass") for each in titles)

    before, after = run("fee(1) is 2", "fee(2) is 4", "rounds 1.5", "fee(9) is 0"), run("fee(1) is 3", "fee(2) is 4")
    old, new = "'fee(%i) is %i' 'rounds %d' 'fee(9) is 0'", "'fee(%i) is %i'"

    assert [each.name for each in find_edited_rows(compare(before, after), after, "a.test.js", old, new)] == [
        "fee(1) is 2"
    ]


@pytest.mark.parametrize("before", [462, 2870], ids=["by pytest", "by harness"])
def test_no_part_of_a_secret_is_left_where_a_message_is_cut_short(suite, before):
    secret = "tok-5f1c9a7e3b2d48c6a0e1f9d7"
    suite.env["API_TOKEN"] = secret
    suite.configure(workspace={"pass_env": ["API_TOKEN"]})
    fails = f"import os\ndef test_cut():\n    raise ValueError('x' * {before} + os.environ['API_TOKEN'] * 9)\n"
    suite.add("a", builds=writes({"tests/test_cut.py": fails}))

    suite.run(code=1)

    assert "ValueError" in findings(suite, "a")[1] and secret[:4] not in suite.ok("log", "--json").out
