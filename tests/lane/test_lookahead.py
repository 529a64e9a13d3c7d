from collections import Counter

import pytest

from tests.support.project import NO_BAD_FILES, eventually, write


def two_trains(project, first="a", second="b", **policy):
    """Returns a run in which the check of a's train is held, and so is that of b on top of it."""
    ahead, behind = project.pause(), project.pause()
    script = f"if test -e b.txt; then {behind.script} else {ahead.script} fi; {NO_BAD_FILES}"
    check = {"name": "tests", "run": script, "when": "lane"}
    project.configure(check=[check], review={"approvals": 0}, **policy)
    project.add("a", builds=[write("a.txt", first), write("a.txt", "mended")])
    run = project.start_run()
    ahead.reached()
    project.script("b", builds=[write("b.txt", second), write("b.txt", "mended")])
    project.ok("add", "b")
    behind.reached()
    return run, ahead, behind


def runs_of_each_tree(project):
    return Counter(event["run"]["tree"] for event in project.events("check.ran"))


def results(project, kind):
    return [event["result"] for event in project.events("operation.ended") if event["operation"].startswith(kind)]


@pytest.mark.both_databases
def test_the_next_train_is_tested_during_the_last_and_lands_on_that_test_though_others_have_queued_since(project):
    run, ahead, behind = two_trains(project)
    project.ok("add", "c", "--priority", "5")
    eventually(lambda: project.state("c") == "queued")
    behind.release()
    eventually(lambda: results(project, "lookahead"))
    assert project.on_target("b.txt") is None
    ahead.release()

    assert run.finish().code == 0
    assert [event["landing"]["tasks"] for event in project.events("landing.observed")] == [["a"], ["b"], ["c"]]
    assert list(runs_of_each_tree(project).values()) == [1, 1, 1]
    project.ok("verify")


def test_the_preview_waits_for_a_lookahead_that_is_still_running(project):
    run, ahead, behind = two_trains(project, land="branch")
    ahead.release()
    eventually(lambda: project.on_target("a.txt", "harness/next"))
    behind.release()

    run.finish()

    assert project.on_target("b.txt", "harness/next") == "b"
    assert list(runs_of_each_tree(project).values()) == [1, 1]


@pytest.mark.parametrize("what", ["fails", "is cancelled", "is rejected"])
def test_what_was_tested_on_a_train_that_does_not_land_is_tested_again_without_it(project, what):
    run, ahead, _ = two_trains(project, first="BAD" if what == "fails" else "a", limits={"repairs": 0})
    if what == "is cancelled":
        project.ok("cancel", "a")
    elif what == "is rejected":
        project.script("a", builds="exit 1")
        project.ok("reject", "a", "--why", "No")
        eventually(lambda: results(project, "lookahead"))
    ahead.release()

    run.finish()

    assert results(project, "lookahead") == ["stopped"]
    assert (project.on_target("a.txt"), project.on_target("b.txt"), len(project.calls("b"))) == (None, "b", 1)
    assert project.git("rev-parse", "main^{tree}") in runs_of_each_tree(project)


def test_a_failure_that_was_found_ahead_is_confirmed_once_before_the_builder_hears_of_it(project):
    run, ahead, behind = two_trains(project, second="BAD")
    behind.release()
    eventually(lambda: results(project, "lookahead"))
    assert project.state("b") == "queued"
    ahead.release()

    assert run.finish().code == 0
    failures = [event["run"] for event in project.events("check.ran") if event["run"]["outcome"] == "fail"]
    assert (len(failures), project.on_target("b.txt")) == (2, "mended")


def test_a_controller_that_is_killed_during_a_lookahead_loses_nothing(project):
    run, _, _ = two_trains(project)
    run.signal(9)
    run.finish()

    project.ok("run")

    assert project.states() == {"a": "landed", "b": "landed"}
    project.ok("verify")


def test_candidates_that_fail_together_on_a_broken_base_share_its_runs(project):
    met = project.root / "met"
    met.mkdir()
    all_fail_at_once = f"touch {met}/$$; until [ $(ls {met} | wc -l) -ge 3 ]; do sleep 0.02; done"
    project.checks(f"if ls *.txt; then {all_fail_at_once}; else sleep 1; fi; false")
    for id in "abc":
        project.add(id)

    project.run(code=1)

    assert runs_of_each_tree(project)[project.git("rev-parse", "main^{tree}")] == 2
    assert all("does not pass on main itself" in project.task(id)["reason"] for id in "abc")


def test_a_commit_of_the_owners_stops_a_lookahead_that_the_lane_was_waiting_for(project):
    run, ahead, _ = two_trains(project)
    ahead.release()
    eventually(lambda: project.state("a") == "landed")
    project.commit({"owner.txt": "x"})

    assert run.finish().code == 0
    assert results(project, "lookahead") == ["stopped"]


def test_a_check_that_fails_only_beside_itself_costs_no_repair_and_the_receipt_says_that_it_failed(project):
    ahead, port = project.pause(), project.root / "port"
    check = {
        "name": "tests",
        "run": f"mkdir {port} || exit 1; {ahead.script}rmdir {port}",
        "when": "lane",
        "retries": 1,
    }
    project.configure(check=[check], review={"approvals": 0})
    project.add("a")
    run = project.start_run()
    ahead.reached()
    project.ok("add", "b")
    eventually(lambda: results(project, "lookahead") == ["did not pass"])
    ahead.release()

    assert run.finish().code == 0
    assert len(project.calls("b")) == 1
    assert "The check tests passed only after failing on the same tree." in project.receipt("b")["caveats"]
