from pathlib import Path

import pytest

from tests.support.project import approves, rejects, write

pytestmark = pytest.mark.both_databases


def claim(project, *task, name="me"):
    return project.ok("claim", *task, "--as", name, "--json").json


def test_work_done_by_hand_meets_the_same_gate_and_lands(project):
    project.configure(roles={"build": []})
    project.add("api", reviews=[rejects("add a test"), approves()])
    project.plan()
    first = claim(project, "api")
    project.edit({"api.txt": "mine"}, first["worktree"])
    project.ok("submit", "api", "--claim", first["claim"], cwd=first["worktree"])
    project.run(code=1)

    second = claim(project, "api")
    assert "add a test" in Path(second["prompt"]).read_text()
    project.edit({"test.txt": "a test"}, second["worktree"])
    project.ok("submit", "api", "--claim", second["claim"])
    project.run()

    assert (project.on_target("api.txt"), project.on_target("test.txt")) == ("mine", "a test")
    assert not Path(second["worktree"]).exists()
    assert first["claim"] not in str(project.events())


def test_without_a_task_the_best_ready_one_is_claimed(project):
    project.add("low")
    project.add("high", priority=1, exclusive=["db"])
    project.add("blocked", priority=1, exclusive=["db"])
    project.plan()

    assert [claim(project)["task"], claim(project)["task"]] == ["high", "low"]
    project.refused("claim.none-ready", "claim", "--as", "me")
    assert "high holds db" in project.refused("claim.unavailable", "claim", "blocked", "--as", "me").err


def test_a_run_leaves_a_claimed_task_to_its_holder(project):
    project.add("api")
    project.plan()
    claim(project, "api")

    assert "claimed by me" in project.run(code=1).out

    assert project.calls("api") == []


def test_an_existing_commit_needs_no_claim_while_the_task_is_unclaimed(project):
    commit = project.branch("feature", {"api.txt": "mine"})
    project.commit({"later.txt": "x"})
    project.ok("add", "API")
    held = claim(project, "api")
    project.refused("claim.stale", "submit", "api", "--ref", "feature")
    project.ok("release", "api", "--claim", held["claim"])

    assert project.ok("submit", "api", "--ref", "feature", "--json").json["candidate"] == commit

    project.ok("run")
    assert (project.on_target("api.txt"), project.on_target("later.txt")) == ("mine", "x")


def test_released_work_is_where_the_next_builder_starts(project):
    project.add("api", builds="cp half.txt whole.txt")
    project.plan()
    held = claim(project, "api")
    project.edit({"half.txt": "half"}, held["worktree"])
    project.ok("release", "api", "--why", "Out of time")

    project.run()

    assert project.on_target("whole.txt") == "half"


def test_a_late_submission_to_a_cancelled_task_is_kept_and_never_lands(project):
    project.ok("add", "API")
    held = claim(project, "api")
    project.ok("cancel", "api")
    project.edit({"api.txt": "late"}, held["worktree"])

    project.refused("claim.stale", "submit", "api", "--claim", held["claim"])

    project.ok("run")
    assert (project.on_target("api.txt"), project.kept("api", "api.txt")) == (None, ["late"])


def test_a_worktree_edited_after_its_submission_is_not_removed(project):
    project.ok("add", "API")
    held = claim(project, "api")
    project.edit({"api.txt": "1"}, held["worktree"])
    project.ok("submit", "api", "--claim", held["claim"])
    project.edit({"afterthought.txt": "2"}, held["worktree"])

    project.ok("run")

    assert Path(held["worktree"], "afterthought.txt").exists()


def test_a_submission_of_nothing_is_refused_and_the_claim_stands(project):
    project.ok("add", "API")
    project.refused("submit.no-change", "submit", "api", "--ref", "main")
    held = claim(project, "api")

    project.refused("submit.nothing", "submit", "api", code=2)
    project.refused("git.unknown-revision", "submit", "api", "--ref", "nowhere", code=2)
    project.refused("submit.no-change", "submit", "api", "--claim", held["claim"])
    project.refused("claim.stale", "submit", "api", "--claim", "made-up")

    assert project.state("api") == "building"


def test_a_claim_whose_worktree_cannot_be_set_up_is_given_back(project):
    project.configure(workspace={"setup": "exit 1"})
    project.add("api", builds=write("a.txt"))
    project.plan()

    project.refused("workspace.setup", "claim", "api", "--as", "me")

    assert project.state("api") == "ready"


def test_a_commit_that_holds_a_provided_file_is_sent_back(project):
    project.configure(workspace={"copy": [".env"]}, roles={"build": []})
    project.ok("add", "API")
    project.ok("submit", "api", "--ref", project.branch("careless", {".env": "SECRET=1"}))
    project.edit({".env": "SECRET=1"})

    assert project.harness("run").code == 1

    assert "must not be committed" in project.show("api")["findings"][0]["text"]


def test_a_commit_submitted_early_does_not_take_a_resource_from_its_prerequisite(project):
    project.add("first", exclusive=["db"])
    project.add("second", exclusive=["db"], after=["first"])
    project.plan()
    project.ok("submit", "second", "--ref", project.branch("early", {"second.txt": "2"}))

    project.run()

    assert set(project.states().values()) == {"landed"}


def test_an_approved_task_does_not_land_while_another_holds_its_resource(project):
    project.configure(protected=["first.txt"])
    project.add("first", exclusive=["db"])
    project.run(code=1)
    project.add("second", exclusive=["db"])
    project.plan()
    held = claim(project, "second")
    project.ok("approve", "first")

    project.run(code=1)

    assert project.state("first") == "queued"
    project.edit({"second.txt": "2"}, held["worktree"])
    project.ok("submit", "second", "--claim", held["claim"])
    project.run()
