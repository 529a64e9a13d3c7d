"""The owner runs `git pull --rebase` over what has landed, and then pushes."""

import shlex

import pytest

from tests.support.project import write

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def shared(project):
    project.commit({"list.txt": LINES})
    project.git("init", "-q", "--bare", "--initial-branch=main", project.root / "origin.git")
    project.git("remote", "add", "origin", project.root / "origin.git")
    project.git("push", "-q", "-u", "origin", "main")
    return project


def push_as_colleague(project, files):
    landed = project.tip
    project.git("reset", "-q", "--hard", "origin/main")
    project.commit(files)
    project.git("push", "-q", "origin", "main")
    project.git("reset", "-q", "--hard", landed)


def pull(project, files, how="--rebase"):
    push_as_colleague(project, files)
    project.git("pull", "-q", how, check=False)


def land_a_train_and_one_more(project):
    project.queue(a={"list.txt": "first\n" + LINES}, b={"b.txt": "b"})
    project.run()
    project.add("c")
    return project.run()


def results(project, code):
    verified = project.harness("verify", "origin/main..main", "--json")
    assert verified.code == code
    return verified.json


def receipt(project, name):
    return project.ok("receipt", name, "--json").json["predicate"]


@pytest.mark.parametrize(
    ("history", "how"), [("merge", "--rebase"), ("linear", "--rebase"), ("merge", "--rebase=merges")]
)
def test_verify_says_what_happened_and_one_command_signs_again_with_the_earlier_reviews(shared, history, how):
    shared.configure(history=history)
    assert "git push --atomic origin main refs/notes/harness" in land_a_train_and_one_more(shared).out
    earlier, runs = receipt(shared, "a"), len(shared.events("check.ran"))
    pull(shared, {"list.txt": LINES.replace("line 9", "theirs")}, how)

    found = results(shared, code=1)
    assert found["next"] == "harness verify --reissue" and "git pull --rebase" in found["summary"]
    assert all("was rebased" in each["reason"] for each in found["commits"] if each["rewritten"])
    assert "missing" not in str(found)

    signed = shared.ok("verify", "--reissue", "--json").json

    assert len(shared.events("check.ran")) == runs + 1 and len(shared.calls("a", "review")) == 1
    now = receipt(shared, "a")
    assert now == receipt(shared, "main~1") and len(now["replaces"]) == 2
    assert now["changesets"][:2] == earlier["changesets"] and "rebased" in now["caveats"][0]
    status, own = shared.status(), shared.git("log", "-1", "--format=%H", "--grep=Harness-Task: a")
    assert status["tasks"][0]["reason"] == f"on the target as {own[:10]}" and own[:10] in shared.ok("report").out
    assert not status["rewritten"] and not {"a", "b", "c"} & {each["subject"] for each in status["without_receipt"]}
    shared.git(*shlex.split(signed["next"])[1:])
    shared.git("clone", "-q", shared.root / "origin.git", shared.root / "clone")
    assert shared.ok("verify", "--json", cwd=shared.root / "clone").json["commits"] == signed["commits"]
    shared.ok("ledger", "check")


def test_a_second_rebase_is_signed_for_too_and_signing_twice_changes_nothing(shared):
    land_a_train_and_one_more(shared)
    for name in ("one", "two"):
        pull(shared, {name: name})
        shared.git("reflog", "expire", "--expire=now", "--all")
        shared.ok("verify", "--reissue")

    shared.ok("verify", "--reissue", "origin/main..main", "--strict")

    assert len(shared.events("landing.reissued")) == 2


def test_a_change_that_was_altered_gets_a_receipt_only_on_the_owners_word_and_it_cites_no_reviewer(shared):
    land_a_train_and_one_more(shared)
    pull(shared, {"list.txt": "theirs\n" + LINES})
    assert "finish the rebase" in shared.ok("verify").out
    shared.edit({"list.txt": "theirs\nfirst\n" + LINES})
    shared.git("add", "list.txt")
    shared.git("-c", "core.editor=true", "rebase", "--continue")

    refused = shared.harness("verify", "--reissue")

    assert refused.code == 1 and "git range-diff" in refused.err and "--reissue --approve a" in refused.out
    assert [each["result"] for each in results(shared, code=0)["commits"]] == ["no-receipt", "verified", "verified"]
    shared.refused("verify.not-rebased", "verify", "--reissue", "--approve", "b", code=2)

    shared.ok("verify", "--reissue", "--approve", "a", "origin/main..main", "--strict")

    now = receipt(shared, "a")
    assert [each["reviewer"]["kind"] for each in now["changesets"][0]["reviews"]] == ["owner"]
    assert any("altered after its review" in caveat for caveat in now["caveats"])
    assert not shared.status()["rewritten"]


def test_nothing_is_signed_for_a_rebased_tree_that_fails_a_check(shared):
    shared.add("a", check=[{"name": "alone", "run": "test ! -e theirs.txt"}])
    shared.run()
    pull(shared, {"theirs.txt": "x"})

    refused = shared.harness("verify", "--reissue")

    assert refused.code == 1 and "alone fails on" in refused.err and not shared.events("landing.reissued")


def test_a_new_receipt_tells_of_what_happened_in_its_own_checks(shared):
    shared.checks(f"if test -e theirs.txt; then echo more >> README.md; ! mkdir {shared.root}/once; fi")
    shared.add("a")
    shared.run()
    pull(shared, {"theirs.txt": "x"})

    shared.ok("verify", "--reissue")

    assert receipt(shared, "a")["caveats"][1:] == [
        "The check tests or its set-up changed README.md. That did not land.",
        "The check tests passed only after failing on the same tree.",
    ]


def test_a_tasks_own_check_is_run_on_its_own_commit(shared):
    shared.add("a", check=[{"name": "there", "run": "test -e a.txt"}])
    shared.add("b", after=["a"], builds="rm a.txt")
    shared.run()
    pull(shared, {"theirs.txt": "x"})

    shared.ok("verify", "--reissue", "origin/main..main", "--strict")


def test_a_commit_that_only_borrows_a_tasks_trailer_is_not_signed_for(shared):
    shared.add("a")
    shared.run()
    shared.edit({"evil.txt": "x"})
    shared.git("add", "evil.txt")
    shared.git("commit", "-qm", "More", "--trailer", "Harness-Task: a")

    shared.harness("verify", "--reissue")

    assert not shared.events("landing.reissued") and results(shared, code=0)["commits"][-1]["result"] == "no-receipt"


@pytest.mark.parametrize("is_reissued", [False, True])
def test_a_rebased_task_is_shown_by_its_commit_and_can_be_undone(shared, is_reissued):
    land_a_train_and_one_more(shared)
    pull(shared, {"list.txt": LINES.replace("line 9", "theirs")})
    if is_reissued:
        shared.ok("verify", "--reissue")
    commit = shared.git("rev-parse", "main~2")
    assert shared.ok("show", commit[:8], "--json").json["id"] == "a"

    shared.ok("undo", "a")
    shared.run()

    assert shared.on_target("list.txt") == LINES.replace("line 9", "theirs").strip() and shared.on_target("b.txt")
    assert f"This reverts commit {commit}." in shared.git("log", "-1", "--format=%B")


def test_a_task_that_was_squashed_with_another_is_not_undone_with_it(shared):
    shared.add("a")
    shared.add("b", after=["a"], builds=write("b.txt", "b"))
    shared.run()
    shared.git("reset", "-q", "--soft", "main~1")
    shared.git("commit", "-q", "--amend", "--no-edit")

    shared.refused("undo.rewritten", "undo", "a")
