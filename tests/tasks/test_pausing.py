"""A paused task is not spent on, and holds up only what needs it."""

import pytest

from tests.support.mcp import connect
from tests.support.overlap import add, count_runs, lines, stack_b_on_a
from tests.support.project import eventually, reports, write


@pytest.mark.both_databases
def test_a_paused_task_and_what_comes_after_it_wait_until_it_is_unpaused(project):
    project.ok("add", "API", "--paused")
    project.add("docs", after=["api"])
    project.add("site", after=["docs"])
    project.add("other")

    summary = project.run()

    assert "Paused, or waiting for a task that is: api, docs, site" in summary.out
    assert project.states() == {"api": "waiting", "docs": "waiting", "site": "waiting", "other": "landed"}
    site, status = project.task("site"), project.status()
    assert (site["reason"], site["next"]) == ("comes after docs; api is paused", "harness edit api --unpause")
    assert site["paused"] and not status["done"] and status["inbox"] == [] and project.calls("api") == []
    project.refused("claim.unavailable", "claim", "api", "--as", "me")

    project.ok("edit", "api", "--unpause")
    project.ok("run")

    assert set(project.states().values()) == {"landed"}
    project.ok("ledger", "check")


def test_paused_work_does_not_hide_that_a_run_left_other_work_unfinished(project):
    project.add("later", paused=True)
    project.add("bad", builds=write("bad.txt", "BAD"))

    project.run(code=1)

    assert project.state("bad") == "parked"


def test_loading_a_plan_again_leaves_a_pause_as_the_owner_last_set_it(project):
    project.add("api", paused=True)
    project.add("docs")
    project.plan()
    project.ok("edit", "api", "--unpause")
    project.ok("edit", "docs", "--pause")

    assert project.plan()["edits_kept"] == ["api", "docs"]
    assert project.states() == {"api": "ready", "docs": "waiting"}


def test_a_chat_can_change_a_paused_task_but_not_unpause_it(project):
    project.ok("add", "API", "--paused")

    with connect(project) as chat:
        assert "only the owner" in chat.call("plan", task=[{"id": "api", "paused": False}], fails=True)
        chat.call("plan", task=[{"id": "api", "brief": "More"}])

    assert project.task("api")["paused"] and project.show("api")["spec"]["brief"] == "More"


def test_a_task_can_be_paused_though_the_policy_has_narrowed_since(project):
    project.ok("add", "API", "--tokens", "900")
    project.configure(limits={"task_tokens": 500})

    assert project.ok("edit", "api", "--pause", "--json").json["paused"]


def test_the_parts_of_a_task_pause_with_it_and_run_with_it(project):
    project.configure(roles={"plan": ["reviewer"]}, limits={"repairs": 0})
    (project.scripts / "plan").write_text(reports({"decision": "split", "advice": "x", "parts": [{"title": "One"}]}))
    pause = project.pause()
    project.add("api", builds=[write("api.txt", "BAD"), write("api.txt")])
    project.script("api-part1", builds=pause.script + write("part.txt"))
    run = project.start_run("api")
    pause.reached()

    project.ok("edit", "api", "--pause")
    pause.release()

    assert run.finish().code == 0 and project.states() == {"api": "waiting", "api-part1": "waiting"}
    project.ok("run", "api")
    assert set(project.states().values()) == {"landed"}


def test_a_build_that_is_paused_finishes_and_is_not_built_again(project):
    pause = project.pause()
    project.add("api", builds=pause.script + write("api.txt"))
    run = project.start_run()
    pause.reached()

    project.ok("edit", "api", "--pause")
    pause.release()

    assert run.finish().code == 0
    assert project.task("api")["candidate"] and project.state("api") == "waiting" and not project.calls("api", "review")
    project.ok("edit", "api", "--unpause")
    project.run()
    assert project.state("api") == "landed" and len(project.calls("api")) == 1


def test_an_approved_task_that_is_paused_does_not_land_and_keeps_its_review(project):
    project.queue(api={"api.txt": "x"})

    project.ok("edit", "api", "--pause")
    project.run()

    assert not project.on_target("api.txt")
    project.ok("edit", "api", "--unpause")
    project.run()
    assert project.on_target("api.txt") and len(project.calls("api", "review")) == 1


@pytest.mark.parametrize("agreed", [True, False])
def test_nothing_is_spent_on_the_other_side_of_a_paused_tasks_contract(pair, agreed):
    pair.tasks["api"]["paused"], pair.contracts["orders"]["agreed"] = True, agreed

    pair.run()

    assert pair.task("ui")["reason"] == "lands as one with api, which is paused"
    assert pair.events("operation.started") == []


def test_work_that_is_stacked_on_a_paused_task_lands_without_it(board):
    run, review = stack_b_on_a(board)

    board.ok("edit", "a", "--pause")

    assert run.finish().code == 0 and lines(board) == "b"
    review.release()
    board.ok("edit", "a", "--unpause")
    board.run()
    assert lines(board) == "bA"


def test_a_paused_task_lets_go_of_its_exclusive_resource(board):
    review = board.pause()
    board.add("first", exclusive=["db"], priority=1)
    board.script("first", reviews=review.script)
    add(board, "second", exclusive=["db"])
    run = board.start_run()
    review.reached()

    board.ok("edit", "first", "--pause")

    eventually(lambda: board.state("second") == "landed")
    assert run.finish().code == 0 and count_runs(board) == {"first": 1, "second": 1}
