"""Repositories as people really have them. The right result is the one that git itself gives."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.binaries import need
from tests.support.project import write


def files(project):
    return set(project.git("ls-tree", "-r", "--name-only", "main").splitlines()) - {"README.md", "harness.toml"}


def config(project):
    return {path: path.read_bytes() for path in project.path.glob(".git/**/config") if "harness" not in path.parts}


def move_to_a_clone(project, *options):
    project.git("config", "--global", "user.name", "Owner")
    project.git("config", "--global", "user.email", "owner@example.com")
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", *options, project.path.as_uri(), project.root / "clone")
    project.path = project.root / "clone"


def with_a_recent_git(project):
    def is_recent(git):
        said = subprocess.run([git, "version"], capture_output=True, text=True).stdout
        return [int(part) for part in re.findall(r"\d+", said)[:2]] >= [2, 45]

    known = filter(None, (os.environ.get("RECENT_GIT"), shutil.which("git")))
    git = need(next(filter(is_recent, known), None), "git 2.45 or later, on PATH or named by RECENT_GIT,")
    on_path(project, git)


def on_path(project, program):
    (project.root / "bin").mkdir()
    (project.root / "bin" / Path(program).name).symlink_to(program)
    project.env["PATH"] = f"{project.root / 'bin'}{os.pathsep}{project.env['PATH']}"


class TestLargeFileStorage:
    @pytest.fixture(autouse=True)
    def lfs(self, project):
        on_path(project, need(shutil.which("git-lfs"), "git-lfs"))
        project.git("lfs", "install", "--local")
        project.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old\n"})

    def test_builders_and_checks_see_content_and_the_target_gets_pointers(self, project):
        project.checks("grep -qx old old.bin && grep -qx new new.bin")
        project.add("api", builds="sed s/old/new/ old.bin > new.bin; touch old.bin")
        before = config(project)

        project.run()

        assert project.git("diff", "--name-only", "main^", "main") == "new.bin"
        assert project.on_target("new.bin").startswith("version https://git-lfs")
        assert (project.path / "new.bin").read_text() == "new\n"
        assert (project.git("status", "--porcelain"), config(project)) == ("", before)
        project.git("lfs", "fsck")

    def test_two_changes_to_one_file_conflict_and_the_mangled_pointer_never_lands(self, project):
        project.queue("rivals", a={"old.bin": "from a"}, b={"old.bin": "from b"})
        project.script("b", builds="true")

        project.run(code=1)

        assert (project.path / "old.bin").read_text() == "from a\n"
        assert "did not settle the conflict in old.bin" in project.task("b")["reason"]


class TestSubmodules:
    def library(self, project, name, *versions):
        folder = project.root / name
        project.git("init", "-q", "-b", "main", folder)
        for version in versions:
            self.release(project, version, folder)
        return folder

    def release(self, project, version, folder=None):
        folder = folder or project.root / "lib"
        project.edit({"version": f"{version}\n"}, folder)
        project.git("add", ".", cwd=folder)
        project.git("commit", "-qm", version, cwd=folder)
        project.git("tag", version, cwd=folder)

    def pinned(
        self,
        project,
    ):
        commit = project.git("rev-parse", "main:vendor/lib")
        return project.git("describe", "--tags", commit, cwd=project.root / "lib")

    def go_offline(self, project):
        project.git("config", "--global", "protocol.file.allow", "never")

    @pytest.fixture(autouse=True)
    def pinned_at_v1(self, project):
        settings = {"user.name": "Owner", "user.email": "owner@example.com", "protocol.file.allow": "always"}
        for setting in settings.items():
            project.git("config", "--global", *setting)
        self.library(project, "lib", "v1", "v2", "v3")
        project.git("submodule", "add", "-q", "../lib", "vendor/lib")
        project.git("-C", "vendor/lib", "checkout", "-q", "v1")
        project.git("commit", "-qam", "Add the library")

    def test_builders_and_checks_get_the_pinned_files_afresh_without_the_remote(self, project):
        project.git("-C", "vendor/lib", "checkout", "-q", "v3")
        self.go_offline(project)
        project.checks("cd vendor/lib && grep -qx v1 version && mkdir junk && mv version junk")
        project.add(
            "a", builds='cp vendor/lib/version a.txt; touch "$(git -C vendor/lib rev-parse --git-dir)/HEAD.lock"'
        )
        project.add(
            "b", after=["a"], builds='test -z "$(git status -s)"; cp vendor/lib/version b.txt; rm vendor/lib/.git'
        )
        before = config(project)

        project.run("--workers", "1")

        assert (project.on_target("a.txt"), project.on_target("b.txt"), self.pinned(project)) == ("v1", "v1", "v1")
        assert (project.path / "vendor/lib/version").read_text() == "v3\n"
        assert config(project) == before

    def test_a_builder_bumps_one_by_checking_out_or_by_staging(self, project):
        self.release(project, "v4")
        project.checks("cmp wanted vendor/lib/version")
        stage = "git update-index --cacheinfo 160000,$(git -C vendor/lib rev-parse v2),vendor/lib"
        project.add("a", builds=write("wanted", "v2") + stage)
        fetch = f'cd vendor/lib; test -z "$(git remote)"; git fetch -q {project.root}/lib tag v4; git checkout -q v4'
        project.add("b", after=["a"], builds=write("wanted", "v4") + fetch)
        before = config(project)

        project.run()

        assert (self.pinned(project), config(project)) == ("v4", before)
        project.git("submodule", "update")
        assert project.git("status", "--porcelain") == ""

    def test_two_bumps_along_one_line_merge_to_the_later(self, project):
        project.add("a", builds="git -C vendor/lib checkout -q v3")
        project.add("b", builds=write("b.txt") + "git -C vendor/lib checkout -q v2")

        project.run("--workers", "2")

        assert (self.pinned(project), len(project.calls("a")), len(project.calls("b"))) == ("v3", 1, 1)

    def test_edits_and_commits_inside_one_are_kept_for_the_repair_and_never_land(self, project):
        edit = write("vendor/lib/version", "edited")
        commit = "cd vendor/lib; echo committed >> version; git commit -qam mine"
        repair = "cp vendor/lib/version api.txt; git -C vendor/lib checkout -q v1"
        project.add("api", builds=[edit, commit, repair])

        project.run()

        assert ["no one else could fetch" in prompt for prompt in project.prompts("api")] == [False, True, True]
        assert (project.on_target("api.txt"), self.pinned(project)) == ("edited\ncommitted", "v1")

    def test_what_set_up_does_inside_one_is_no_change_and_is_there_each_time(self, project):
        bump_for_builders = "case $PWD in */build-*) git checkout -q v2; esac"
        setup = f"git submodule update --init && cd vendor/lib && touch built && {bump_for_builders}"
        project.configure(workspace={"setup": setup, "inputs": ["deps.txt"]})
        project.configure(check=[{"name": name, "run": "test -f vendor/lib/built"} for name in ("first", "second")])
        project.add("api")

        project.run()

        assert (self.pinned(project), len(project.calls("api"))) == ("v1", 1)

    def test_nested_ones_that_the_owner_never_fetched_come_from_their_remotes(self, project):
        self.library(project, "inner", "i1")
        project.git("submodule", "add", "-q", "../inner", cwd=project.root / "lib")
        self.release(project, "v4")
        project.git("submodule", "update", "--remote")
        project.git("commit", "-qam", "Bump")
        project.checks("grep -qx i1 vendor/lib/inner/version")
        move_to_a_clone(project)
        project.add("api")
        before = config(project)

        project.run()

        assert (config(project), list((project.path / "vendor/lib").iterdir())) == (before, [])

    def test_one_that_cannot_be_had_stops_the_task_before_any_spend_unless_it_is_turned_off(self, project):
        move_to_a_clone(project)
        self.go_offline(project)
        project.add("api")

        project.run(code=1)

        assert project.calls("api") == [] and "git submodule update --init" in project.task("api")["reason"]
        project.git("config", "submodule.vendor/lib.update", "none")
        project.ok("retry", "api")
        project.run()
        assert self.pinned(project) == "v1"

    def test_a_builder_adds_moves_dissolves_and_removes_them(self, project):
        self.library(project, "other", "o1")
        project.checks("test ! -e vendor && { test -f copied || cat lib/version other/version; }")
        project.add("a", builds=f"git submodule add -q {project.root}/other; git mv vendor/lib lib; rmdir vendor")
        project.add("b", after=["a"], builds="git rm -q --cached lib; rm lib/.git")
        project.add("c", after=["b"], builds="test ! -e lib/.git; git mv lib/version copied; git rm -q other")

        project.run("--workers", "1")

        assert files(project) == {".gitmodules", "copied"} and project.on_target("copied") == "v1"
        assert project.git("rev-parse", "main^:other") == project.git("rev-parse", "o1", cwd=project.root / "other")


class TestSparseCheckout:
    @pytest.fixture(autouse=True)
    def two_folders(self, project):
        project.commit({"in/a": "a", "out/kept": "kept", "out/edited": "old", "out/gone": "x"})
        project.checks("test -f out/kept")

    def test_work_sees_the_whole_tree_of_a_partial_clone_and_the_owners_cone_stays(self, project):
        move_to_a_clone(project, "--filter=blob:none", "--sparse")
        project.git("sparse-checkout", "set", "--sparse-index", "in")
        project.add("a", builds="cp out/kept out/edited; rm out/gone; touch out/new in/new; git add .")
        project.add("b", builds=write("far/b"))
        before = config(project)
        assert "?" in project.git("rev-list", "--objects", "--missing=print", "main")

        project.run()

        assert files(project) == {"in/a", "in/new", "out/kept", "out/edited", "out/new", "far/b"}
        assert project.on_target("out/edited") == "kept"
        assert {path.name for path in project.path.glob("[!.]*/*")} == {"a", "new"}
        assert (project.git("sparse-checkout", "list"), project.git("status", "-s")) == ("in", "")
        assert config(project) == before

    def test_files_that_a_builder_hides_from_itself_are_not_deleted(self, project):
        project.add("a", builds="git sparse-checkout set in; rm in/a")
        project.add("b", after=["a"], builds="cp out/kept b.txt")

        project.run("--workers", "1")

        assert files(project) == {"b.txt", "out/kept", "out/edited", "out/gone"}


class TestMerges:
    def test_an_edit_follows_a_renamed_folder_and_a_new_file_there_is_a_conflict(self, project):
        project.commit({"old/a": "a\n", "old/b": "b\n"})
        project.queue(api={"old/a": "edited", "old/c": "c"})
        project.script("api", builds="echo settled > new/c")
        project.git("mv", "old", "new")
        project.git("commit", "-qm", "Rename")

        project.run()

        assert files(project) == {"new/a", "new/b", "new/c"} and project.on_target("new/a") == "edited"
        assert project.on_target("new/c") == "settled"


class TestReftable:
    @pytest.fixture(autouse=True)
    def reftable(self, project):
        with_a_recent_git(project)
        move_to_a_clone(project, "--ref-format=reftable")

    def test_work_lands_in_the_checkout_beside_the_owners_edits(self, project):
        project.add("a", builds="git describe --all --exact-match origin/HEAD > a.txt; git switch -qc mine origin/main")
        project.add("b", after=["a"], builds=write("README.md", "new"))
        project.edit({"staged": "x", "untracked": "x"})
        project.git("add", "staged")
        os.utime(project.path / "README.md", (0, 0))

        project.run("--workers", "1")

        assert (project.path / "README.md").read_text() == "new\n"
        assert project.git("status", "--porcelain") == "A  staged\n?? untracked"
        project.ok("verify", "--strict")

    def test_an_ignored_file_made_at_the_last_moment_is_not_overwritten(self, project):
        project.edit({".git/info/exclude": "/api.txt\n"})
        project.add("api", builds=write("api.txt") + "git add -f api.txt")
        pause = project.pause_signing()
        run = project.start_run()
        pause.reached()
        project.edit({"api.txt": "mine"})
        pause.release()

        assert run.finish().code == 1 and "api.txt" in project.task("api")["reason"]
        assert (project.path / "api.txt").read_text() == "mine"

    def test_the_lock_on_all_refs_is_named_and_never_removed(self, project):
        project.edit({".git/reftable/tables.list.lock": ""})
        os.utime(project.path / ".git/reftable/tables.list.lock", (0, 0))
        project.add("api")

        project.run(code=1)

        assert "reftable/tables.list.lock" in project.task("api")["reason"]
        assert (project.path / ".git/reftable/tables.list.lock").exists()

    def test_nothing_lands_during_the_owners_cherry_pick(self, project):
        project.branch("side", {"README.md": "theirs"})
        project.commit({"README.md": "ours"})
        project.git("cherry-pick", "side", check=False)
        project.add("api")

        assert "a merge is under way" in project.run(code=1).out


class TestBranchesAndClones:
    def test_trunk_is_found_through_a_remote_of_any_name_and_a_detached_head_stays(self, project):
        project.git("branch", "-m", "trunk")
        del project.policy["target"]
        head = project.configure()
        move_to_a_clone(project, "--origin=upstream")
        project.git("branch", "main")
        project.git("switch", "-q", "--detach")
        project.add("api")

        project.run()

        assert project.git("show", "trunk:api.txt") == "api" and project.on_target("api.txt") is None
        assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")
        project.ok("verify", "upstream/trunk..trunk", "--strict")

    @pytest.mark.parametrize("option", ["--depth=1", "--bare"])
    def test_work_is_merged_and_lands_in_a_clone_that_lacks_something(self, project, option):
        start = project.commit({"more.txt": "history"})
        move_to_a_clone(project, option)
        project.add("a")
        project.add("b")

        project.run()

        assert files(project) == {"more.txt", "a.txt", "b.txt"}
        project.ok("verify", f"{start}..main", "--strict")

    def test_before_the_first_commit_each_command_that_needs_one_says_so(self, new_repository):
        for words in (["run"], ["claim", "--as", "me"], ["doctor"]):
            result = new_repository.harness(*words)

            assert result.code != 0 and "commit to main" in result.out + result.err, result


class TestLocks:
    def test_reading_writes_nothing_of_gits_and_needs_none_of_its_locks(self, project):
        def state():
            paths = (path for path in project.path.glob(".git/**/*") if "harness" not in path.parts)
            return {path: path.stat().st_mtime_ns for path in (project.path / ".git", *paths)}

        project.add("api")
        project.add("held", builds=write("README.md"))
        project.edit({"README.md": "mine"})
        project.run(code=1)
        os.utime(project.path / "api.txt", (0, 0))  # Which `git status` would write to the index.
        project.edit({".git/refs/heads/main.lock": "", ".git/packed-refs.lock": ""})
        before = state()

        for words in ("status", "show held", "log", "diff held", "receipt", "verify", "run --dry-run"):
            project.ok(*words.split())

        assert state() == before

    def test_what_a_killed_git_left_on_our_own_refs_and_worktrees_is_cleared(self, project):
        project.add("first")
        project.run()
        head = '"$(git rev-parse --git-dir)/HEAD.lock"'
        work = project.branch("side", {"api.txt": "x"})
        project.add("api")
        project.add("more", builds=write("more.txt") + f"git checkout -q main; touch {head}")
        project.plan()
        locks = [".git/refs/notes/harness.lock", f".git/refs/harness/tasks/api/{work[:12]}.lock"]
        locks += [notes / "index.lock" for notes in project.home.glob("repositories/*/worktrees/*.state")]
        project.edit(dict.fromkeys(locks, ""))
        os.utime(project.path / locks[0], (0, 0))

        project.ok("submit", "api", "--ref", work)
        project.run()

        assert list(project.path.glob(".git/refs/**/*.lock")) + list(project.home.glob("**/*.state/index.lock")) == []

    def test_the_owners_lock_is_named_and_never_removed_however_old(self, project):
        lock = project.path / ".git/index.lock"
        lock.touch()
        os.utime(lock, (0, 0))
        project.add("api")

        project.run(code=1)

        assert str(lock) in project.task("api")["reason"] and lock.exists()
        assert project.git("status", "--porcelain") == ""
