"""`harness run TASK...` works on those tasks and what they need, and on nothing else."""

import signal

from tests.support.overlap import add, count_runs, lines, stack_b_on_a
from tests.support.project import approves, write


def test_a_named_task_runs_with_its_prerequisites_and_contract_partners_alone(pair):
    pair.add("db")
    pair.add("other")
    pair.add("docs", after=["ui"])
    pair.add("later", after=["docs"])
    pair.tasks["api"]["after"] = ["db"]

    rehearsed = pair.run("docs", "--dry-run", "--json").json
    summary = pair.run("docs")

    assert [each["task"] for each in rehearsed["start"]] == ["db"]
    assert {id for id, state in pair.states().items() if state == "landed"} == {"db", "api", "ui", "docs"}
    assert pair.calls("other") == pair.calls("later") == [] and "Also on the board: other, later" in summary.out


def test_a_run_fails_if_a_named_task_does_not_land(project):
    project.add("bad", builds=write("bad.txt", "BAD"))
    project.add("docs", after=["bad"])
    project.plan()

    assert project.harness("run", "docs").code == 1


def test_naming_a_paused_task_starts_it_but_no_other_paused_task(project):
    project.add("db", paused=True)
    project.add("api", paused=True, after=["db"])
    project.plan()

    assert "hint: harness run api db" in project.refused("task.cannot-run", "run", "api").err
    assert project.ok("run", "db", "--dry-run", "--json").json["start"][0]["task"] == "db"
    assert [task["paused"] for task in project.status()["tasks"]] == [True, True]

    assert "Unpaused: api, db" in project.ok("run", "api", "db").err
    assert set(project.states().values()) == {"landed"}


def test_a_name_that_cannot_be_run_is_refused_before_anything_starts(project):
    project.ok("add", "API")
    project.ok("add", "Old")
    project.ok("cancel", "old")

    assert 'did you mean "api"' in project.refused("task.unknown", "run", "apii", code=2).err
    project.refused("task.cannot-run", "run", "api", "old")
    project.refused("plan.unreadable", "run", "absent.toml", code=2)
    project.refused("usage", "run", "api", project.plan_file, code=2)

    assert project.events("operation.started") == []


def test_a_task_may_have_a_dot_in_its_id_or_the_name_of_a_folder(project):
    project.commit({"docs/index.md": ""})
    project.add("v1.2")
    project.add("docs")
    project.plan()

    project.ok("run", "v1.2")
    assert project.states() == {"v1.2": "landed", "docs": "ready"}
    project.ok("run", "docs")


def test_a_named_task_does_not_wait_for_the_file_of_one_that_is_left_out(board):
    review = board.pause()
    add(board, "a", reviews=review.script + approves())
    run = board.start_run()
    review.reached()
    board.ok("stop")
    run.finish()
    add(board, "b")

    board.run("b")

    assert lines(board) == "b" and count_runs(board) == count_runs(board, "review") == {"a": 1, "b": 1}
    board.run()
    assert lines(board) == "ba"


def test_a_named_task_moves_off_one_that_is_left_out(board):
    run, _ = stack_b_on_a(board)
    board.ok("stop")
    run.finish()

    board.ok("run", "b")

    assert lines(board) == "b" and len(board.calls("a")) == len(board.calls("a", "review")) == 1
    board.ok("run")
    assert lines(board) == "bA"


def test_an_agent_that_a_killed_run_left_on_another_task_is_stopped_with_its_work_kept(board):
    pause = board.pause()
    add(board, "a", builds=write("a.txt") + pause.script)
    run = board.start_run()
    pause.reached()
    run.signal(signal.SIGKILL)
    run.finish()
    add(board, "b")

    board.run("b", "--workers", "1")

    assert board.states() == {"a": "ready", "b": "landed"} and board.kept("a", "a.txt") == ["x"]


def test_the_holder_of_an_exclusive_resource_is_needed_by_a_task_that_wants_it(project):
    project.add("holder", exclusive=["db"])
    with project.blocked_lane():
        project.run(code=1)
    project.add("api", exclusive=["db"])
    project.add("other", exclusive=["db"], priority=5)

    project.run("api")

    assert project.states() == {"holder": "landed", "api": "landed", "other": "ready"}


def test_a_named_task_joins_the_preview_without_pushing_others_out(project):
    project.configure(land="branch")
    project.add("first")
    project.run(code=1)
    project.add("api")
    project.add("other")

    project.run("api", code=1)

    assert {task["id"] for task in project.status()["tasks"] if task["next"] == "harness promote"} == {"first", "api"}
    assert project.calls("other") == []
