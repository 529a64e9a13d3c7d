"""The owner takes a task over, with all of its builder's files, and hands it back."""

import signal
from pathlib import Path

from tests.cli.test_conventions import conforms
from tests.support.project import write


def builders(project):
    return project.git("log", "-1", "--format=%(trailers:key=Built-by,valueonly)", "main").splitlines()


def test_a_builder_that_outlived_its_run_is_stopped_and_a_release_hands_the_owners_edits_on(project):
    pause = project.pause()
    project.add("api", builds=write("api.txt", "agent") + pause.script)
    run = project.start_run()
    pause.reached()
    run.signal(signal.SIGKILL)
    run.finish()

    taken = project.ok("take", "api", "--json").json

    conforms(taken, "take-output")
    assert Path(taken["worktree"], "api.txt").read_text() == "agent\n" and taken["session_command"] is None
    project.refused("task.cannot-take", "take", "api")
    project.edit({"mine.txt": "owner"}, taken["worktree"])
    project.ok("release", "api", cwd=taken["worktree"])
    project.run()
    assert project.on_target("mine.txt") == "owner" and builders(project) == ["builder", "Owner"]


def test_an_owner_who_only_looks_is_not_credited_and_their_old_worktree_cannot_submit(project):
    project.queue(api={"api.txt": "agent"})
    worktree = project.ok("take", "api", "--json").json["worktree"]
    project.refused("submit.nothing", "submit", "api", code=2)
    project.ok("release", "api", cwd=worktree)
    project.edit({"late.txt": "late"}, worktree)
    project.ok("take", "api")

    project.refused("claim.stale", "submit", "api", cwd=worktree)

    project.ok("release", "api")
    project.run()
    assert builders(project) == ["builder"] and "late" in project.kept("api", "late.txt")


def test_a_task_that_must_wait_is_not_taken(project):
    project.add("db")
    project.add("api", after=["db"])
    project.plan()

    assert "comes after db" in project.refused("task.cannot-take", "take", "api").err

    assert project.events("task.taken") == []
