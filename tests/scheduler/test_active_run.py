"""What `status` says of a run, and `harness stop`."""

import re
import signal

import pytest

from tests.cli.test_conventions import conforms
from tests.support.cluster import Cluster
from tests.support.dashboard import Dashboard, spends
from tests.support.project import eventually, write


def start_building(project, *options):
    """Return a run whose builder of `api` has written a file and waits, and that pause."""
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script, priority=1)
    run = project.start_run(*options)
    pause.reached()
    return run, pause


@pytest.mark.both_databases
def test_stop_ends_a_run_at_once_and_the_next_run_carries_on(project):
    run, _ = start_building(project, "--watch")

    stopped = project.ok("stop", "--json").json

    conforms(stopped, "stop-output")
    assert stopped["has_ended"] and project.status()["run"] is None and project.kept("api", "api.txt") == ["x"]
    assert "Stopped as you asked" in run.finish().out
    project.run()
    assert project.events("failure.counted") == []


def test_a_drained_run_lands_what_it_has_started_and_starts_nothing_else(project):
    project.configure(workers=1)
    project.add("other")
    project.add("docs", after=["api"])
    run, pause = start_building(project, "--watch")

    project.ok("stop", "--drain")
    assert "It is stopping" in project.ok("status").out
    pause.release()

    assert "Stopped as you asked" in run.finish().out
    assert project.states() == {"api": "landed", "other": "ready", "docs": "ready"} and project.calls("other") == []
    project.run()


def test_an_idle_run_that_is_drained_ends(project):
    run = project.start_run("--watch")
    eventually(lambda: project.status()["run"])

    project.ok("stop", "--drain")

    assert run.finish().code == 0


def test_stop_with_no_run_says_so(new_repository):
    assert "No run is active" in new_repository.ok("stop").out


def test_a_run_is_seen_and_stopped_from_another_machine(project, postgres):
    other = Cluster(project, postgres).machine("other")
    run, _ = start_building(project, "--watch")
    assert other.status()["run"] == project.status()["run"] and other.task("api")["phase"] == "building"

    other.ok("stop")

    assert "Stopped as you asked" in run.finish().out and other.status()["run"] is None


@pytest.mark.both_databases
def test_after_a_run_is_killed_status_says_so_and_stop_ends_its_agents(project):
    run, _ = start_building(project, "api")
    assert project.status()["run"]["only"] == ["api"] and "A run is active" in project.ok("status").out
    assert "only the tasks that it was given" in project.refused("controller.running", "run").err

    run.signal(signal.SIGKILL)
    run.finish()

    shown = project.ok("status").out
    assert "the last one died" in shown and re.search(r"api +interrupted", shown) and "is building" not in shown
    assert project.status()["run"] is None and project.task("api")["phase"] == "interrupted"
    assert project.show("api")["phase"] == "interrupted"
    assert project.ok("stop", "--json").json["orphaned"] == ["api"]
    project.script("api", builds="test -e api.txt; touch more.txt")
    project.run()
    assert project.events("failure.counted") == []


def test_status_and_the_dashboard_give_each_tasks_phase_time_and_cost(project):
    setup, build, check = project.pause(), project.pause(), project.pause()
    project.configure(workspace={"setup": setup.script})
    project.checks(check.script)
    project.add("api", builds=build.script + write("api.txt") + spends(0.25, "Done."))
    run, dashboard = project.start_run(), Dashboard(project)

    for pause, phase in ((setup, "setting up"), (build, "building"), (check, "checking")):
        pause.reached()
        task = project.task("api")
        assert task["phase"] == phase and task["phase_seconds"] > 0 and (task["seconds"] is None) == (pause is setup)
        assert re.search(rf"api +{phase} +Do api +\d+s", shown := project.ok("status").out)
        assert ("building" in shown) == (pause is build)
        assert f">{phase}</span>" in dashboard.get("/board").text
        assert f"{phase} for " in dashboard.get("/tasks/api").text
        pause.release()

    assert run.finish().code == 0
    task = project.task("api")
    measured = sum(each["output"]["exit"]["seconds"] for each in project.show("api")["attempts"])
    assert (task["phase"], task["cost_usd"], task["seconds"]) == (None, 0.25, pytest.approx(measured, abs=0.01))
    assert re.search(r"\ds · \$0.25", dashboard.get("/board").text)
