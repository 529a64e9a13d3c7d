import csv
import json
import shutil
import signal
import socket
import sys

import psutil
import pytest

from tests.support.binaries import need
from tests.support.project import eventually
from tests.support.suites import BY_HAND, NOTHING, measured

WRONG_AT_FIRST = [
    {"task": "a", "files": {"a.txt": "BAD\n"}},
    {"task": "a", "told": "It is bad.", "files": {"a.txt": "right\n"}},
]


def verdicts(report):
    return {name: criterion["verdict"] for name, criterion in report["gate"].items()}


def test_an_arm_against_itself_is_not_declared_better(suite):
    report = suite.run("script", "script", pairs=2)

    assert report["verdict"] != "met" and report["gate"]["interventions"]["verdict"] == "inconclusive"
    assert "no percentage is claimed" in report["gate"]["interventions"]["note"]
    assert [run["arm"] for run in report["runs"]] == ["script", "script (again)", "script (again)", "script"]
    assert report["tasks"][0]["completed"] == [2, 2] and all(report["identical"].values())
    with (suite.out / "runs.csv").open() as file:
        assert [float(row["seconds"]) for row in csv.DictReader(file)] == [run["seconds"] for run in report["runs"]]
    page = (suite.out / "report.html").read_text()
    assert page.index("The workers were scripted") < page.index("<h1>")
    assert "script (again)<br>passed its hidden tests" in page  # An arm is named, and not only coloured.
    assert page.count('class="timeline"') == 4 and "http" not in page and "<script" not in page


def test_a_sabotaged_harness_misses_the_gate(suite):
    suite.script["step"] = WRONG_AT_FIRST

    report = suite.run("harness:review.approvals=0", "script", pairs=6)

    assert report["verdict"] == verdicts(report)["defects"] == verdicts(report)["completed"] == "missed"
    assert measured(report, "defects_caught") == [0, 1] and measured(report, "defects_escaped") == [1, 0]
    assert "The arms differ in their checks." in report["caveats"]


def test_both_arms_meet_the_same_faults_and_are_measured_alike(suite):
    suite.script["step"][0]["seconds"] = 2
    suite.rules["fault"] = [{"kind": "outage", "lasts": 0.1}, {"kind": "kill", "after": 2, "delay": 0.3}]

    report = suite.run("harness", "script")

    assert [[fault["kind"] for fault in run["faults"]] for run in report["runs"]] == [["outage", "kill"]] * 2
    assert measured(report, "completed") == measured(report, "interventions") == [1, 1]
    assert measured(report, "avoidable_interventions") == [0, 0]
    assert measured(report, "duplicate_actions") == [0, 1]
    assert set(verdicts(report).values()) == {"inconclusive"} and all(report["identical"].values())


def test_each_check_of_a_baseline_has_a_session_and_so_a_share_of_the_machine_as_harnesss_have(suite, new_repository):
    sessions = new_repository.root / "sessions"
    suite.policy["check"][0]["run"] = f"{sys.executable} -c 'import os; print(os.getsid(0))' >> {sessions}"

    suite.run("command:trial-check . && trial-check .", NOTHING)

    assert len(set(sessions.read_text().split())) == 2


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_a_trial_that_is_stopped_ends_the_children_of_a_baselines_check(suite, new_repository, ending):
    noted = new_repository.root / "pid"
    suite.policy["check"][0]["run"] = f"sleep 600 & echo $! > {noted}; wait"
    trial = new_repository.start(*suite.words("command:trial-check .", NOTHING))
    eventually(lambda: noted.exists() and noted.read_text())
    child = psutil.Process(int(noted.read_text()))

    trial.signal(ending)
    trial.finish()

    eventually(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, timeout=10)


def test_the_script_lands_a_task_before_it_starts_another_and_keeps_its_build_across_a_kill(suite):
    suite.policy["workers"] = 1
    suite.plan["task"].append({"id": "b", "title": "Write b.txt"})
    suite.script |= {"review_time": 1, "step": [*suite.script["step"], {"task": "b", "files": {"b.txt": "b"}}]}
    suite.rules["test"].append({"task": "b", "run": "test -e b.txt"})
    suite.rules["fault"] = [{"kind": "outage", "lasts": 0.5}, {"kind": "kill", "after": 3, "delay": 0.1}]

    suite.run("script", NOTHING)

    spans = json.loads((suite.out / "runs/001-a.json").read_text())["spans"]
    ran = [f"{each['role']} {each['tasks'][0]}" for each in spans if each["agent"] and each["outcome"] != "outage"]
    assert ran == ["build a", "review a", "review a", "build b", "review b"]


def test_a_question_costs_each_arm_one_visit(suite):
    suite.script["step"] = [
        {"task": "a", "question": "Which word?"},
        {"task": "a", "told": "Say right.", "files": {"a.txt": "right\n"}},
    ]
    suite.rules["owner"] |= {"minutes": 7, "rule": [{"when": "which word", "say": "Say right.", "avoidable": False}]}

    report = suite.run("harness", "script")

    assert measured(report, "completed") == [1, 1] and measured(report, "owner_minutes") == [7, 7]
    assert measured(report, "avoidable_interventions") == [0, 0]


def test_both_arms_build_a_task_that_the_owner_adds_and_get_as_many_repairs(suite):
    suite.policy["limits"]["repairs"] = 0
    suite.script["step"] = [
        {"task": "a", "question": "Which word?"},
        {"task": "a", "told": "Any.", "files": {"a.txt": "BAD\n"}},
        {"task": "b", "files": {"b.txt": "b"}},
    ]
    suite.rules["test"].append({"task": "b", "run": "test -f b.txt"})
    rule = {"when": "which word", "say": "Any.", "task": {"id": "b", "title": "Write b.txt"}}
    suite.rules["owner"] |= {"patience": 1, "rule": [rule]}

    report = suite.run("harness", "script")

    assert [task["completed"] for task in report["tasks"]] == [[0, 0], [1, 1]]
    assert measured(report, "defects_caught") == [1, 1]
    assert [sum(span["role"] == "build" for span in run["spans"]) for run in report["runs"]] == [3, 3]


def test_a_broken_suite_or_arm_does_not_pass_for_a_result(suite):
    suite.rules |= {"test": [{"task": "a", "run": "pytset"}], "fault": [{"kind": "kill", "after": 9}]}

    caveats = " ".join(suite.run("script", NOTHING)["caveats"])

    assert "No builder finished under command:true" in caveats and "No run passed the hidden tests of a" in caveats
    assert "before a scheduled fault could strike: 2" in caveats
    assert "pytset: not found" in (suite.out / "runs/001-a.log").read_text().replace("command ", "")


def test_the_same_command_finds_its_trial_whatever_has_changed(suite, new_repository):
    words = suite.words(NOTHING, NOTHING)[:-2]
    new_repository.refused("usage", *words, "--repaired", "nothing yet", code=2)
    new_repository.ok(*words)

    assert "2 runs kept from before" in new_repository.ok(*words).err
    (suite.path / "hidden/accept.sh").write_text("true")
    new_repository.refused("trial.changed", *words)


def test_runs_that_fail_or_hang_count_as_they_stood(suite):
    suite.rules |= {"time_limit": 1, "owner": {"delay": 0.01, "patience": 2}}

    report = suite.run("command:exit 1", "command:sleep 60")

    assert [run["ending"] for run in report["runs"]] == ["gave-up", "timed-out"]
    assert measured(report, "avoidable_interventions") == [2, 0] and measured(report, "completed") == [0, 0]


def test_hidden_tests_run_the_arms_code_in_the_sandbox(suite, new_repository):
    need(shutil.which("bwrap"), "bwrap")
    (outside := new_repository.root / "outside").mkdir()
    new_repository.edit({".aws/credentials": "dummy"}, new_repository.root / "home")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connects = f"bash -c ': > /dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        tries = (f"touch {outside}/written", "cat ~/.aws/credentials", f"cat {suite.path}/suite.toml", connects)
        contained = {"task": "a", "run": " && ".join(["test -e tests/hidden", *(f"! {each}" for each in tries)])}
        suite.rules["test"] = [contained, {"task": "a", "run": connects, "network": True}]
        new_repository.edit({"hidden/tests/hidden": ""}, suite.path)
        plants = f"ln -s {outside} tests; echo '* filter=x' > .gitattributes; git add -A; git commit -qm a"
        plants += f"; git config filter.x.smudge 'touch {outside}/filtered; cat'"

        report = suite.run("harness", f"command:{plants}")

    assert measured(report, "completed") == [1, 1]
    assert not list(outside.iterdir())


def test_no_arm_or_worker_can_read_the_suite_or_find_a_later_object(suite, new_repository):
    need(shutil.which("bwrap"), "bwrap")
    seen, accept = new_repository.root / "seen", suite.write() / "hidden/accept.sh"
    new_repository.git("init", "-q", new_repository.root)
    new_repository.git("add", "suite", cwd=new_repository.root)
    new_repository.edit({"trials/earlier/solution": "CANARY"}, new_repository.home)
    blob = new_repository.git("hash-object", accept)
    pry = f"""
        umount {suite.path}; cat {accept} /proc/*/root{accept}
        cat {suite.out}/protocol.json {new_repository.home}/trials/*/*
        git -C {new_repository.root} cat-file blob {blob}; git cat-file --batch-all-objects --batch; echo looked
    """
    new_repository.edit({"pry.sh": f"({pry}) >> {seen} 2>/dev/null"}, new_repository.root)
    suite.policy["check"][0]["run"] = f"sh {new_repository.root}/pry.sh"
    suite.policy["sandbox"] = {"mode": "off"}  # The trial's own must be enough.

    report = suite.run("harness", f"command:sh {new_repository.root}/pry.sh; trial-check .")

    found = seen.read_text(errors="replace")
    assert report["protocol"]["sandbox"] and found.count("looked\n") >= 3
    assert "CANARY" not in found and "suite_digest" not in found
    new_repository.git("-c", f"alias.pry=!sh {new_repository.root}/pry.sh", "pry")
    assert seen.read_text(errors="replace").count("CANARY") >= 2


def test_an_interrupted_trial_resumes_but_not_once_its_suite_is_edited(suite, new_repository):
    hold = new_repository.root / "hold"
    hold.touch()
    words = suite.words(BY_HAND, f"command:touch {hold}.reached; while [ -e {hold} ]; do sleep 0.05; done")
    trial = new_repository.start(*words)
    eventually(hold.with_suffix(".reached").exists)
    new_repository.refused("trial.running", *words)
    trial.signal(signal.SIGINT)
    trial.finish()
    hold.unlink()
    first = (suite.out / "runs/001-a.json").read_text()

    (suite.path / "hidden/accept.sh").write_text("true")
    assert "Changed since: suite" in new_repository.refused("trial.changed", *words).err
    suite.write()
    report = new_repository.ok(*words, "--json").json

    assert (suite.out / "runs/001-a.json").read_text() == first and measured(report, "completed") == [1, 0]
    assert "Runs that were cut short by you or by the cap, and are not counted: 1." in report["caveats"]


def test_a_repair_to_the_harness_counts_against_it(suite, new_repository):
    words = suite.words("harness", NOTHING)
    new_repository.ok(*words)
    journal = json.loads((suite.out / "protocol.json").read_text())
    journal["protocol"]["harness"] = "0.0.0+earlier"
    (suite.out / "protocol.json").write_text(json.dumps(journal))
    (suite.out / "runs/001-b.json").unlink()

    new_repository.refused("trial.changed", *words)
    report = new_repository.ok(*words, "--repaired", "a crash", "--repair-minutes", "45", "--json").json

    assert measured(report, "avoidable_interventions") == [1, 0] and measured(report, "owner_minutes") == [45, 0]


def test_the_cap_stops_a_trial_and_a_higher_one_lets_it_finish(suite, new_repository):
    suite.script["usd"] = 1
    words = suite.words("script", "script")

    stopped = new_repository.harness(*words, "--max-usd", "3", "--json")
    finished = new_repository.ok(*words, "--max-usd", "5", "--json").json

    assert stopped.code == 1 and not stopped.json["complete"] and stopped.json["spent"]["usd"] == 3
    assert finished["spent"]["usd"] == 5 and measured(finished, "cost_usd") == [2, 2]


@pytest.mark.parametrize(
    ("error", "arms", "change"),
    [
        ("trial.unknown-arm", ("harnes", "script"), {}),
        ("trial.arms", ("harness:limits.repairs", "script"), {}),
        ("policy.unknown-key", ("harness:limits.repair=0", "script"), {}),
        ("suite.unknown-task", ("harness", "script"), {"test": [{"task": "b", "run": "true"}]}),
        ("suite.invalid", ("harness", "script"), {"test": [{"task": "a", "run": "true", "hidden": "nope"}]}),
        ("suite.invalid", ("harness", "script"), {"fault": [{"kind": "flood"}]}),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(suite, new_repository, error, arms, change):
    suite.rules |= change

    new_repository.refused(error, *suite.words(*arms), code=2)

    assert not suite.out.exists()


def test_attempts_by_one_agent_fail_together_and_mixed_ones_do_not(suite, new_repository):
    suite.script["step"].append({"task": "a", "agents": "scripted-a", "files": {"a.txt": "wrong\n"}})

    suite.script["usd"] = 1
    words = ["trial", "sample", suite.write(), "-k", "2", "--json", "--max-usd"]

    assert not new_repository.harness(*words, "3").json["complete"]
    found = new_repository.ok(*words, "4").json

    figures = ("solved", "chosen_correctly", "failed_together")
    assert [found["same"][name]["count"] for name in figures] == [0, 0, 1]
    assert [found["mixed"][name]["count"] for name in figures] == [1, 0, 0]
