"""A target on a remote, which others push to as well."""

import os
import shutil
from functools import partial

import pytest

from tests.support.binaries import need
from tests.support.faults import die_after
from tests.support.project import Project, eventually, write


@pytest.fixture
def project(project):
    project.remote = project.root / "remote.git"
    project.git("init", "-q", "--bare", "-b", "main", project.remote)
    project.git("remote", "add", "upstream", project.remote)
    publish(project, remote="upstream", limits={"retry_delay": "50ms"})
    return project


def publish(project, **changes):
    project.configure(**changes)
    project.git("push", "-q", "upstream", "main")


def teammate_pushes(project, name):
    """As a shell script, so that a check or a hook can do it too."""
    work = f"git clone -q {project.remote} . && echo x >> {name} && git add -A"
    commit = "git -c user.name=T -c user.email=t@example.com commit -qm Teammate && git push -q"
    return f'(cd "$(mktemp -d -p {project.root})" && {work} && {commit})\n'


def at_remote(project, *arguments):
    return project.git(*arguments, cwd=project.remote)


def verifies_in_a_clone(project, summary):
    project.git("clone", "-q", project.remote, clone := project.root / "clone")
    assert summary in project.ok("verify", cwd=clone).out


def test_work_is_tested_on_the_remotes_base_and_pushed_with_its_receipts(project):
    project.git("-c", f"alias.teammate=!{teammate_pushes(project, 'theirs.txt')}", "teammate")
    project.add("api", builds="cp theirs.txt api.txt")

    project.run()

    assert at_remote(project, "show", "main:api.txt") == "x"
    assert project.tip == at_remote(project, "rev-parse", "main") and project.git("status", "--porcelain") == ""
    verifies_in_a_clone(project, "1 landing verified")


def test_the_owners_unpushed_commits_and_edits_are_neither_pushed_nor_in_the_way(project):
    mine = project.commit({"private.txt": "x"})
    project.edit({"api.txt": "mine"})
    project.add("api")

    project.run()

    assert at_remote(project, "ls-tree", "--name-only", "main").split() == ["README.md", "api.txt", "harness.toml"]
    assert project.tip == mine and (project.path / "api.txt").read_text() == "mine"
    assert project.status()["rewritten"] == []


def test_a_lost_race_is_tested_again_and_overwrites_nothing(project):
    once = f"if mkdir {project.root}/raced; then {teammate_pushes(project, 'theirs.txt')}fi"
    publish(project, check=[{"name": "tests", "run": once, "when": "lane"}])
    project.add("api")

    project.run()

    assert at_remote(project, "log", "-2", "--format=%s").split("\n") == ["Do api", "Teammate"]
    assert (len(project.events("check.ran")), len(project.calls("api", "review"))) == (2, 1)
    assert len(at_remote(project, "notes", "--ref=harness", "list").split("\n")) == 2


def test_a_target_that_never_stops_moving_is_tested_a_bounded_number_of_times(project):
    publish(
        project, check=[{"name": "t", "run": teammate_pushes(project, "t.txt"), "when": "lane"}], limits={"retests": 1}
    )
    project.add("api")

    project.run(code=1)

    assert project.task("api")["reason"] == "main moved during each of its 2 tests in the lane"


def test_two_machines_land_on_one_remote_and_both_their_receipts_survive(project):
    other = Project(project.root / "other")
    publish(project, signers=[*project.policy["signers"], other.ok("key").out.strip()])
    other.git("remote", "add", "upstream", project.remote)
    other.git("pull", "-q", "upstream", "main")
    for machine, id in ((project, "a"), (other, "b")):
        machine.add(id)

    runs = [machine.start_run() for machine in (project, other)]

    assert [run.finish().code for run in runs] == [0, 0]
    verifies_in_a_clone(project, "2 landings verified")
    assert other.status()["without_receipt"] == project.status()["without_receipt"] == []


def test_a_remote_that_is_away_for_a_while_needs_no_one(project):
    project.remote.rename(away := project.root / "away")
    project.add("api")
    run = project.start_run()
    eventually(lambda: project.events("landing.delayed"))

    away.rename(project.remote)

    assert run.finish().code == 0 and at_remote(project, "show", "main:api.txt") == "api"


def test_a_remote_that_stays_away_is_raised_with_the_owner(project):
    publish(project, limits={"outages": 1})
    project.remote.rename(away := project.root / "away")
    project.add("api")

    project.run(code=1)

    assert "after 2 attempts, upstream cannot be reached" in project.status()["inbox"][0]["reason"]
    assert project.harness("doctor").code == 1
    away.rename(project.remote)
    project.run()


def hook(project, name, script):
    project.edit({f"hooks/{name}": f"#!/bin/sh\n{script}\n"}, project.remote)
    (project.remote / "hooks" / name).chmod(0o755)


def test_a_refused_push_gives_the_remotes_words_and_leaves_no_receipt(project):
    hook(project, "update", 'test $1 != refs/heads/main || { echo "main is protected"; exit 1; }')
    project.add("api")

    project.run(code=1)

    assert project.state("api") == "queued" and "main is protected" in project.status()["inbox"][0]["reason"]
    assert at_remote(project, "for-each-ref", "refs/notes") == project.git("notes", "--ref=harness", "list") == ""


def test_a_push_whose_answer_is_lost_lands_once(project):
    hook(project, "post-receive", f"mv {project.remote} {project.root}/away; kill -9 $PPID")
    project.add("api")
    run = project.start_run()
    eventually(lambda: project.events("landing.delayed"))
    project.refused("task.landing", "cancel", "api")

    (project.root / "away").rename(project.remote)

    assert run.finish().code == 0 and len(project.events("landing.intended")) == 1


@pytest.mark.parametrize("gap", ["landing.intended", "receipt stored", "pushed"])
def test_a_kill_around_the_push_lands_once(project, gap):
    project.add("api")
    before = project.tip
    project.run(code=-9, first=partial(die_after, gap))

    project.run()

    assert at_remote(project, "rev-list", "--count", f"{before}..main") == "1"
    verifies_in_a_clone(project, "1 landing verified")


def test_a_preview_is_promoted_to_the_remote(project):
    publish(project, land="branch")
    project.add("api")
    project.run(code=1)
    assert at_remote(project, "for-each-ref", "--format=%(refname)") == "refs/heads/main"

    project.ok("promote")

    verifies_in_a_clone(project, "1 landing verified")


def test_large_files_are_pushed_too(project):
    need(shutil.which("git-lfs", path=os.defpath), "git-lfs")
    project.git("lfs", "install", "--local", "--skip-repo")
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"})
    project.git("push", "-q", "upstream", "main")
    project.add("data", builds=write("data.bin", "large"))

    project.run()

    assert [path.read_text() for path in project.remote.glob("lfs/objects/*/*/*")] == ["large\n"]


def test_a_remote_or_a_policy_that_is_not_there_is_named(project):
    project.git(
        "push", "-qf", "upstream", f"{project.git('commit-tree', '-m', 'Empty', project.git('mktree', input=''))}:main"
    )
    assert "git push upstream main" in project.refused("policy.missing", "run", code=2).err
    project.configure(remote="upsteam")
    assert 'did you mean "upstream"' in project.refused("git.no-remote", "run", code=2).err


@pytest.mark.parametrize("trouble", ["refused", "unanswered"])
def test_a_promoted_chain_that_cannot_be_pushed_stays_previewed_while_other_work_goes_on(project, trouble):
    publish(project, land="branch", limits={"outages": 0})
    project.add("a")
    project.add("b", after=["a"])
    project.run(code=1)
    away = project.root / "away"
    hook(project, "pre-receive", "exit 1" if trouble == "refused" else f"mv {project.remote} {away}; kill -9 $PPID")

    assert "error[" not in project.harness("promote").err
    project.add("c")
    assert "error[" not in project.run(code=1).err

    assert set(project.states().values()) == {"queued"} and project.on_target("b.txt", "harness/next")
    if away.exists():
        away.rename(project.remote)
    hook(project, "pre-receive", "")
    project.run(code=1)
    assert project.states() == {"a": "landed", "b": "landed", "c": "queued"}


def test_a_policy_that_names_the_remote_is_not_half_obeyed_before_it_is_pushed(project):
    project.git("push", "-qf", "upstream", "main~1:main")

    assert "git push upstream main" in project.refused("policy.not-pushed", "run", code=2).err


def test_a_push_that_the_remote_accepted_has_landed_though_its_mirror_lags(project):
    project.git("clone", "-q", "--bare", project.remote, mirror := project.root / "mirror")
    project.git("remote", "set-url", "upstream", mirror)
    project.git("remote", "set-url", "--push", "upstream", project.remote)
    project.add("api")

    project.run()

    verifies_in_a_clone(project, "1 landing verified")
