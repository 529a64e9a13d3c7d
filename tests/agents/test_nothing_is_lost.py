"""Work outlasts a failed save, the owner's pruning, a moved folder and a lost machine."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.binaries import need
from tests.support.cluster import Cluster
from tests.support.project import approves, rejects, write
from tests.system.test_real_repositories import on_path


def claim(project, id, files):
    project.add(id)
    project.plan()
    claimed = project.ok("claim", id, "--as", "me", "--json").json
    project.edit(files, claimed["worktree"])
    return claimed


def lose_the_machine(project):
    """A backup, restored in a new clone with a home that has only the key."""
    project.ok("ledger", "backup", project.root / "backup.tar.gz", "--with-key")
    settings = ("-c", "user.name=Owner", "-c", "user.email=owner@example.com")
    project.git("clone", "-q", "--no-local", *settings, project.path, project.root / "new")
    project.path, project.home = project.root / "new", project.root / "new-home"
    project.env = project.env | {"HARNESS_HOME": str(project.home)}
    project.ok("ledger", "restore", project.root / "backup.tar.gz")


def test_files_that_could_not_be_saved_are_saved_after_a_retry_and_built_on(project):
    project.edit({".git/refs/harness/tasks/a": project.tip + "\n"})  # A file where its refs' folder must go.
    project.add("a", builds="echo line >> a.txt")
    project.run(code=1)
    project.ok("retry", "a")
    project.run(code=1)
    assert "could not be saved" in project.task("a")["reason"] and len(project.calls("a")) == 1
    (project.path / ".git/refs/harness/tasks/a").unlink()

    project.ok("retry", "a")
    project.run()

    assert project.on_target("a.txt") == "line\nline" and not list(project.home.glob("**/unsaved"))


@pytest.mark.parametrize("verb", ["submit", "release"])
def test_a_claims_work_is_found_after_the_repositorys_folder_has_moved(project, verb):
    claimed = claim(project, "a", {"mine.txt": "mine"})
    project.path = project.path.rename(project.root / "renamed")

    project.ok(verb, "a", "--claim", claimed["claim"])
    project.run()

    assert project.on_target("mine.txt") == "mine"


class TestPruning:
    def prune_after(self, project, verb, times=1):
        """Put a git on PATH that prunes at the worst moment: when that command has just written its objects."""
        git, count = shlex.quote(shutil.which("git")), project.root / "pruned"
        script = f"""#!/bin/sh
case " $* " in *" {verb} "*) ;; *) exec {git} "$@";; esac
{git} "$@" || exit
[ "$(cat {count} 2>/dev/null | wc -l)" -lt {times} ] || exit 0
echo >> {count}; env -u GIT_INDEX_FILE {git} -C {project.path} prune --expire=now
"""
        project.edit({"git": script}, project.root / "wrapper")
        (project.root / "wrapper/git").chmod(0o755)
        on_path(project, project.root / "wrapper/git")

    @pytest.mark.parametrize("verb", ["update-index", "write-tree"])
    def test_files_are_not_given_up_until_their_commit_is_whole(self, project, verb):
        self.prune_after(project, verb, times=2)
        project.add("a")

        project.run()

        assert (project.on_target("a.txt"), len(project.calls("a"))) == ("a", 1)
        project.git("fsck", "--connectivity-only")

    def test_a_landing_that_is_pruned_as_it_is_made_is_made_again(self, project):
        project.queue(a={"a.txt": "a"})
        project.pause_signing().release()
        self.prune_after(project, "commit-tree")

        project.run()

        assert project.on_target("a.txt") == "a"
        project.git("fsck", "--connectivity-only")

    @pytest.mark.parametrize(
        ("command", "missing"), [(["doctor"], ""), (["ledger", "check"], ":a.txt"), (["run"], "^{tree}")]
    )
    def test_a_dead_ref_is_found_dropped_and_told_and_its_task_is_built_again(self, project, command, missing):
        project.configure(limits={"repairs": 0})
        project.add("a", builds=write("a.txt", "first"), reviews=rejects())
        project.run(code=1)
        ref = project.show("a")["work"][0]["ref"]
        name = project.git("rev-parse", ref + missing)
        (project.path / ".git/objects" / name[:2] / name[2:]).unlink()
        if command == ["run"]:  # The owner has mended their own git by hand.
            project.git("update-ref", "-d", ref)
        project.script("a", builds=write("a.txt", "second"), reviews=approves())
        project.ok("retry", "a")

        result = project.harness(*command)

        assert command == ["run"] or (result.code == 1 and ref in result.out)
        assert ref in project.ok("log").out and ref not in project.git("for-each-ref")
        project.run()
        assert project.on_target("a.txt") == "second" and project.ok("ledger", "check")
        project.git("gc", "-q")

    def test_git_lfs_prune_takes_nothing_from_unlanded_work(self, project):
        on_path(project, need(shutil.which("git-lfs"), "git-lfs"))
        project.git("lfs", "install", "--local")
        project.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
        project.git("init", "-q", "--bare", project.root / "origin.git")
        project.git("remote", "add", "origin", project.root / "origin.git")
        project.queue(a={"new.bin": "precious"})
        project.ok("gc", "--older-than", "0.001s")

        project.git("-c", "lfs.fetchRecentRefsDays=0", "lfs", "prune")  # As it does once the work is ten days old.

        assert not [file for file in project.path.glob(".git/lfs/objects/**/*") if file.is_file()]
        project.run()
        assert (project.path / "new.bin").read_text() == "precious\n"
        assert not list(project.path.glob(".git/harness/lfs/*"))


def test_a_backup_holds_the_files_of_claims_and_attempts_that_have_not_handed_in(project):
    claimed = claim(project, "by-hand", {"mine.txt": "mine"})
    pause = project.pause()
    project.add("running", builds=f"echo line >> a.txt\n{pause.script}")
    old, _ = project.path, project.start_run()
    pause.reached()

    lose_the_machine(project)

    assert project.git("for-each-ref", "refs/harness/tasks", cwd=old) == ""
    project.ok("submit", "by-hand", "--claim", claimed["claim"])
    project.run()
    assert (project.on_target("mine.txt"), project.on_target("a.txt")) == ("mine", "line\nline")


class TestSubmodules:
    COMMITS = "cd lib; echo committed >> version; git commit -qam mine; echo edited >> version; cd ..\n"
    COPIES = "cp lib/version a.txt; git -C lib checkout -q v1"

    @pytest.fixture(autouse=True)
    def library(self, project):
        for setting in {"user.name": "O", "user.email": "o@example.com", "protocol.file.allow": "always"}.items():
            project.git("config", "--global", *setting)
        self.folder = project.root / "library"
        project.git("init", "-q", "-b", "main", self.folder)
        project.edit({"version": "v1\n"}, self.folder)
        for words in (("add", "."), ("commit", "-qm", "v1"), ("tag", "v1")):
            project.git(*words, cwd=self.folder)

    def add_it(self, project):
        project.git("submodule", "add", "-q", self.folder, "lib")
        project.git("commit", "-qm", "Add the library")
        project.configure(limits={"repairs": 0})

    def test_edits_in_one_that_the_same_round_added_are_kept(self, project):
        adds = f"git submodule add -q {self.folder} lib; echo edited >> lib/version; echo new > lib/new"
        project.add("a", builds=[adds, "cat lib/version lib/new > a.txt; git -C lib checkout -q HEAD^"])

        project.run()

        assert project.on_target("a.txt") == "v1\nedited\nnew"

    def test_a_backup_holds_the_commits_inside_one(self, project):
        self.add_it(project)
        project.add("a", builds=[self.COMMITS, self.COPIES])
        project.run(code=1)

        lose_the_machine(project)

        project.ok("retry", "a")
        project.run()
        assert project.on_target("a.txt") == "v1\ncommitted\nedited"

    def test_commits_inside_one_reach_another_machine(self, project, postgres):
        self.add_it(project)
        cluster = Cluster(project, postgres)
        other = cluster.standby()
        other.git("pull", "-q")
        shutil.copy(Path(project.env["HOME"], ".gitconfig"), other.env["HOME"])
        project.add("a", builds=[self.COMMITS, self.COPIES])
        project.run(code=1)

        other.ok("retry", "a")
        other.run()

        assert cluster.on_main("show", "main:a.txt") == "v1\ncommitted\nedited"
