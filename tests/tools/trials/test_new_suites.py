from harness.tools.trials.suite import bundled_suites
from tests.support.suites import measured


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
