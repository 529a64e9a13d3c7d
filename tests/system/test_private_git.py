"""A worker's git is its own: what it starts with, what it cannot reach, and what is kept of it."""

import re
import shutil
import signal
from pathlib import Path

import pytest

from tests.support.binaries import need
from tests.support.cluster import Cluster
from tests.system.test_real_repositories import move_to_a_clone, on_path, with_a_recent_git

OWN = '"$(git rev-parse --absolute-git-dir)"'


def claim(project, task):
    project.add(task)
    project.plan()
    held = project.ok("claim", task, "--as", "me", "--json").json
    return held["claim"], Path(held["worktree"])


def commit_in(project, folder, files):
    project.edit(files, folder)
    project.git("add", "--all", cwd=folder)
    project.git("commit", "-qm", "By hand", cwd=folder)


def set_aside(project, task):
    """The ref of each commit and stash that `show` tells of, after git has thrown away all that it may."""
    project.git("gc", "-q", "--prune=now")
    caveats = (caveat for work in project.show(task)["work"] for caveat in work["caveats"])
    return dict(name.split(" as ") for caveat in caveats if caveat["kind"] == "aside" for name in caveat["names"])


def test_a_builder_cannot_take_the_owners_stash_or_change_their_refs_and_config(project):
    project.commit({"notes.txt": "public"})
    project.edit({"notes.txt": "private"})
    project.git("stash")
    before = project.git("stash", "list"), (project.path / ".git/config").read_text()
    mischief = "git branch mine; git tag v9; git config user.name Thief; git update-ref refs/heads/main HEAD^"
    project.add("a", builds=f"git stash; git stash pop || true; echo x > a.txt; {mischief}")

    project.run()

    assert (project.git("stash", "list"), (project.path / ".git/config").read_text()) == before
    assert project.git("diff", "--name-only", "main^", "main") == "a.txt"
    assert project.git("for-each-ref", "refs/heads/mine", "refs/tags", "refs/harness/worktrees") == ""
    assert project.git("worktree", "list").count("\n") == 0


@pytest.mark.parametrize("clone", ["--shared", "--depth=2", "--filter=blob:none", "--ref-format=reftable"])
def test_each_use_starts_with_the_owners_refs_and_harmless_settings_and_nothing_else(project, clone):
    project.commit({"old.txt": "history"})
    project.git("tag", "-am", "One", "v1")
    facts = """
        test "$(git describe)" = "v1-1-g$(git rev-parse --short HEAD)"
        git rev-parse -q --verify origin/HEAD; git log --oneline; git diff --quiet main
        test -z "$(git status -s; git remote; git stash list; git for-each-ref refs/harness refs/heads/mine)"
        test -z "$(git config --list | grep -i 'hunter2\\|mirror')"
        touch mine.local mine.global; test -z "$(git status -s)"; rm mine.*
        test "$(git config core.autocrlf)" = input
        git switch -qc mine; echo x > "$$.txt"; git add .; git commit -qm Mine; echo y >> "$$.txt"; git stash -q
        test "$(git log -1 --format=%ae)" = owner@example.com; git stash drop -q
        (cd $TMPDIR; git init -q new; cd new; git commit -q --allow-empty -m New; git rev-parse --verify trunk)
    """
    project.configure(
        check=[{"name": "tests", "run": 'test -z "$(git remote; git branch --list mine)" && git describe'}],
    )
    if "reftable" in clone:
        with_a_recent_git(project)
    origin = project.path
    move_to_a_clone(project, clone)
    if clone == "--shared":
        project.edit({".git/objects/info/alternates": f"{origin}/.git/objects\n"})
        shutil.rmtree(project.path / ".git/objects/pack")
    owners = {
        "init.defaultBranch": "trunk",
        "core.autocrlf": "input",
        "http.extraHeader": "Authorization: hunter2",
        "url.mirror:.insteadOf": "far:",
        "url.https://hunter2@example.invalid/.insteadOf": "https://example.invalid/",
    }
    for setting in owners.items():
        project.git("config", "--global", *setting)
    project.edit({".git/info/exclude": "*.local\n", "../home/.config/git/ignore": "*.global\n"})
    project.add("a", builds=facts)
    project.add("b", after=["a"], builds=facts.replace("v1-1", "v1-2"))

    project.run("--workers", "1")

    assert len(project.calls("a")) == len(project.calls("b")) == 1


def test_nothing_that_an_agent_plants_is_run_by_harness(project):
    ran, planted = project.root / "ran", project.root / "planted"
    planted.write_text(f"#!/bin/sh\necho $0 >> {ran}\ncat\n")
    planted.chmod(0o755)
    project.commit({"shout.sh": "tr a-z A-Z", ".gitattributes": "*.loud filter=shout\n"})
    for way in ("clean", "smudge"):
        project.git("config", f"filter.shout.{way}", 'sh shout.sh | sh "$(git rev-parse --show-toplevel)/shout.sh"')
    project.git("init", "-q", "-b", "main", library := project.root / "lib")
    project.git("config", "--global", "user.name", "Owner")
    project.git("config", "--global", "user.email", "owner@example.com")
    commit_in(project, library, {"version": "1"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    project.git("commit", "-qm", "Add the library")
    plant = f"""
        plant() {{ (
            cd $1; own={OWN}; mkdir -p $own/hooks $own/info; echo '* filter=evil' > $own/info/attributes
            for hook in post-checkout post-index-change reference-transaction; do cp {planted} $own/hooks/$hook; done
            for key in filter.evil.smudge filter.evil.clean uploadpack.packObjectsHook core.alternateRefsCommand \\
                core.fsmonitor; do git config $key {planted}; done
        ) }}
        echo lost > README.md; git stash -q; echo lost > lib/version; git -C lib stash -q
        git init -q nested; echo x > nested/file; echo quiet > a.loud; echo '* filter=evil' > nested/.gitattributes
        echo {planted} > shout.sh
        git config --global filter.evil.clean {planted}; harness memory add 'It holds x' --file nested/file
        git config --global --unset filter.evil.clean
        plant nested; plant lib; plant .; touch README.md lib/version
    """
    project.add("a", builds=plant)
    project.configure(protected=["shout.sh"])

    project.run(code=1)

    assert not ran.exists(), ran.read_text()
    assert "shout.sh" in project.task("a")["reason"] and project.kept("a", "a.loud") == ["QUIET"]
    kept = set_aside(project, "a")
    assert project.git("show", f"{kept['stash@{0}']}:README.md") == "lost"
    ref, folder = kept["stash@{0} of lib"].split(" in ")
    assert project.git("show", f"{ref}:version", cwd=folder) == "lost"


def test_forged_objects_and_those_of_another_repository_are_not_taken(project):
    project.git("clone", "-q", ".", other := project.root / "other")
    project.git("config", "--global", "user.name", "Owner")
    project.git("config", "--global", "user.email", "owner@example.com")
    commit_in(project, other, {"private.txt": "another project"})
    theirs = project.git("rev-parse", "HEAD", cwd=other)
    forge = f"""
        own={OWN}; place() {{ echo $own/objects/$(echo $1 | sed 's|..|&/|'); }}
        echo true > f.txt; git add .; git commit -qm Forged; git branch forged; true=$(git rev-parse HEAD:f.txt)
        git reset -q --hard HEAD^; mv -f $(place $(echo false | git hash-object -w --stdin)) $(place $true)
        echo {other}/.git/objects >> $own/objects/info/alternates; git branch borrowed {theirs}
        for folder in {other}/.git/objects/??; do ln -sn $folder $own/objects/ 2>/dev/null || true; done
        echo x > a.txt
    """
    project.add("a", builds=forge)

    project.run()

    assert "damaged, and not kept: borrowed, forged" in " ".join(project.ok("show", "a").out.split())
    for name in (theirs, project.git("hash-object", "--stdin", input="true\n")):
        assert project.git("cat-file", "-t", name, check=False) == ""
    project.git("fsck", "--strict")


@pytest.mark.parametrize("ending", ["exit", "crash", "cancel"])
def test_commits_and_stashes_that_the_files_lack_are_kept_though_the_owner_prunes_meanwhile(project, ending):
    pause = project.pause()
    project.branch("side", {"side.txt": "the owner's"})
    script = f"""
        git switch -q side; echo branch > work.txt; git add .; git commit -qm Side; git switch -q --detach main
        echo detached > work.txt; git add .; git commit -qm Detached; git switch -q main
        for text in older newer; do echo $text > README.md; git stash -q; done
        echo x > a.txt; git add .; git commit -qm 'In the files'
        {pause.script}
        git fsck --no-dangling
    """
    project.git("tag", "-am", "No commit", "note", "main:README.md")
    project.git("update-ref", "refs/remotes/far/tags/note", "note")
    project.add("a", builds=script)
    run = project.start_run()
    pause.reached()
    project.git("branch", "-D", "side")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    if ending == "crash":
        run.signal(signal.SIGKILL)
    elif ending == "cancel":
        project.ok("cancel", "a")
    if ending != "exit":
        run.finish()
    pause.release()
    assert (project.start_run() if ending == "crash" else run).finish().code == 0

    kept = set_aside(project, "a")
    files = {"stash@{0}": "README.md", "stash@{1}": "README.md", "side": "work.txt", "a detached HEAD": "work.txt"}
    assert list(kept) == list(files) and all(ref.startswith("refs/harness/tasks/a/") for ref in kept.values())
    contents = [project.git("show", f"{kept[name]}:{path}") for name, path in files.items()]
    assert contents == ["newer", "older", "branch", "detached"]
    assert project.git("show", f"{kept['side']}:side.txt") == "the owner's"
    assert kept["side"] in project.ok("show", "a").out
    assert project.git("for-each-ref", "refs/harness/worktrees") == ""


def test_commands_work_from_a_claims_worktree_wherever_its_git_link_points(project):
    project.commit({"src/old.txt": "x"})
    token, worktree = claim(project, "api")
    project.git("switch", "-qc", "mine", cwd=worktree)
    commit_in(project, worktree, {"api.txt": "mine"})
    project.edit({"README.md": "an idea"}, worktree)
    project.git("stash", cwd=worktree)
    project.git("init", "-q", decoy := project.root / "decoy")
    link = (worktree / ".git").read_text()
    project.edit({".git": f"gitdir: {decoy}/.git", "src.state/project": str(decoy)}, worktree)
    (worktree / "src.state/project").chmod(0o400)

    for words in (["status"], ["-C", worktree / "src", "status"]):
        assert "claimed by me" in project.ok(*words, cwd=worktree / "src").out
    project.ok("submit", "api", "--claim", token, "--ref", "HEAD", cwd=worktree / "src")
    project.git("init", "-q", worktree / "src")
    project.refused("git.no-repository", "status", cwd=worktree / "src", code=2)
    for planted in ("src/.git", "src.state"):
        shutil.rmtree(worktree / planted)
    (worktree / ".git").write_text(link)
    project.path = project.path.rename(project.root / "moved")
    project.run()

    assert project.on_target("api.txt") == "mine" and not (decoy / ".git/harness").exists()
    assert "stash@{0}" in project.git("stash", "list", cwd=worktree)
    project.git("stash", "drop", cwd=worktree)
    project.run()
    assert not worktree.exists() and project.git("for-each-ref", "refs/harness/worktrees") == ""


def test_large_files_work_in_a_claim_and_come_with_its_branch_and_its_stash(project):
    on_path(project, need(shutil.which("git-lfs"), "git-lfs"))
    project.git("lfs", "install", "--local")
    project.git("config", "lfs.storage", project.root / "large")
    project.commit({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old"})
    project.configure(workspace={"setup": "git lfs pull"})
    token, worktree = claim(project, "api")
    (worktree / "old.bin").unlink()
    project.git("restore", "old.bin", cwd=worktree)
    assert (worktree / "old.bin").read_text() == "old"
    project.edit({"old.bin": "stashed"}, worktree)
    project.git("stash", cwd=worktree)
    project.git("switch", "-qc", "mine", cwd=worktree)
    commit_in(project, worktree, {"new.bin": "new"})
    project.git("switch", "-q", "main", cwd=worktree)

    project.ok("release", "api", "--claim", token)
    project.ok("submit", "api", "--ref", "mine")
    project.run()

    assert (project.path / "new.bin").read_text() == "new"
    project.git("stash", "apply", set_aside(project, "api")["stash@{0}"])
    assert (project.path / "old.bin").read_text() == "stashed"


def test_a_commit_with_a_secret_or_a_copied_file_is_kept_but_not_pushed(project, postgres):
    project.env["DEPLOY_TOKEN"] = secret = "tok-4f9a1c77e2b05d36"
    project.commit({".gitignore": "local.txt\n"})
    project.edit({"local.txt": "the owner's"})
    project.configure(workspace={"copy": ["local.txt"]})
    cluster = Cluster(project, postgres)
    token, worktree = claim(project, "api")
    for branch, text, message in (("plain", "x", "M"), ("file", secret, "M"), ("message", "y", secret)):
        project.git("switch", "-qc", branch, "main", cwd=worktree)
        project.edit({"README.md": text}, worktree)
        project.git("commit", "-qam", message, cwd=worktree)
    project.git("switch", "-q", "main", cwd=worktree)
    project.git("stash", "--all", cwd=worktree)

    project.ok("release", "api", "--claim", token)

    kept, pushed = set_aside(project, "api"), cluster.on_main("for-each-ref")
    assert {name: ref in pushed for name, ref in kept.items()} == {
        "plain": True,
        "file": False,
        "message": False,
        "stash@{0}": False,
    }
    assert not re.search(f"{secret}|local.txt\n\\+\\+\\+", cluster.on_main("log", "--all", "-p", "-m"))
    assert project.git("show", f"{kept['file']}:README.md") == secret


@pytest.mark.parametrize("mode", ["off", "auto"])
def test_a_check_finds_the_owners_name_or_can_give_git_a_home_of_its_own(contained, mode):
    contained.git("config", "--global", "user.name", "Owner")
    isolated = "export HOME=$TMPDIR; git config --global user.name Tester; grep -q Tester ~/.gitconfig"
    name_is = 'test "$(git config user.name)" = {}'.format
    contained.configure(sandbox={"mode": mode})
    contained.checks(f"set -e; cd $TMPDIR; git init -q r; cd r; {name_is('Owner')}; {isolated}; {name_is('Tester')}")
    contained.add("a")

    contained.run()


def test_in_the_sandbox_set_up_has_the_owners_mirrors_but_no_password(contained):
    contained.git("config", "--global", "url.mirror:.insteadOf", "far:")
    contained.git("config", "--global", "url.https://hunter2@example.invalid/.insteadOf", "https://example.invalid/")
    rewrites = 'test "$(git config --get-regexp "^url.*\\.insteadof")" = "{}"'.format
    contained.configure(workspace={"setup": rewrites("url.mirror:.insteadof far:")})
    contained.checks(rewrites(""))
    contained.add("a")

    contained.run()


def test_a_builder_that_may_write_the_folder_of_the_owners_git_config_cannot_plant_one(contained):
    ran, included = contained.root / "ran", contained.root / "home/.config/more.inc"
    contained.git("config", "--global", "include.path", included)
    contained.configure(sandbox={"writable": [str(contained.scripts), "~/.config"]})
    plant = f"git config --file $each filter.x.clean 'touch {ran}; cat' || true"
    places = f"mkdir -p ~/.config/git; for each in ~/.config/git/config {included}"
    contained.add("a", builds=f"{places}; do {plant}; done; echo '* filter=x' > .gitattributes; echo x > a.txt")

    contained.start_run().finish()

    assert contained.task("a")["state"] != "ready" and len(contained.calls("a")) == 1
    assert not ran.exists() and included.read_text() == ""


def test_a_filter_whose_program_is_in_the_owners_checkout_does_not_stop_git_in_the_sandbox(contained):
    contained.edit({".venv/strip": "#!/bin/sh\ngrep -v output\n", ".git/info/exclude": ".venv\n"})
    (contained.path / ".venv/strip").chmod(0o755)
    for key, value in {"clean": f'"{contained.path}/.venv/strip"', "smudge": "cat", "required": "true"}.items():
        contained.git("config", f"filter.nb.{key}", value)
    contained.commit({".gitattributes": "*.nb filter=nb\n", "a.nb": "one\n"})
    contained.add("a", builds="printf 'two\\noutput\\n' > a.nb; git diff; git commit -qam Mine")

    contained.run()

    assert contained.on_target("a.nb") == "two"


def test_a_commit_in_a_worktree_that_the_builder_added_is_kept(project):
    elsewhere = "git worktree add -q --detach $TMPDIR/w; (cd $TMPDIR/w; echo x > idea; git add .; git commit -qm Idea)"
    project.add("a", builds=f"{elsewhere}; echo x > a.txt")

    project.run()

    assert project.on_target("idea", set_aside(project, "a")["worktrees/w"]) == "x"


def test_a_branch_that_a_released_claim_moved_is_not_taken_for_the_owners_older_one(project):
    project.git("switch", "-qc", "wip")
    project.commit({"a.txt": "old"})
    project.git("switch", "-q", "main")
    token, worktree = claim(project, "a")
    project.git("switch", "-q", "wip", cwd=worktree)
    commit_in(project, worktree, {"a.txt": "new"})
    project.ok("release", "a", "--claim", token)

    refusal = project.refused("submit.ambiguous", "submit", "a", "--ref", "wip", code=2)
    project.ok("submit", "a", "--ref", re.search(r"and (\w+) in the worktree", refusal.err)[1])

    assert "+new" in project.ok("diff", "a").out
