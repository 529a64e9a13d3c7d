"""Tasks that overlap or follow one another are built on one another, and land with no agent run wasted."""

import signal
from functools import partial

import pytest

from tests.support.faults import die_after
from tests.support.overlap import LIST, add, appends, count_runs, lines, stack_b_on_a, wait_for_all
from tests.support.project import approves, eventually, reports, write

BUILT = {"after": "built"}


@pytest.mark.both_databases
def test_tasks_that_name_one_file_are_built_on_one_another_as_deep_as_the_policy_allows(board):
    reviews = board.pause()
    for id in "abcde":
        add(board, id, reviews=f"until test -e {board.root}/go; do sleep 0.05; done\n{approves()}")
    board.script("a", reviews=reviews.script + approves())
    run = board.start_run("--workers", 6)

    eventually(lambda: board.calls("d", "review"))
    assert board.task("d")["reason"].endswith("stacked on a, b, c")
    assert not board.calls("e")
    (board.root / "go").touch()
    eventually(lambda: board.state("e") == "queued")
    assert lines(board) == ""
    reviews.release()

    assert run.finish().code == 0
    assert lines(board) == "abcde"
    assert count_runs(board) == count_runs(board, "review") == dict.fromkeys("abcde", 1)
    assert "the work of `a`, `b`, `c`, which has not landed" in board.prompts("d")[0]
    assert board.briefs("d", "review")[0]["change"]["diff"].endswith(" c\n+d\n")
    own = [task for each in board.receipt("d")["changesets"] for task in each["tasks"] if task["id"] == "d"]
    assert own[0]["stacked_on"] == [*"abc"]


def test_a_lost_race_takes_one_repair_before_any_check_or_review_and_counts_against_no_limit(board):
    board.configure(schedule={"overlap": "ignore"}, limits={"conflict_repairs": 0, "repairs": 0, "retests": 0})
    for id in "abcd":
        add(board, id, wait_for_all(board, 4))

    board.run()

    assert sorted(lines(board)) == [*"abcd"]
    assert sorted(count_runs(board).values()) == [1, 2, 2, 2]
    assert count_runs(board, "review") == dict.fromkeys("abcd", 1)
    assert len(board.events("changeset.checked")) == 4


def test_tasks_with_no_prediction_get_fewer_workers_the_more_they_conflict(board):
    for id in "abcd":
        add(board, id, wait_for_all(board, 4), brief="Add a line.")
    board.run()
    for id in "efg":
        add(board, id, brief="Add a line.")
    board.plan()

    starting = [len(board.ok("run", "--dry-run", "--workers", n, "--json").json["start"]) for n in "246"]
    board.run("--workers", "2")

    assert starting == [1, 2, 3]  # Three conflicts make the rate 62%.
    assert sorted(count_runs(board).values()) == [1, 1, 1, 1, 2, 2, 2]


def test_tasks_that_only_mention_a_file_run_side_by_side_once_a_few_have_shown_it(board):
    for id in "abc":
        add(board, id, builds=write(f"{id}.txt"))
    assert [each["task"] for each in board.ok("run", board.plan_file, "--dry-run", "--json").json["start"]] == ["a"]
    board.run()
    for id in "def":
        add(board, id, builds=wait_for_all(board, 3) + write(f"{id}.txt"))

    board.run()


@pytest.mark.parametrize(
    ("one", "other", "is_ordered"),
    [
        ({"touches": ["src/"]}, {"title": "Tidy app.py."}, True),
        ({"paths": ["src/*.py"]}, {"criteria": ["`./src/app.py` has no print"]}, True),
        ({"deliverables": ["docs/new.md"]}, {"touches": ["docs/new.md"]}, True),
        ({"brief": "Add db/migrations/2.sql"}, {"touches": ["db/migrations/3.sql"]}, True),
        ({"brief": "See src/app.py"}, {"brief": "See list.txt"}, False),
        ({"brief": "Follow GUIDE.md"}, {"brief": "Follow GUIDE.md"}, False),
        ({"brief": "Note it in NEWS.md"}, {"brief": "Note it in NEWS.md"}, False),
        ({"touches": ["deps.lock"]}, {"touches": ["deps.lock"]}, False),
        ({"touches": [LIST], "seal": "s"}, {"touches": [LIST], "seal": "s"}, False),
    ],
)
def test_what_predicts_an_overlap(board, one, other, is_ordered):
    files = dict.fromkeys(["src/app.py", "db/migrations/1.sql", "GUIDE.md", "NEWS.md", "deps.lock"], "x\n")
    board.commit(files | {".gitattributes": "NEWS.md merge=union\n"})
    generated = [{"paths": ["deps.lock"], "run": "true"}]
    board.configure(context=["GUIDE.md"], generated=generated, schedule={"ordered": ["**/migrations/"]})
    board.add("one", **one)
    board.add("other", **other)

    planned = board.ok("run", board.plan_file, "--dry-run", "--json").json

    assert len(planned["start"]) == 2 - is_ordered
    assert all(each["reason"].endswith(", behind one") for each in planned["wait"])


def test_a_large_board_that_waits_for_one_file_leaves_no_worker_idle(board):
    first = board.pause()
    add(board, "first", first.script)
    for number in range(120):
        add(board, f"t{number}", "exit 1\n")
    for id in ("x", "y", "z", "w"):
        board.add(id, priority=-1)
    run = board.start_run()

    first.reached()
    eventually(lambda: all(board.on_target(f"{id}.txt") for id in "xyzw"))

    assert not any(board.calls(f"t{number}") for number in range(120))
    run.signal(signal.SIGINT)
    run.finish()


def test_a_review_stands_when_the_task_beneath_is_repaired(board):
    board.commit({LIST: "start\n" + "-\n" * 9})
    run, review = stack_b_on_a(board, is_rejected=True, builds=f"sed -i '1a b' {LIST}")
    review.release()

    assert run.finish().code == 0
    assert lines(board).replace("-", "") == "bA"
    assert (count_runs(board), count_runs(board, "review")) == ({"a": 2, "b": 1}, {"a": 2, "b": 1})


def test_a_task_that_conflicts_with_a_repair_beneath_it_is_reviewed_whole_within_its_limit(board):
    run, review = stack_b_on_a(board, is_rejected=True)
    review.release()

    assert run.finish().code == 0
    assert lines(board) == "Ab"
    assert [event["charge"] for event in board.events("findings.raised")] == ["repairs", "conflict_repairs"]
    assert board.briefs("b", "review")[1]["last_verdict"] is None


def test_a_task_moves_off_one_that_is_cancelled_and_is_told_which_lines_were_not_its_own(board):
    run, _ = stack_b_on_a(board)

    board.ok("cancel", "a")

    assert run.finish().code == 0
    assert lines(board) == "b"
    assert "it was built on a, which has changed or left" in board.prompts("b")[1]
    assert "These lines were never yours" in board.prompts("b")[1]
    assert [side["change"]["diff"][-3:] for side in board.briefs("b")[1]["sides"] if side["is_gone"]] == ["+a\n"]


def test_a_task_that_merges_without_a_cancelled_one_is_reviewed_again_and_carries_none_of_its_lines(board):
    board.commit({".gitattributes": "news.txt merge=union\n", "news.txt": "news\n", LIST: "start\n" + "-\n" * 9})
    review = board.pause()
    add(board, "a", builds=appends("a") + "echo a >> news.txt", reviews=review.script)
    add(board, "b", builds=f"sed -i '1a b' {LIST}; echo b >> news.txt")
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "queued")

    board.ok("cancel", "a")

    assert run.finish().code == 0
    assert (lines(board).replace("-", ""), board.on_target("news.txt")) == ("b", "news\nb")
    assert (len(board.calls("b")), len(board.calls("b", "review"))) == (1, 2)


def test_a_task_that_fails_without_the_one_that_left_is_told_so(board):
    board.checks("! test -e b.txt || test -e helper.txt")
    review = board.pause()
    add(board, "a", builds=write("helper.txt"), reviews=review.script, touches=["helper.txt"])
    add(board, "b", builds=[write("b.txt"), write("helper.txt", "own")], touches=["helper.txt"])
    run = board.start_run()
    review.reached()
    eventually(lambda: board.state("b") == "queued")

    board.ok("cancel", "a")

    assert run.finish().code == 0
    [raised] = board.events("findings.raised")
    assert raised["findings"][0]["text"].startswith("it passes where it was built, but not without a as it was")
    assert raised["charge"] == "conflict_repairs"


def test_a_task_waits_with_its_work_for_one_that_it_comes_after(board):
    board.configure(schedule=BUILT)
    run, review = stack_b_on_a(board, after=["a"], brief="")
    board.ok("cancel", "a")
    run.finish()
    assert board.state("b") == "parked" and lines(board) == ""

    review.release()
    board.ok("retry", "a")
    board.run()

    assert lines(board) == "ab" and count_runs(board) == {"a": 1, "b": 1}


def test_after_means_landed_unless_the_policy_says_built(board):
    review = board.pause()
    board.add("a", reviews=review.script + approves())
    board.add("b", after=["a"])
    run = board.start_run()
    review.reached()

    assert (board.state("b"), board.task("b")["reason"]) == ("waiting", "comes after a")
    review.release()
    assert run.finish().code == 0
    assert board.briefs("b")[0]["base"] == board.task("a")["landed"]


def test_a_failure_that_the_stack_has_too_is_charged_to_the_task_beneath(board):
    """The check is about b's file alone, so a passes its own gate."""
    board.checks("! grep -q BAD a.txt", paths=["b.txt"])
    board.configure(schedule=BUILT)
    review = board.pause()
    board.add("a", builds=[write("a.txt", "BAD"), write("a.txt", "mended")], reviews=review.script + approves())
    board.add("b", after=["a"])

    board.run()

    assert [(event["tasks"], event["charge"]) for event in board.events("findings.raised")] == [(["a"], "repairs")]
    assert count_runs(board) == {"a": 2, "b": 1} and board.on_target("a.txt") == "mended"


def test_no_builder_is_started_on_a_stack_that_cannot_be_set_up(board):
    """With no check to run, a's own set-up comes only with its review, and there is none."""
    board.configure(schedule=BUILT, check=[], workspace={"setup": "! grep -qs BAD a.txt"}, review={"approvals": 0})
    board.add("a", builds=[write("a.txt", "BAD"), write("a.txt", "mended")])
    board.add("b", after=["a"])

    with board.blocked_lane():
        board.run(code=1)

    assert count_runs(board) == {"a": 2, "b": 1}
    assert "with this work, set-up" in board.prompts("a")[1]


def test_a_train_that_fails_only_with_a_later_landing_names_it_for_a_stacked_task(board):
    board.checks("! (test -e b.txt && test -e owner.txt)", when="lane")
    run, review = stack_b_on_a(board, builds=[appends("b") + write("b.txt"), appends("b") + "rm b.txt"])
    board.commit({"owner.txt": "x"}, "Add a file")
    review.release()

    assert run.finish().code == 0
    [raised] = board.events("findings.raised")
    assert (raised["tasks"], raised["charge"]) == (["b"], "conflict_repairs")
    assert "it passes alone, but not with commit" in raised["findings"][0]["text"]


@pytest.mark.parametrize("why", ["a hand claim", "an approval", "a question", "a lower priority"])
def test_overlap_makes_no_task_wait_for(board, why):
    building = board.pause()
    protected = {"an approval": write("AGENTS.md", "Obey a") + appends("a")}
    scripts = protected | {
        "a question": reports({"question": "Which?"}),
        "a lower priority": building.script + write("a.txt"),
    }
    add(board, "a", builds=scripts.get(why))
    board.plan()
    if why == "a hand claim":
        board.ok("claim", "a", "--as", "someone")
    add(board, "b", "! test -e AGENTS.md || exit 1\n", priority=int(why == "a lower priority"))
    if why == "a lower priority":
        later = board.tasks.pop("b")
        run = board.start_run()
        building.reached()
        board.tasks["b"] = later
        board.plan()
    else:
        run = board.start_run()

    eventually(lambda: lines(board) == "b")

    assert len(board.calls("b")) == 1
    building.release()
    run.finish()


def test_a_hand_claim_starts_on_what_it_comes_after_and_its_commit_offers_only_its_own_change(board):
    board.configure(schedule=BUILT)
    board.queue(a={"a.txt": "a"})
    board.add("b", after=["a"])
    board.plan()

    claimed = board.ok("claim", "b", "--as", "someone", "--json").json
    board.edit({"b.txt": board.git("show", "HEAD:a.txt", cwd=claimed["worktree"])}, claimed["worktree"])
    board.git("add", "b.txt", cwd=claimed["worktree"])
    board.git("commit", "-m", "b", cwd=claimed["worktree"])
    board.ok("submit", "b", "--claim", claimed["claim"], "--ref", "HEAD", cwd=claimed["worktree"])

    assert board.events("candidate.submitted")[-1]["candidate"]["paths"] == ["b.txt"]
    board.run()
    assert board.on_target("b.txt") == "a"


def test_two_tasks_that_write_in_an_ordered_folder_are_checked_together_though_nothing_predicted_it(board):
    board.configure(schedule={"ordered": ["**/migrations/"]})
    board.checks('test -z "$(ls app/migrations 2>/dev/null | cut -c1 | uniq -d)"')
    numbered = "rm -f app/migrations/*-$HARNESS_TASK; mkdir -p app/migrations\n"
    numbered += "touch app/migrations/$(ls app/migrations | wc -l)-$HARNESS_TASK"
    for id in "ab":
        board.add(id, builds=wait_for_all(board, 2) + numbered)

    board.run()

    assert [name[0] for name in board.git("ls-tree", "--name-only", "main:app/migrations").split()] == ["0", "1"]
    assert count_runs(board, "review") == {"a": 1, "b": 1}


def test_a_running_builder_is_told_once_when_another_task_changes_its_files(board):
    building, other = board.pause(), board.pause()
    add(board, "a", other.script, brief="")
    add(board, "b", builds=appends("b") + building.script, brief="")
    run = board.start_run()
    building.reached()
    eventually(lambda: [event["paths"] for event in board.events("footprint.seen")] == [[LIST]])

    other.release()

    [message] = eventually(lambda: board.events("message.recorded"))
    assert (
        message["message"]["to"] == "b" and f"a change to {LIST}, which you have changed" in message["message"]["text"]
    )
    building.release()
    assert run.finish().code == 0 and not board.status()["inbox"]
    assert len({event["message"]["id"] for event in board.events("message.recorded")}) == 1


def test_a_pair_is_built_on_what_it_comes_after_and_built_on_as_one(pair):
    pair.configure(schedule=BUILT)
    review = pair.pause()
    pair.add("base", reviews=review.script + approves())
    pair.tasks["api"]["after"] = ["base"]
    pair.add("top", builds="cat base.txt api.sh ui.sh > top.txt", after=["ui"])
    run = pair.start_run()
    review.reached()
    eventually(lambda: pair.state("top") == "queued")
    review.release()

    assert run.finish().code == 0
    assert count_runs(pair) == dict.fromkeys(pair.tasks, 1)
    assert pair.briefs("top")[0]["stacked_on"] == ["base", "api", "ui"]
    pair.ok("verify")


def test_a_stack_stands_on_the_preview_and_joins_it(board):
    board.configure(land="branch")
    for id in "abc":
        add(board, id)

    board.start_run().finish()
    assert (lines(board), lines(board, "harness/next")) == ("", "abc")
    board.ok("promote")

    assert lines(board) == "abc" and count_runs(board) == count_runs(board, "review") == dict.fromkeys("abc", 1)


@pytest.mark.parametrize("gap", ["build.stacked", "changeset.placed", "overlaps.noted"])
def test_a_controller_that_is_killed_while_it_stacks_wastes_no_run(board, gap):
    review = board.pause()
    add(board, "a", reviews=review.script + approves())
    add(board, "b")
    assert board.start_run(first=partial(die_after, gap)).finish().code == -signal.SIGKILL
    review.release()

    board.run()

    assert lines(board) == "ab" and count_runs(board) == {"a": 1, "b": 1}
    board.ok("ledger", "check")
