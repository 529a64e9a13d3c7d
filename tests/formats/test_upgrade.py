"""A repository that the last release left in the middle of its work is finished by this version."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from tests.support.binaries import need
from tests.support.project import NO_BAD_FILES, approves, eventually, reports, write

RELEASE = "370b9a5"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The source of the release, from this repository's history."""
    folder = tmp_path_factory.mktemp("release")
    source = subprocess.run(["git", "archive", RELEASE, "harness", "agents"], cwd=Path(__file__).parents[2], stdout=-1)
    need(source.returncode == 0, f"the commit {RELEASE}")
    subprocess.run(["tar", "x"], input=source.stdout, cwd=folder, check=True)
    return folder


def start_released(project, release, *arguments):
    code = f"import sys; sys.path.insert(0, {str(release)!r}); from harness.cli.main import main; main()"
    return project.start(first=partial(os.execv, sys.executable, [sys.executable, "-c", code, *map(str, arguments)]))


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_a_task_in_each_state_is_taken_up_and_finished(project, release, ending):
    def released(*arguments):
        return start_released(project, release, *arguments).finish()

    building, checking, reviewing = project.pause(), project.pause(), project.pause()
    project.checks(f"if test -e checking.txt; then {checking.script} fi; {NO_BAD_FILES}")
    project.configure(protected=["rejected.txt"])
    project.add("landed")
    project.add("parked", builds=f"grep -q Ochre $HARNESS_BRIEF && echo x > parked.txt || {reports({'question': '?'})}")
    project.add("rejected", builds=[write("rejected.txt"), "rm rejected.txt\n" + write("mended.txt")])
    released("run", project.plan_file)
    released("reject", "rejected", "--why", "Leave that file alone")
    released("add", "Cancelled")
    released("cancel", "cancelled")
    released("cancel", "rejected")
    project.edit({"queued.txt": "The owner's, and in the way"})
    project.add("queued", priority=4)
    project.add("checking", priority=3)
    project.add("reviewing", priority=2, reviews=reviewing.script + approves())
    project.add("building", priority=1, builds=write("building.txt") + building.script)
    project.add("waiting", after=["building"])
    run = start_released(project, release, "run", project.plan_file, "--workers", 2)
    for pause in (building, checking, reviewing):
        pause.reached()
    released("add", "Ready")
    wanted = {id: id for id in (*project.tasks, "cancelled", "ready")} | {"rejected": "cancelled"}
    eventually(lambda: {task["id"]: task["state"] for task in released("status", "--json").json["tasks"]} == wanted)
    run.signal(ending)
    run.finish()
    (project.path / "queued.txt").unlink()
    for pause in (building, checking, reviewing):
        pause.release()

    project.ok("ledger", "check")
    project.ok("answer", "parked", "Ochre")
    project.ok("retry", "rejected")
    project.run(code=1)
    assert project.task("rejected")["reason"] == "you rejected an earlier version: Leave that file alone"
    project.ok("approve", "rejected")
    project.run()

    assert project.states() == dict.fromkeys(wanted, "landed") | {"cancelled": "cancelled"}
    assert len(project.calls("queued")) == len(project.calls("queued", "review")) == 1
    project.ok("ledger", "check")
    project.ok("verify")


def test_migrating_saves_the_files_of_linked_worktrees_and_a_live_claim_goes_on(project, release):
    def released(*arguments):
        return start_released(project, release, *arguments).finish()

    project.commit({".gitignore": "*.csv\n"})
    project.add("landed")
    released("run", project.plan_file)
    claims = {}
    for id in ("live", "stale"):
        project.add(id)
        released("plan", project.plan_file)
        claims[id] = released("claim", id, "--as", "me", "--json").json
    released("release", "stale")
    live, stale = (Path(claims[id]["worktree"]) for id in ("live", "stale"))
    project.edit({"late.txt": "after the release"}, stale)
    project.edit({"live.txt": "loose", "forced.csv": "staged"}, live)
    project.git("switch", "-qc", "mine", cwd=live)
    project.git("add", "-f", "forced.csv", cwd=live)
    project.git("worktree", "add", "-q", "--detach", project.root / "owners")
    linked = project.git("worktree", "list").count("\n") - 1

    assert project.ok("ledger", "migrate", "--json").json["worktrees"] == linked > 2

    assert [each.name for each in (project.path / ".git/worktrees").iterdir()] == ["owners"]
    assert not stale.exists() and not list(project.home.glob("repositories/*/worktrees/*/README.md"))
    assert (project.kept("stale", "late.txt"), project.kept("live", "live.txt")) == (["after the release"], ["loose"])
    assert project.git("status", "-sb", cwd=live) == "## mine\nA  forced.csv\n?? live.txt"
    project.ok("submit", "live", "--claim", claims["live"]["claim"], cwd=live)
    project.run()
    assert project.on_target("forced.csv") == "staged"
    assert project.ok("ledger", "migrate", "--json").json["worktrees"] == 0
