"""Tasks that overlap are built on one another, and land with no agent run wasted."""

import pytest

from tests.support.project import approves, eventually

LIST = "list.txt"


def appends(line, path=LIST):
    """A builder that never errs: it adds its line at the end, and settles a conflict by taking the base's side."""
    base = """$(python3 -c 'import json, os; print(json.load(open(os.environ["HARNESS_BRIEF"]))["base"])')"""
    return f"git show {base}:{path} > {path}; echo {line} >> {path}\n"


@pytest.fixture
def board(project):
    project.commit({LIST: "start\n"})
    project.configure(workers=4)
    return project


def add(project, id, before="", named=True, **fields):
    brief = f"Add a line to {LIST}." if named else "Add a line."
    project.add(id, **{"builds": before + appends(id), "brief": brief} | fields)


def lines(project):
    return project.on_target(LIST).split()[1:]


def count_runs(project, role="build"):
    return {id: len(project.calls(id, role)) for id in project.tasks}


def test_tasks_that_name_one_file_are_built_on_one_another_with_no_run_wasted(board):
    review = board.pause()
    for id in "abcd":
        add(board, id, reviews=(review.script if id == "a" else "") + approves())
    run = board.start_run()

    review.reached()
    eventually(lambda: board.state("d") == "queued")
    assert board.task("d")["reason"].endswith("stacked on a, b, c")
    assert board.on_target(LIST) == "start"
    review.release()

    assert run.finish().code == 0
    assert lines(board) == [*"abcd"]
    assert count_runs(board) == count_runs(board, "review") == dict.fromkeys("abcd", 1)
    assert board.briefs("d")[0]["stacked_on"] == [*"abc"]
    assert board.briefs("d", "review")[0]["change"]["diff"].endswith(" c\n+d\n")


def test_a_lost_race_takes_one_repair_and_counts_against_no_limit(board):
    board.configure(schedule={"overlap": "ignore"}, limits={"conflict_repairs": 0, "repairs": 0, "retests": 0})
    all_started = (
        f"touch {board.root}/up-$HARNESS_TASK; until [ $(ls {board.root}/up-* | wc -l) = 4 ]; do sleep .02; done\n"
    )
    for id in "abcd":
        add(board, id, all_started)

    board.run()

    assert sorted(lines(board)) == [*"abcd"]
    assert sorted(count_runs(board).values()) == [1, 2, 2, 2]
    assert count_runs(board, "review") == dict.fromkeys("abcd", 1)
