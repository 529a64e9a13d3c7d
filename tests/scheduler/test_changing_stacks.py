"""What the owner does in the middle of a stack wastes no agent run, and carries no line of work that has gone."""

import signal

import pytest

from tests.support.overlap import LIST, add, appends, count_runs, lines, stack_b_on_a
from tests.support.pair import CONSUMER, PRODUCER
from tests.support.project import approves, eventually, rejects, reports, write

APART = f"sed -i '1a b' {LIST}\n"
KEEPS_BOTH = f"""if grep -q "never yours" "$call.prompt"; then {appends("b")} else sed -i '/^[<=>]/d' {LIST}; fi"""


@pytest.fixture
def long(board):
    """The list is long enough for a line at its top to merge with one at its end."""
    board.commit({LIST: "start\n" + "-\n" * 9})
    return board


def stop(run, review):
    run.signal(signal.SIGINT)
    run.finish()
    review.release()


def test_a_task_that_is_cancelled_and_retried_between_runs_keeps_its_place(board):
    stop(*stack_b_on_a(board))
    board.ok("cancel", "a")
    board.ok("retry", "a")

    board.run()

    assert count_runs(board) == {"a": 1, "b": 1} and len(board.calls("b", "review")) == 1


def test_a_task_that_cannot_merge_alone_waits_for_a_hand_claim_beneath_and_says_so(board):
    stop(*stack_b_on_a(board))
    board.ok("reject", "a", "--why", "A typo")
    board.ok("claim", "a", "--as", "someone")

    board.run(code=1)

    assert len(board.calls("b")) == 1
    assert board.task("b")["reason"].endswith("stacked on a, and waits for a to be built again")


def test_a_task_whose_priority_is_raised_goes_on_alone(long):
    run, review = stack_b_on_a(long, builds=APART)
    long.tasks["b"]["priority"] = 9
    long.plan()

    eventually(lambda: long.state("b") == "landed")

    review.release()
    assert run.finish().code == 0


def test_a_task_is_not_stacked_on_one_that_waits_for_its_resource(board):
    review, building = board.pause(), board.pause()
    add(board, "a", exclusive=["db"], reviews=review.script + approves())
    add(board, "b", building.script, exclusive=["db"])
    run = board.start_run()
    review.reached()
    board.ok("cancel", "a")
    building.reached()
    board.ok("retry", "a")
    eventually(lambda: board.state("a") == "queued")
    building.release()

    assert run.finish().code == 0 and lines(board) == "ba"


def test_a_builder_that_goes_on_from_work_on_a_cancelled_task_is_told_which_lines_are_not_its_own(board):
    review = board.pause()
    add(board, "a", reviews=review.script)
    add(board, "b", builds=appends("b") + reports({"question": "Which?"}))
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "parked")
    board.ok("cancel", "a")
    run.finish()
    board.script("b", builds=KEEPS_BOTH)
    board.ok("answer", "b", "That one")

    board.run()

    assert lines(board) == "b" and "stacked on" not in board.ok("receipt", "b").out


def test_a_builder_whose_repair_starts_on_a_repaired_task_is_told_so_too(board):
    first, second = board.pause(), board.pause()
    add(board, "a", builds=[appends("a"), appends("A")], reviews=[first.script + rejects(), approves()])
    add(board, "b", builds=[appends("b"), KEEPS_BOTH], reviews=[second.script + rejects(), approves()])
    run = board.start_run()
    first.reached()
    second.reached()
    first.release()
    eventually(lambda: len(board.calls("a")) == 2)
    second.release()

    assert run.finish().code == 0 and lines(board) == "Ab"


@pytest.mark.parametrize(("start", "name"), [("", "news.md"), ("old\n" * 20, "renamed.md")], ids=["empty", "renamed"])
def test_a_union_file_carries_no_line_of_a_cancelled_task(long, start, name):
    long.commit({".gitattributes": "*.md merge=union\n", "news.md": start})
    a, b = appends("a") + "echo a >> news.md", f"{APART} echo b >> news.md; test -e {name} || mv news.md {name}"
    run, _ = stack_b_on_a(long, a={"builds": a}, builds=b)

    long.ok("cancel", "a")

    assert run.finish().code == 0 and long.on_target(name) == f"{start}b"


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_commits_that_were_brought_up_to_date_by_hand_offer_only_their_own_change(board, how):
    board.configure(schedule={"after": "built"}, history="linear")
    board.queue(a={"a.txt": "a"})
    board.add("b", after=["a"])
    board.plan()
    claimed = board.ok("claim", "b", "--as", "someone", "--json").json
    board.edit({"b.txt": "b"}, worktree := claimed["worktree"])
    board.git("add", "b.txt", cwd=worktree)
    board.git("commit", "-m", "Add b", cwd=worktree)
    board.git(how, tip := board.commit({"owner.txt": "x"}), cwd=worktree)

    board.ok("submit", "b", "--claim", claimed["claim"], "--ref", "HEAD", cwd=worktree)

    assert board.events("candidate.submitted")[-1]["candidate"]["paths"] == ["b.txt"]
    board.run()
    assert board.git("log", "--format=%s", f"{tip}..").splitlines() == ["Add b", "Do a"]


def test_in_the_preview_a_task_is_not_promoted_without_the_one_beneath_and_is_reviewed_again_if_that_leaves(long):
    long.configure(land="branch")
    run, review = stack_b_on_a(long, builds=APART)
    review.release()
    run.finish()

    long.refused("promote.prerequisite", "promote", "b")
    long.ok("cancel", "a")
    long.start_run().finish()
    long.ok("promote")

    assert lines(long).replace("-", "") == "b" and len(long.calls("b", "review")) == 2


def test_promoting_other_work_costs_a_stacked_task_no_review(long):
    long.configure(land="branch")
    long.add("other")
    long.start_run().finish()
    stop(*stack_b_on_a(long, builds=APART))

    long.ok("promote")

    assert not long.events("changeset.moved")


def test_a_conflict_with_a_renamed_folder_that_is_found_from_above_takes_one_repair(board):
    board.commit({"old/1.txt": "one\n", "old/2.txt": "two\n"})
    board.configure(schedule={"after": "built"})
    review, renamed = board.pause(), board.pause()
    board.add("a", builds=[renamed.script + "mv old new", "echo three > new/3.txt"], reviews=review.script + approves())
    board.add("b", builds="echo 3 > old/3.txt", reviews=review.script + approves())
    board.add("c", after=["a", "b"])
    with board.blocked_lane():
        run = board.start_run()
        review.reached()
        renamed.release()
        eventually(lambda: board.calls("c"))
        review.release()
        run.finish()

    board.run()

    assert count_runs(board) == {"a": 2, "b": 1, "c": 1}
    assert not board.events("changeset.moved"), "nothing gains by passing a task that waits out a rebase"


def test_a_side_that_is_built_orders_others_while_its_partner_is_building(board, pair):
    building = pair.pause()
    pair.add("api", builds=appends("p") + PRODUCER, touches=[LIST])
    pair.add("ui", builds=building.script + CONSUMER, touches=["ui.sh"])
    add(pair, "c")
    run = pair.start_run()
    building.reached()
    eventually(lambda: pair.state("api") == "waiting" and pair.task("c")["reason"].endswith("behind ui"))
    building.release()

    assert run.finish().code == 0 and count_runs(pair) == {"api": 1, "ui": 1, "c": 1}


def test_what_comes_after_a_retried_task_goes_on_once_that_has_a_candidate(board):
    board.configure(schedule={"after": "built"}, limits={"repairs": 0})
    again = board.pause()
    run, review = stack_b_on_a(board, is_rejected=True, builds=write("b.txt"), after=["a"])
    review.release()
    run.finish()
    board.script("a", reviews=again.script + approves())
    board.ok("retry", "a")
    run = board.start_run()
    again.reached()

    eventually(lambda: board.state("b") == "queued")

    again.release()
    assert run.finish().code == 0


def test_a_pattern_that_cannot_be_compiled_is_refused(project):
    assert "is not a pattern" in project.refused("plan.invalid", "add", "a", "--touches", "[z-a]", code=2).err
