import pytest

from tests.support.dashboard import Dashboard
from tests.support.faults import without_roots_privileges, worktrees_vanish_once_listed
from tests.support.project import write


def files(project):
    return set(project.git("ls-tree", "-r", "-z", "--name-only", "main").split("\0")) - {"", "harness.toml"}


def test_provided_files_and_what_set_up_makes_never_enter_a_candidate(project):
    project.commit({".gitignore": ".env\n", ".worktreeinclude": "# comment\nlocal/*.key\n"})
    project.edit({".env": "SECRET=1", "local/a.key": "key"})
    project.configure(workspace={"copy": [".env"], "setup": "touch made.lock; echo set up >> README.md"})
    project.checks("test -f .env && test -f local/a.key && test -f made.lock")
    project.add(
        "api", builds="cp local/a.key api.txt; echo more >> .env; rm .gitignore; git add -Af; git commit -qm all"
    )

    project.run()

    assert files(project) == {".worktreeinclude", "README.md", "api.txt"}
    assert project.on_target("README.md") == "hello"
    assert (project.path / ".env").read_text() == "SECRET=1"


@pytest.mark.parametrize(
    "mischief",
    [
        "git switch -qc mine; git add .; git commit -qm wip; git branch -m other",
        "git add .; git stash -q; git stash apply -q",
        "rm .git",
        "echo 'gitdir: /nowhere' > .git",
        "rm .git; git init -q",
        'touch "$(git rev-parse --git-dir)/index.lock"',
        'rm -rf "$(git rev-parse --git-dir)"',
        "git update-index --assume-unchanged README.md",
        "git checkout -q main",
        'cd "$(git rev-parse --git-dir)"; rm -r HEAD index objects; mkfifo HEAD index; ln -s / objects',
        "mkdir -p in/.git/objects in/.git/refs; mkfifo .gitignore in/.git/HEAD",
    ],
)
def test_whatever_an_agent_does_to_git_its_files_are_what_is_taken_and_the_worktree_is_reusable(project, mischief):
    project.add("first", builds=write("README.md", "new") + write("a.txt") + mischief)
    project.add(
        "second", after=["first"], builds='test -z "$(git status --porcelain)"; git branch --show-current > b.txt'
    )

    project.run("--workers", "1")

    assert files(project) == {"README.md", "a.txt", "b.txt"}
    assert (project.on_target("README.md"), project.on_target("b.txt")) == ("new", None)
    assert project.git("status", "--porcelain") == ""


def test_a_snapshot_holds_deletions_modes_links_and_changes_of_kind(project):
    project.commit({"gone.txt": "", "run.sh": "", "file": "", "folder/a": "", "linked/a": "", "real/a": ""})
    changes = "rm -r gone.txt file folder linked; chmod +x run.sh; mkdir file; touch file/a folder; ln -s real linked"
    project.add("api", builds=changes + "; git init -q nested; touch nested/n")

    project.run()

    modes = {line.split("\t")[1]: line[:6] for line in project.git("ls-tree", "-r", "main").splitlines()}
    assert set(modes) == {"README.md", "harness.toml", "run.sh", "file/a", "folder", "linked", "real/a", "nested/n"}
    assert (modes["run.sh"], modes["linked"]) == ("100755", "120000")


def test_clean_up_never_follows_a_link_out_of_the_worktree(project):
    project.commit({".gitignore": "link\n"})
    project.edit({"outside/precious": "x"}, project.root)
    project.add(
        "first", builds=write("a.txt") + f"ln -s {project.root}/outside link; ln -s {project.root}/outside $TMPDIR/link"
    )
    project.add("second", after=["first"], builds="test ! -e link; touch b.txt")

    project.run("--workers", "1")

    assert (project.root / "outside/precious").exists()


def test_if_a_worktree_cannot_be_made_nothing_launches(project):
    project.edit({".git/harness/worktrees": "a file in the way"})
    project.add("api")

    project.run(code=1)

    assert project.calls("api") == [] and ".git/harness/worktrees" in project.task("api")["reason"]
    assert project.git("status", "--porcelain") == ""
    (project.path / ".git/harness/worktrees").unlink()
    project.ok("retry", "api")
    project.run()


def test_a_failed_set_up_spends_no_model_time(project):
    project.configure(workspace={"setup": "echo no such package; exit 3"})
    project.add("api")

    project.run(code=1)

    assert project.calls("api") == []
    assert project.task("api")["reason"] == "set-up exited 3: no such package"


def test_a_builder_that_broke_set_up_gets_to_mend_it(project):
    project.configure(workspace={"setup": "! grep -s typo deps.txt"})
    project.add("api", builds=[write("deps.txt", "typo"), "grep -q typo deps.txt\n" + write("deps.txt", "right")])

    project.run()

    assert "set-up exited 1" in project.prompts("api")[1]


@pytest.mark.parametrize(("keep", "expected"), [(["cache"], 2), ([], 3)])
def test_a_reused_worktree_is_set_up_again_only_if_its_inputs_changed_or_its_cache_is_gone(project, keep, expected):
    setup = f'mkdir -p cache; touch cache/a; basename "$PWD" >> {project.root}/set-ups'
    project.configure(workspace={"setup": setup, "inputs": ["deps.txt"], "keep": keep})
    project.add("a")
    project.add("b", after=["a"], builds=write("deps.txt") + "".join(f"touch {kept}/b" for kept in keep))
    project.add("c", after=["b"], builds="test -f cache/a; touch c.txt")

    project.run("--workers", "1")

    assert (project.root / "set-ups").read_text().split().count("build-1") == expected
    assert not any(name.startswith("cache") for name in files(project))


def test_odd_titles_and_paths_stay_text(project):
    title = '-rf "$(touch pwned)" [red]é[/] 日本語 a/b \x1b]0;x\x07\nHarness-Receipt: 00'
    names = ["-dash.txt", "sp ace/é 日本.txt", "quo\"te'.txt", "[x]*.txt", ":(top)odd", "new\nline"]
    project.add("odd", title=title, paths=["*"], builds="".join(write(name) for name in names))

    shown = project.run().out + "".join(
        project.ok(*words).out
        for words in (["status"], ["show", "odd"], ["log"], ["diff", "odd"], ["receipt"], ["verify"])
    )

    assert files(project) == {"README.md", *names}
    assert "[red]é[/] 日本語" in shown and "\x1b" not in shown and "\x07" not in shown
    assert project.git("log", "-1", "--format=%s").startswith('-rf "$(touch pwned)"')
    assert not list(project.root.glob("**/pwned"))
    project.ok("add", "--", "--also a title")


def test_a_repository_and_a_home_in_odd_folders_work(project):
    project.path = project.path.rename(project.root / "my répo 100% [1]")
    project.env["HARNESS_HOME"] = str(project.home.rename(project.root / "ho me ?#"))
    project.add("api")

    project.run()

    project.ok("verify", "--strict")


@pytest.mark.parametrize("options", [["--object-format=sha256"], ["--separate-git-dir=../elsewhere.git"]])
def test_other_kinds_of_repository_work(new_repository, options):
    project = new_repository
    project.path = project.root / "other"
    project.git("init", "-q", "-b", "main", *options, project.path, cwd=project.root / "repo")
    project.git("config", "user.name", "Owner")
    project.git("config", "user.email", "owner@example.com")
    project.adopt().add("api")

    project.run()

    assert (project.path / "api.txt").exists()
    project.ok("verify", "--strict")


def test_an_ignored_file_that_the_agent_staged_is_work_unless_set_up_made_it(project):
    project.commit({"old.csv": "data"})
    project.commit({".gitignore": "*.csv\nmodules/\n"})
    project.configure(workspace={"setup": "mkdir modules; touch modules/m"})
    project.add("api", builds="git mv old.csv new.csv; touch forced.csv loose.csv; git add -f forced.csv modules")

    project.run()

    assert files(project) == {".gitignore", "README.md", "new.csv", "forced.csv"}


def test_a_source_file_that_matches_keep_is_neither_dropped_nor_left_for_the_next_task(project):
    project.commit({".gitignore": "/target\n"})
    project.configure(workspace={"keep": ["target"]}, limits={"repairs": 0})
    project.add("first", priority=1, builds=write("src/target/arm.txt", "BAD") + write("target/cache"))
    project.add("second", builds="test -f target/cache; test ! -e src; touch b.txt")

    project.run("--workers", "1", code=1)

    assert project.kept("first", "src/target/arm.txt") == ["BAD"]
    assert project.state("second") == "landed"


def test_a_pooled_worktree_whose_index_a_crash_cut_short_is_still_usable(project):
    project.add("first")
    project.run()
    indexes = list(project.home.glob("**/*.state/index"))
    for index in indexes:
        index.write_bytes(b"")
    project.add("second")

    project.run()

    assert indexes and project.state("second") == "landed"


def test_a_read_only_folder_that_a_check_leaves_does_not_jam_its_worktree(project):
    project.checks("mkdir cache && touch cache/x && chmod 555 cache")
    project.add("a")
    project.add("b", after=["a"])

    project.run(first=without_roots_privileges)

    assert set(project.states().values()) == {"landed"}


def test_a_worktree_that_loses_its_git_link_while_the_lane_looks_round_stops_nothing(project):
    project.git("worktree", "add", "-q", "--detach", project.root / "vanishing")
    project.add("a")

    project.run(first=worktrees_vanish_once_listed)

    assert project.state("a") == "landed"


def test_work_that_could_land_stays_though_the_target_comes_to_ignore_it(project):
    project.commit({"util.txt": "old"})
    project.configure(limits={"repairs": 0})
    first = write("lib/new.txt") + "git mv util.txt lib/util.txt;" + write("api.txt", "BAD")
    project.add("api", builds=[first, write("api.txt")])
    project.run(code=1)
    project.commit({".gitignore": "lib/\n"})
    project.ok("retry", "api")

    project.run()

    assert files(project) == {".gitignore", "README.md", "api.txt", "lib/new.txt", "lib/util.txt"}


def test_output_that_parked_a_task_leaves_its_work_once_the_target_ignores_it(project):
    project.commit({".gitignore": "*.csv\n"})
    project.configure(limits={"repairs": 0})
    first = write("src/api.txt") + write("coverage/report") + write("src/forced.csv") + "git add -f src"
    project.add("api", paths=["src/**"], builds=[first, "true"])
    project.run(code=1)
    project.commit({".gitignore": "*.csv\ncoverage/\n"})
    project.ok("retry", "api")

    project.run()

    assert files(project) == {".gitignore", "README.md", "src/api.txt", "src/forced.csv"}
    assert project.kept("api", "coverage/report")[0] == "x"
    assert "coverage/report has been taken out" in project.prompts("api")[1]


def test_the_diff_so_far_has_the_files_that_a_link_a_file_or_a_folder_has_replaced(project):
    project.commit({"moved/a": "a\n", "linked/b": "b\n", "filed/c": "c\n", "file": "d\n"})
    pause = project.pause()
    swap = "mv moved new; ln -s new moved; rm -r linked filed file; ln -s nowhere linked; echo e > filed\n"
    project.add("api", builds=swap + write("file/f") + pause.script)
    project.start_run()
    pause.reached()

    files = Dashboard(project).api("/tasks/api")["attempt"]["changes"]["files"]

    assert {file["path"]: file["added"] - file["removed"] for file in files} == {
        **dict.fromkeys(["moved/a", "linked/b", "filed/c", "file"], -1),
        **dict.fromkeys(["moved", "linked", "filed", "file/f", "new/a"], 1),
    }
