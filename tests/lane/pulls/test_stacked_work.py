"""A pull request holds one changeset, on the target, whatever that was built on."""

from tests.support.overlap import LIST, add, appends, count_runs
from tests.support.project import approves, eventually


def merge(team, task, number):
    eventually(lambda: team.site.head(number) == team.head(task))
    team.site.review(number, "writer", "approve")
    team.site.merge(number, "squash")


def test_a_task_that_needs_the_one_beneath_gets_its_pull_request_when_that_is_merged(board, on_github):
    _, site = on_github.start(policy={"limits": {"retests": 0, "conflict_repairs": 0}})
    review = board.pause()
    add(board, "a", reviews=review.script + approves())
    add(board, "b")
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "queued")
    review.release()
    run.finish()
    assert [pull["title"] for pull in site.pulls()] == ["Do a"]

    merge(on_github, "a", 1)
    board.run(code=1)

    head = on_github.head("b")
    assert board.git("rev-parse", f"{head}^") == board.task("a")["landed"]
    assert board.git("diff", f"{head}^", head).endswith(" a\n+b")
    assert count_runs(board) == count_runs(board, "review") == {"a": 1, "b": 1}


def test_a_task_that_merges_alone_does_not_wait_for_the_pull_request_beneath(board, on_github):
    board.commit({LIST: "start\n" + "-\n" * 9})
    _, site = on_github.start()
    add(board, "a")
    add(board, "b", builds=f"sed -i '1a b' {LIST}")

    board.run(code=1)

    assert sorted(pull["title"] for pull in site.pulls()) == ["Do a", "Do b"]
    assert "a" not in board.on_target(LIST, on_github.head("b")).split()
    assert count_runs(board) == count_runs(board, "review") == {"a": 1, "b": 1}


def test_a_pull_request_that_loses_to_another_is_repaired_against_no_limit(board, on_github):
    on_github.start(policy={"limits": {"retests": 0, "conflict_repairs": 0}})
    add(board, "a")
    board.run(code=1)
    add(board, "b", builds=appends("b"))
    board.run(code=1)

    merge(on_github, "a", 1)
    board.run(code=1)

    assert board.on_target(LIST, on_github.head("b")).split() == ["start", "a", "b"]
    assert board.state("b") == "queued"
