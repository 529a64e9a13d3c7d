"""Decisions on several tasks at once, and closing a task that was done elsewhere."""

import pytest

from tests.support.project import write


@pytest.fixture
def asking(project):
    """`a` and `b` wait for the owner's approval."""
    project.configure(protected=["*.txt"])
    project.add("a")
    project.add("b")
    project.run(code=1)
    return project


@pytest.mark.parametrize(("verb", "state"), [("approve", "checking"), ("reject", "ready"), ("cancel", "cancelled")])
def test_a_decision_is_made_for_every_task_or_for_none(asking, verb, state):
    before = asking.events()
    asking.refused("task.unknown", verb, "a", "nope", "b", code=2)
    assert asking.events() == before

    moved = asking.ok(verb, "a", "task:b", "a", "--why", "Both", "--json").json

    assert [(task["id"], task["state"]) for task in moved["tasks"]] == [("a", state), ("b", state)]


def test_one_task_that_cannot_be_retried_keeps_the_others_as_they_are(project):
    for title in "ABC":
        project.ok("add", title)
    assert project.ok("cancel", "a", "--json").json["state"] == "cancelled"
    project.ok("cancel", "b")

    project.refused("task.cannot-retry", "retry", "a", "c")
    assert project.state("a") == "cancelled"

    project.ok("retry", "a", "b")
    assert set(project.states().values()) == {"ready"}


def test_naming_both_sides_of_a_contract_approves_them_once(pair):
    pair.configure(protected=["*.sh"])
    pair.run(code=1)

    pair.ok("approve", "api", "ui")
    pair.run()

    assert [each["review"]["reviewer"]["kind"] for each in pair.events("review.recorded")].count("owner") == 1


def test_a_task_that_was_done_elsewhere_frees_what_comes_after_it(project):
    project.add("api", paused=True)
    project.add("db")
    project.add("docs", after=["api", "db"])
    project.plan()
    project.ok("cancel", "db")

    said = project.ok("cancel", "api", "db", "--done", "--why", "Merged by hand").out
    project.run()

    assert "done elsewhere: Merged by hand" in said and set(project.states().values()) == {"landed"}
    assert project.calls("api") == project.calls("db") == []
    assert "1 landing verified" in project.ok("verify").out and project.show("api")["receipt"] is None
    project.refused("task.cannot-cancel", "cancel", "docs", "--done")


def test_closing_a_task_stops_its_builder_and_lands_none_of_its_work(project):
    pause = project.pause()
    project.add("api", builds=write("api.txt") + pause.script)
    project.add("docs", after=["api"])
    run = project.start_run()
    pause.reached()

    project.ok("cancel", "api", "--done")

    assert run.finish().code == 0 and project.on_target("docs.txt") and not project.on_target("api.txt")
    assert project.kept("api", "api.txt") == ["x"]
