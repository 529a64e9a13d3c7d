"""`land = "branch"`: work gathers on the preview, and lands when the owner promotes it."""

import signal
from functools import partial

import pytest

from tests.support.faults import die_after
from tests.support.project import eventually, write

NEXT = "harness/next"


@pytest.fixture
def project(project):
    project.configure(land="branch")
    return project


def previewed(project):
    return project.git("log", "--reverse", "--format=%s", f"main..{NEXT}").replace("Do ", "").split()


def test_a_chain_is_built_overnight_on_the_preview_and_main_moves_only_on_promotion(project):
    project.add("schema", exclusive=["db"])
    project.add("api", after=["schema"], builds="cp schema.txt api.txt", exclusive=["db"])
    before = project.tip

    result = project.run(code=1)

    assert (project.tip, previewed(project)) == (before, ["schema", "api"])
    assert project.status()["inbox"] == [] and "Next: harness promote" in result.out
    assert project.git("notes", "--ref=harness", "list") == ""

    project.ok("promote")

    assert project.states() == {"schema": "landed", "api": "landed"} and project.on_target("api.txt") == "schema"
    assert project.git("rev-parse", NEXT) == project.tip and len(project.calls("api", "review")) == 1
    project.ok("verify", f"{before}..main", "--strict")


def test_the_preview_follows_the_target_and_promotion_tests_what_would_land(project):
    project.add("a")
    project.run(code=1)
    project.commit({"mine.txt": "1"})
    project.run(code=1)
    assert project.on_target("mine.txt", NEXT) == "1" and previewed(project) == ["a"]
    project.checks("! test -e a.txt -a -e clash.txt")
    project.run(code=1)
    tip = project.commit({"clash.txt": "x"})

    result = project.harness("promote")

    assert result.code == 1 and project.tip == tip and "not promoted" in result.err
    assert (project.state("a"), previewed(project)) == ("ready", [])
    assert len(project.calls("a")) == 1, "promotion starts no agent"


def test_some_tasks_can_be_promoted_but_never_without_their_prerequisites(project):
    project.add("a")
    project.add("b", after=["a"])
    project.add("c")
    project.add("stuck", builds="exit 1")
    project.run(code=1)

    assert "harness promote a b" in project.refused("promote.prerequisite", "promote", "b").err
    project.refused("promote.not-previewed", "promote", "stuck")
    project.refused("attempt.not-owner", "promote", env={"HARNESS_ATTEMPT": "build-1"})
    project.ok("promote", "c")

    assert project.on_target("c.txt") and not project.on_target("a.txt") and previewed(project) == ["a", "b"]


def test_a_task_that_quietly_needs_another_is_not_promoted_alone_and_no_one_is_blamed(project):
    project.checks("! test -e b.txt || test -e a.txt")
    project.add("a")
    project.run(code=1)
    project.add("b")
    project.run(code=1)

    assert project.harness("promote", "b").code == 1

    assert "it was not promoted: tests" in project.task("b")["reason"] and project.show("b")["findings"] == []
    project.configure(workers=3)  # A new policy checks each again, in the order that they stood in.
    project.run(code=1)
    assert previewed(project) == ["a", "b"] and len(project.calls("b")) == 1
    project.ok("promote")


@pytest.mark.parametrize("verb", ["reject", "cancel"])
def test_work_that_is_taken_back_leaves_the_preview_with_all_that_follows_it(project, verb):
    project.add("a", builds=[write("a.txt", "first"), write("a.txt", "second")])
    project.add("b", after=["a"])
    project.add("c")
    project.run(code=1)
    project.git("switch", "-q", NEXT)

    project.ok(verb, "a")
    project.add("late", builds="(cat a.txt || true) > late.txt")
    project.run(code=1)
    if verb == "reject":
        assert sorted(previewed(project)) == ["c", "late"]
        project.ok("approve", "a")
        project.run(code=1)

    assert sorted(previewed(project)) == (["a", "b", "c", "late"] if verb == "reject" else ["c", "late"])
    assert project.on_target("late.txt", NEXT) != "first"
    assert project.git("status", "--porcelain") == "" and (project.path / "b.txt").exists() == (verb == "reject")


def test_the_owners_commit_on_the_preview_branch_is_never_lost(project):
    project.add("a")
    project.run(code=1)
    project.git("switch", "-q", NEXT)
    mine = project.commit({"mine.txt": "x"})
    project.add("b")

    project.run(code=1)

    [item] = project.status()["inbox"]
    assert project.git("rev-parse", NEXT) == mine and item["next"] == f"git branch -m {NEXT} NAME"
    project.refused("promote.unseen", "promote")
    project.git("branch", "-m", NEXT, "mine")
    project.run(code=1)
    assert previewed(project) == ["a", "b"] and project.status()["inbox"] == []


def test_a_running_controller_lands_what_is_promoted_and_nothing_that_came_after(project):
    project.add("a")
    run = project.start_run("--watch")
    eventually(lambda: project.on_target("a.txt", NEXT))

    assert project.ok("promote", "--json").json["promoted"] == ["a"]

    project.ok("add", "b")
    eventually(lambda: project.on_target("b.txt", NEXT))
    run.signal(signal.SIGTERM)
    run.finish()
    assert project.states() == {"a": "landed", "b": "queued"}


@pytest.mark.parametrize("gap", ["preview.set", "promotion.asked", "landing.intended", "target moved"])
def test_a_kill_loses_neither_the_preview_nor_the_owners_word(project, gap):
    project.add("a")
    before, dies = project.tip, partial(die_after, gap)
    project.run(code=-9 if gap == "preview.set" else 1, first=dies if gap == "preview.set" else None)
    project.run(code=1)
    assert previewed(project) == ["a"]

    project.harness("promote", first=None if gap == "preview.set" else dies)
    project.run()

    assert project.git("rev-list", "--count", f"{before}..main") == "1"


def test_a_promotion_does_not_carry_over_to_a_new_candidate(project):
    project.add("a")
    project.run(code=1)
    project.harness("promote", first=partial(die_after, "promotion.asked"))

    project.ok("submit", "a", "--ref", project.branch("other", {"a.txt": "unseen"}))
    project.run(code=1)

    assert (project.on_target("a.txt"), project.on_target("a.txt", NEXT)) == (None, "unseen")


def test_a_previewed_contract_is_checked_on_what_is_built_after_it(project):
    project.configure(limits={"repairs": 0})
    project.add("api")
    project.add("ui")
    project.add("breaker", after=["ui"], builds="rm api.txt")
    project.contracts["k"] = {"id": "k", "producer": "api", "consumers": ["ui"], "check": "cat api.txt", "agreed": True}

    project.run(code=1)

    assert project.states() == {"api": "queued", "ui": "queued", "breaker": "parked"}


def test_init_offers_the_preview(new_repository):
    new_repository.commit({"README.md": "x"})

    new_repository.ok("init", "--check", "true", "--land", "branch")

    assert 'land = "branch"' in (new_repository.path / "harness.toml").read_text()


def test_a_promotion_can_be_held_to_the_commit_that_the_owner_saw(project):
    project.add("a", exclusive=["db"])
    project.run(code=1)
    seen = project.git("rev-parse", "--short", NEXT)
    project.add("b", exclusive=["db"])
    project.run(code=1)

    project.refused("promote.moved", "promote", "--commit", seen)
    project.refused("promote.prerequisite", "promote", "b")
    project.ok("promote", "--commit", project.git("rev-parse", NEXT))


def test_a_commit_made_on_an_old_preview_does_not_bring_cancelled_work_back(project):
    project.add("a")
    project.run(code=1)
    project.git("switch", "-qc", "fix", NEXT)
    project.commit({"fix.txt": "x"})
    project.ok("cancel", "a")
    project.add("other")
    project.run(code=1)
    project.ok("add", "fix")

    project.ok("submit", "fix", "--ref", "fix")

    assert project.ok("diff", "fix", "--stat").out.count(".txt") == 1


def test_no_builder_is_blamed_for_the_preview_being_checked_again(project):
    project.checks("! test -e c.txt || test -e a.txt")
    pause = project.pause()
    project.add("a")
    project.run(code=1)
    project.add("c", builds=pause.script + write("c.txt"))
    run = project.start_run()
    pause.reached()

    project.configure(workers=3)
    pause.release()

    assert run.finish().code == 1 and previewed(project) == ["a", "c"] and project.show("c")["findings"] == []
