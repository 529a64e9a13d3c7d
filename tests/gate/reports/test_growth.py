"""A run adds to the ledger what has changed, and not the whole suite."""

from tests.support.project import write

REPORT = """awk 'BEGIN { print "<testsuite>" } END { print "</testsuite>" }
{ printf "<testcase classname=\\"shop\\" name=\\"%s\\" time=\\"0.'$$'\\"/>", $1 }' *.list > "$HARNESS_JUNIT" """


def measure_stored(project):
    return sum(path.stat().st_size for path in project.root.glob("**/artifacts/??/*"))


def test_three_more_tests_add_a_small_part_of_what_the_suite_took(project):
    project.commit({"old.list": "".join(f"test_{number}\n" for number in range(8000))})
    project.checks(REPORT, report="$HARNESS_JUNIT")
    project.add("first")
    project.run()
    whole = measure_stored(project)
    project.add("second", builds=write("new.list", "test_a\ntest_b\ntest_c"))

    project.run()

    assert "8,003 passed; 3 new" in project.ok("receipt", "second").out
    assert 0 < measure_stored(project) - whole < whole / 5
