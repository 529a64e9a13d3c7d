"""An instruction reaches a builder and the reviewer, whenever it is given."""

import signal
from pathlib import Path

import pytest

from tests.support.project import eventually, write

WORDS = "-use the `existing` parser; $(touch pwned)"


def test_a_running_command_agent_starts_again_from_its_files_and_spends_no_repair(project):
    pause = project.pause()
    project.configure(limits={"repairs": 0, "retries": 0})
    project.add("api", builds="echo once >> api.txt\n" + pause.script, paths=["api.txt"])
    run = project.start_run()
    pause.reached()

    assert "may still change only api.txt" in project.ok("steer", "api", WORDS).err

    assert run.finish().code == 0
    assert project.on_target("api.txt") == "once\nonce"
    assert [WORDS in prompt for prompt in project.prompts("api")] == [False, True]
    assert WORDS in project.prompts("api", "review")[0] and WORDS in project.ok("show", "api").out
    project.ok("ledger", "check")


def test_a_steer_is_not_lost_to_a_crash_or_to_a_builder_that_has_just_finished(project):
    pause = project.pause()
    project.add("api", builds="test -e api.txt || echo first > api.txt\n" + pause.script)
    run = project.start_run()
    pause.reached()
    run.signal(signal.SIGKILL)
    run.finish()
    pause.release()
    eventually(
        lambda: list(project.home.glob("**/build-*/agent/exit.json")) or list(project.path.glob(".git/**/exit.json"))
    )

    project.ok("steer", "api", "One")
    project.ok("steer", "api", "Two")
    project.run()

    assert [brief["tasks"][0]["owner_notes"] for brief in project.briefs("api")] == [[], ["One", "Two"]]
    assert project.briefs("api")[1]["earlier_work"] and project.on_target("api.txt") == "first"


def test_earlier_reviews_are_void_even_if_the_builder_changes_nothing(project):
    project.queue(api={"api.txt": "x"})
    before = project.task("api")["candidate"]

    assert "steered by the owner" in project.ok("steer", "api", "Look again").out
    project.run()

    first, second = project.show("api")["reviews"]
    assert first["subject"] != second["subject"] and project.task("api")["candidate"] == before
    assert ["Look again" in prompt for prompt in project.prompts("api", "review")] == [False, True]
    project.ok("verify")
    refusal = project.refused("task.cannot-steer", "steer", "api", "More").err
    assert "harness followup api" in refusal and "harness undo api" in refusal


def test_a_steer_while_the_lane_signs_keeps_the_old_candidate_from_landing(project):
    project.add("api", builds='grep -q Shorter "$HARNESS_BRIEF" && echo new > api.txt || ' + "echo old > api.txt")
    pause = project.pause_signing()
    run = project.start_run()
    pause.reached()

    project.ok("steer", "api", "Shorter")
    pause.release()

    assert run.finish().code == 0 and project.on_target("api.txt") == "new"


def test_a_steer_cannot_widen_paths(project):
    project.configure(limits={"repairs": 0})
    project.add("api", builds=write("other.txt"), paths=["api.txt"])
    project.plan()

    project.ok("steer", "api", "You may change other.txt")
    project.run(code=1)

    assert [finding["source"] for finding in project.show("api")["findings"]] == ["scope"]


@pytest.mark.parametrize("words", [("steer", "api", "Stop"), ("take", "api"), ("try", "api")])
def test_an_attempt_may_not_use_the_owners_commands(project, words):
    project.refused("attempt.not-owner", *words, env={"HARNESS_ATTEMPT": "build-1"})


def test_a_refused_steer_records_nothing(project):
    project.ok("add", "API")
    project.refused("steer.empty", "steer", "api", " ", code=2)
    project.refused("steer.too-long", "steer", "api", "x" * 8001, code=2)
    project.ok("claim", "api", "--as", "me")
    project.refused("task.cannot-steer", "steer", "api", "Stop")
    project.ok("cancel", "api")
    project.refused("task.cannot-steer", "steer", "api", "Stop")

    assert project.events("task.steered") == []


def test_an_edit_does_not_leave_behind_the_files_of_a_task_that_was_taken(project):
    project.add("api")
    project.plan()
    project.edit({"mine.txt": "x"}, Path(project.ok("take", "api", "--json").json["worktree"]))

    project.refused("task.claimed", "edit", "api", "--brief", "More")
    project.refused("task.claimed", "add", "Do more", "--id", "api")
    project.add("api", brief="More")
    project.refused("task.claimed", "plan", project.plan_file)

    project.ok("release", "api")
    project.ok("edit", "api", "--brief", "More")
    project.ok("run")
    assert project.on_target("mine.txt") == "x"


def test_a_plan_cannot_end_a_claim_by_changing_its_contract_but_a_fresh_start_can(project):
    project.add("api")
    project.add("web")
    project.contracts["c"] = {"id": "c", "producer": "api", "consumers": ["web"], "check": "true"}
    project.contracts["c"] |= {"meaning": "One", "agreed": True}
    project.plan()
    project.ok("claim", "api", "--as", "me")
    project.contracts["c"]["meaning"] = "Two"

    project.refused("task.claimed", "plan", project.plan_file)

    project.ok("edit", "api", "--fresh", "--brief", "More")
    assert project.state("api") == "ready"


def test_the_files_of_a_claim_that_was_pruned_reach_the_next_builder(project):
    project.add("api")
    project.plan()
    project.edit({"mine.txt": "x"}, project.ok("claim", "api", "--as", "me", "--json").json["worktree"])
    project.tasks.clear()
    project.add("other")
    project.plan("--prune")

    project.ok("retry", "api")
    project.ok("run", "api")

    assert project.on_target("mine.txt") == "x"
