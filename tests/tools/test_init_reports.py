"""`init` asks a runner for a report only where that is sure to work, and `doctor` tries it."""

import json
import shutil
import tomllib

import pytest

from tests.support.suite import PYTEST, use_pytest

JAVA = {"src/test/java/ATest.java": ""}
RUST = {"Cargo.toml": "", "src/lib.rs": "#[test] fn a() {}"}
PYTHON = {"test_a.py": "", "pyproject.toml": ""}


def package(test, **scripts):
    return {"package.json": json.dumps({"scripts": {"test": test, **scripts}, "devDependencies": {"a": "1"}})}


@pytest.fixture
def init(new_repository):
    """Run `init` on some files where only these programs answer, and return its first check and its notes."""
    tools = new_repository.root / "bin"
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    new_repository.env["PATH"] = str(tools)

    def run(files, *options, node="v20.8.0"):
        for program, answer in (("node", node), ("cargo-nextest", "")):
            (tools / program).write_text(f"#!/bin/sh\necho {answer}")
            (tools / program).chmod(0o755)
        new_repository.commit(files)
        notes = new_repository.ok("init", "--json", *options).json["notes"]
        return tomllib.loads((new_repository.path / "harness.toml").read_text())["check"][0], "\n".join(notes)

    return run


@pytest.mark.parametrize(
    ("files", "begins", "selects"),
    [
        (PYTHON | {"poetry.lock": ""}, "poetry run pytest -q --continue", '--junitxml="$HARNESS_JUNIT" "$@"'),
        (package("vitest run") | {"pnpm-lock.yaml": ""}, "pnpm run test --reporter=default", " -t "),
        (package("TZ=UTC node --import tsx --test"), "npm test -- --test-reporter=spec", "--test-name-pattern"),
        (RUST, "cargo test --doc && printf", "cargo nextest run --no-fail-fast"),
        (JAVA | {"gradlew": "", "harness.toml": "workers = 2"}, "./gradlew --continue test", "--no-build-cache"),
        ({"go.mod": "", "harness.toml": "workers = 2"}, "go test -json ./...", "-count=1"),
    ],
)
def test_init_writes_a_report_and_a_select(init, files, begins, selects):
    check, notes = init(files)

    assert check["run"].startswith(begins) and selects in check["select"] and check["report"]
    assert "exit code" not in notes


@pytest.mark.parametrize(
    ("files", "run"),
    [
        (package("tsc && vitest run"), "npm test"),
        (package("vitest run --reporter=json"), "npm test"),
        (package("vitest --changed"), "npm test"),
        (package("node --test test/a.js", pretest="tsc"), "npm test"),
        (package("node run.js --test"), "npm test"),
        ({"go.mod": "", "Makefile": "test:\n\tgo test ./..."}, "make test"),
        (PYTHON | {"poetry.lock": "", "pytest.ini": "addopts = -p no:junitxml"}, "poetry run pytest -q"),
        (RUST | {"Cargo.toml": "[[test]]\nharness = false"}, "cargo test"),
        ({"pom.xml": ""}, "mvn -q -o test"),
        (JAVA | {"pom.xml": "<reportsDirectory>", "harness.toml": "workers = 2"}, "mvn -q -o test"),
    ],
)
def test_init_leaves_a_command_alone_unless_it_is_sure_and_says_how_to_add_a_report(init, files, run):
    check, notes = init(files)

    assert check["run"] == run and not check.keys() & {"report", "select"}
    assert f"Only the exit code of `{run}` will count. To know each test" in notes


def test_a_node_without_a_junit_reporter_gets_no_report(init):
    assert "report" not in init(package("node --test"), node="v20.7.0")[0]


def test_a_check_of_your_own_is_written_as_it_is(init):
    command = """pytest -q -k 'not "slow"' tests"""

    assert init(PYTHON, "--check", command)[0] == {"name": "tests", "run": command, "timeout": "10m"}


def diagnose(project):
    found = project.harness("doctor", "--json").json["diagnoses"]
    return [(each["result"], each["detail"], each["hint"]) for each in found if each["name"] == "check tests"]


def test_doctor_counts_the_reports_tests_and_selects_one(suite):
    use_pytest(suite, exclusive=["alone"])

    whole, selected, *_ = diagnose(suite)

    assert whole[0] == "ok" and whole[1].endswith("its report names 2 tests")
    assert selected[:2] == ("ok", "its `select` runs tests/test_calc.py::test_negative alone")


@pytest.mark.parametrize("select", [f"{PYTEST} -k test_sum", "true"])
def test_doctor_finds_a_select_that_does_not_run_its_test(suite, select):
    use_pytest(suite, select=select, exclusive=["alone"])

    result, detail, _ = diagnose(suite)[1]

    assert result == "problem" and "does not run tests/test_calc.py::test_negative" in detail


def test_doctor_finds_a_report_that_is_not_written(project):
    project.checks("true", report="out/*.xml")

    [(result, detail, hint)] = diagnose(project)

    assert result == "problem" and "wrote no report at out/*.xml" in detail and "`report`" in hint
