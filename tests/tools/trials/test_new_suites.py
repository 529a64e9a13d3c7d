from harness.tools.trials.suite import bundled_suites
from tests.support.suites import NOTHING, measured


def test_a_suite_from_history_replays_its_commits_and_hides_their_tests(project):
    start, folder = project.tip, project.root / "made"
    project.commit({"a.txt": "one\n", "tests/a.sh": "grep -q one a.txt"}, "Add a")
    project.commit({"README.md": "more\n"}, "Reword")
    project.commit({"a.txt": "one\ntwo\n", "tests/a.sh": "grep -q two a.txt"}, "Extend a")

    made = project.ok("trial", "new", folder, "--history", f"{start}..", "--run", "sh {}", "--json").json
    script = folder / "script.toml"
    script.write_text(f"build_time = 0.01\nreview_time = 0.01\n{script.read_text()}")
    report = project.ok("trial", "run", folder, "--arms", f"script,{NOTHING}", "--pairs", "1", "--json").json

    assert made["tasks"] == ["add-a", "extend-a"]
    assert sorted(each.name for each in (folder / "repository").iterdir()) == ["README.md", "harness.toml"]
    assert measured(report, "completed") == [2, 0] and measured(report, "defects_escaped") == [0, 2]
    assert project.ok("trial", "sample", folder, "-k", "2", "--json").json["same"]["solved"]["count"] == 1


def test_a_suite_from_a_plan_gives_each_task_its_own_tests(project):
    folder, hidden = project.root / "made", project.root / "hidden"
    project.add("tax")
    project.add("taxi")
    project.edit({"check_tax.sh": "test -f tax.txt", "check_taxi.sh": "test -f taxi.txt"}, hidden)
    words = ["trial", "new", folder, "--plan", project.plan_file, "--hidden", hidden, "--run", "sh {}"]

    project.ok(*words)

    assert 'task = "tax"\nrun = "sh check_tax.sh"\n' in (folder / "suite.toml").read_text()
    project.refused("suite.in-the-way", *words, code=2)
    project.refused("trial.not-scripted", "trial", "run", folder, code=2)
    project.refused("trial.no-cap", "trial", "run", folder, "--live", code=2)
    report = project.ok("trial", "run", folder, "--live", "--max-usd", "1", "--pairs", "1", "--json").json
    assert measured(report, "completed") == [2, 2] and not report["scripted"]


def test_every_bundled_suite_loads(new_repository):
    listed = new_repository.ok("trial", "suites", "--json").json["suites"]

    assert [each["name"] for each in listed if each["about"]] == bundled_suites() and len(listed) >= 9
