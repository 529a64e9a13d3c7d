import json
import sys
import tomllib

import pytest
import tomlkit

from tests.support.suites import NOTHING, measured


def set_script(folder, **keys):
    script = tomllib.loads((folder / "script.toml").read_text())
    (folder / "script.toml").write_text(tomlkit.dumps(script | {"build_time": 0.01, "review_time": 0.01} | keys))


def test_a_commit_is_a_task_if_its_tests_fail_without_it_and_comes_after_only_what_it_needs(project):
    project.commit({"list.txt": "top\n", "run.sh": "true\n"})
    start, folder = project.tip, project.root / "made"
    project.commit({"list.txt": "top\na\n", "a.txt": "one\n", "tests/a.sh": "grep -q one a.txt"}, "Add a")
    unneeded = project.commit({"README.md": "more\n"}, "Reword")
    project.commit({"run.sh": "cat a.txt\n"}, "Prepare")
    passing = project.commit({"c.txt": "", "tests/c.sh": "true"}, "Tidy")
    project.commit(
        {"a.txt": "one\n", "list.txt": "b\ntop\na\n", "tests/b.sh": "sh run.sh | grep one && grep b list.txt"}, "Add b"
    )
    project.commit({"list.txt": "b\ntop\na\nd\n", "tests/d.sh": "grep -q d list.txt"}, "Add d")

    made = project.ok("trial", "new", folder, "--history", f"{start}..", "--run", "sh {}", "--json").json
    set_script(folder)
    report = project.ok("trial", "run", folder, "--arms", f"script,{NOTHING}", "--pairs", "1", "--json").json

    tasks = tomllib.loads((folder / "plan.toml").read_text())["task"]
    assert {task["id"]: task["after"] for task in tasks} == {"add-a": [], "add-b": ["add-a"], "add-d": []}
    assert tasks[1]["brief"] == "Prepare\n\nAdd b" and made["skipped"] == [unneeded, passing]
    assert (made["independent_pairs"], made["conflicting_pairs"]) == (2, 1)
    assert not (folder / "repository/tests").exists()
    assert measured(report, "completed") == [3, 0] and measured(report, "defects_escaped") == [0, 3]
    assert project.ok("trial", "sample", folder, "-k", "2", "--json").json["same"]["solved"]["count"] == 2
    set_script(folder, mistakes={"wrong": 1})
    project.refused("suite.invalid", "trial", "run", folder, "--out", project.root / "unused", code=2)


SHOP = """def total(prices):
    return sum(prices) + 0


def label(cents):
    return str(cents)
"""
TESTS = "import shop\n\n\ndef test_total():\n    assert shop.total([1, 2]) == 3\n"
MORE = (
    "\n\ndef test_empty():\n    assert shop.total(None) == 0\n\n\ndef test_label():\n    assert shop.label(5) == '5c'\n"
)


@pytest.mark.parametrize("older", ["test_shop.py", "test_unchanged.py"])
def test_each_arm_meets_the_same_mistakes_and_only_harness_sees_a_removed_test(project, older):
    start, folder = project.commit({"shop.py": SHOP, older: TESTS}), project.root / "made"
    shop = SHOP.replace("sum(prices)", "sum(prices or ())").replace("str(cents)", "f'{cents}c'")
    project.commit(
        {"shop.py": shop, "test_shop.py": (TESTS if older == "test_shop.py" else "import shop\n") + MORE}, "Handle more"
    )
    run = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q --junitxml=$HARNESS_JUNIT"
    check = {"name": "tests", "run": run, "report": "$HARNESS_JUNIT", "select": run}
    project.edit({"policy.toml": tomlkit.dumps({"check": [check], "sandbox": {"mode": "off"}})}, project.root)
    words = ["trial", "new", folder, "--repository", project.path.as_uri(), "--history", f"{start}..main", "--mistakes"]

    project.refused("usage", *words, cwd=project.root, code=2)
    project.ok(*words, "--policy", "policy.toml", cwd=project.root)

    assert str(project.path) in tomlkit.loads((folder / "suite.toml").read_text())["hide"]
    [task] = json.loads((folder / "replay.json").read_text())["tasks"].values()
    assert task["mistakes"]["forgotten"]["tests"] == ["test_shop.py::test_label"]
    assert f"{older}::test_total" in task["mistakes"]["removed"]["tests"]
    for mistakes, escaped, agent_runs in (
        ({"removed": 1}, [0, 1], [3, 2]),
        ({"forgotten": 1}, [1, 1], [2, 2]),
        ({"forgotten": 1, "caught": 1}, [0, 0], [4, 4]),
    ):
        set_script(folder, mistakes=mistakes)
        out = ("--out", project.root / "-".join(mistakes))
        report = project.ok("trial", "run", folder, "--arms", "harness,serial", "--pairs", "1", *out, "--json").json
        assert (measured(report, "defects_escaped"), measured(report, "agent_runs")) == (escaped, agent_runs)
        assert [name for name, same in report["identical"].items() if not same] == ["concurrency"]


@pytest.mark.parametrize(
    ("check", "words", "error"),
    [
        ("false", ["--run", "sh {}"], "suite.red"),
        ("true", ["--run", "true"], "suite.untested"),
        ("true", [], "usage"),
        ("true", ["--run", "sh {}", "--history", "main..main~1"], "usage"),
        ("true", ["--run", "sh {}", "--repository", "/no/such/place"], "suite.no-repository"),
        ("true", ["--run", "sh {}", "--repository", "/"], "suite.no-repository"),
    ],
)
def test_a_history_that_makes_no_fair_suite_is_refused_and_leaves_nothing(project, check, words, error):
    project.checks(check)
    start, folder = project.tip, project.root / "made"
    project.commit({"a.txt": "one\n", "tests/a.sh": "grep -q one a.txt"}, "Add a")

    span = [] if "--history" in words else ["--history", f"{start}.."]
    project.refused(error, "trial", "new", folder, *span, *words, code=2)

    assert not folder.exists()
