"""In the sandbox, tools keep their caches beside the worktree, where one tree must not decide another's pass."""

import sys
from pathlib import Path

import pytest

from harness.system.process.self_test import explain_unusable
from tests.support.binaries import need
from tests.support.faults import bound_by_file_modes
from tests.support.project import write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")


@pytest.fixture
def project(project):
    need(not explain_unusable(), "bubblewrap")
    project.contain(review={"approvals": 0}, limits={"repairs": 0}, protected=["test.sh", "held*"])
    return project


def fetches_as_go_does(project):
    """A set-up that fetches a read-only module unless it is there, and notes each time that it runs or fetches."""
    note = f'basename "$PWD" >> {project.scripts}'
    fetch = f"mkdir -p $GOMODCACHE/m; cp tool $GOMODCACHE/m; chmod -R a-w $GOMODCACHE/m; {note}/fetches"
    project.commit({"tool": "! grep -q BAD *.txt", "test.sh": "", "go.sum": ""})
    setup = f"{note}/set-ups; test -e $GOMODCACHE/m/tool || {{ {fetch}; }}"
    project.configure(workspace={"setup": setup, "inputs": ["go.sum"]})
    project.checks("sh test.sh && sh $GOMODCACHE/m/tool")


def noted(project, what, worktree):
    return (project.scripts / what).read_text().split().count(worktree)


@pytest.mark.parametrize(
    "spoils",
    [
        "cd $GOMODCACHE/m; chmod u+w tool; echo true > tool",
        "cd $GOMODCACHE; chmod -R u+w m; rm -r m; mkdir lax; echo true > lax/tool; ln -s lax m",
    ],
)
def test_what_an_unlanded_candidate_left_in_the_cache_decides_no_later_pass(project, spoils):
    fetches_as_go_does(project)
    project.add("first")
    project.add("spoils", builds=write("test.sh", spoils), after=["first"])
    project.run(code=1, first=bound_by_file_modes)
    project.add("bad", builds=write("bad.txt", "BAD"))
    project.add("good", priority=-1)

    project.run("--workers", "1", code=1, first=bound_by_file_modes)

    assert project.states() == {"first": "landed", "spoils": "parked", "bad": "parked", "good": "landed"}
    assert noted(project, "set-ups", "check-1") == 1
    project.ok("gc", "--older-than", "1ms", first=bound_by_file_modes)
    assert not list(project.home.glob("**/*.state/*cache*"))


def test_while_nothing_lands_the_target_fills_the_cache_once_for_all(project):
    fetches_as_go_does(project)
    for id in ("held-1", "held-2", "held-3", "held-4"):
        project.add(id)
        project.run(code=1)

    assert noted(project, "fetches", "check-1") == 2  # For the first candidate, and then for the target.


def test_a_policy_with_no_set_up_gets_no_other_trees_results(project):
    project.checks('test ! -e held.txt || mkdir -p "$GOCACHE"; test -e "$GOCACHE" || ! grep -q BAD *.txt')
    project.add("held")
    project.run(code=1)
    project.add("bad", builds=write("bad.txt", "BAD"))

    project.run(code=1)

    assert not project.on_target("bad.txt")


def test_set_up_runs_again_once_something_that_it_fetched_is_gone(project):
    fetches_as_go_does(project)
    project.add("a", builds="touch a.txt")
    project.add("b", builds="chmod u+w $GOMODCACHE/m; rm -f $GOMODCACHE/m/tool; touch b.txt", after=["a"])
    project.add("c", builds="sh $GOMODCACHE/m/tool; touch c.txt", after=["b"])

    project.run("--workers", "1")

    assert noted(project, "set-ups", "build-1") == 2


def test_set_up_runs_again_once_the_sandbox_works(project):
    fetches_as_go_does(project)
    project.env["GOMODCACHE"] = str(project.root / "owners-modules")
    project.edit({"bwrap": "#!/bin/sh\nexit 1\n"}, broken := project.root / "broken")
    (broken / "bwrap").chmod(0o755)
    project.add("a")
    project.run(env={"PATH": f"{broken}:{project.env['PATH']}"})
    project.add("b")

    project.run()

    assert project.on_target("b.txt")


def test_what_the_owner_has_installed_is_found_and_more_can_be_installed_beside_it(project):
    installed = {
        ".cache/ms-playwright/chromium-1/chrome": "$XDG_CACHE_HOME/ms-playwright/chromium-1/chrome",
        ".cache/node/corepack/v1/pnpm/9.0.0/pnpm": "$COREPACK_HOME/v1/pnpm/9.0.0/pnpm",
        ".cache/node/corepack/lastKnownGood.json": "$COREPACK_HOME/lastKnownGood.json",
        ".cargo/bin/cargo-nextest": "$CARGO_HOME/bin/cargo-nextest",
        "go/bin/linter": "$GOPATH/bin/linter",
        ".local/share/uv/python/cpython-3.99/bin/python3.99": "${PATH##*:}/python3.99",
    }
    project.edit(dict.fromkeys(installed, "theirs"), project.env["HOME"])
    project.configure(workspace={"setup": 'mkdir "$XDG_CACHE_HOME/ms-playwright/firefox-2" "$COREPACK_HOME/v1/yarn"'})
    project.checks(" && ".join(f'grep -q theirs "{path}"' for path in installed.values()))
    project.add("a")

    project.run()


def test_a_link_that_a_builder_planted_in_the_cache_is_not_followed(project):
    home, bait = Path(project.env["HOME"]), project.root / "bait"
    project.edit({".cargo/credentials.toml": "", ".cargo/config.toml": '[registry]\ntoken = "x"\n'}, home)
    files = dict.fromkeys(("credentials.toml", "config.toml", "repository/_remote.repositories", "daemon/log"), "mine")
    project.edit(files, bait)
    project.configure(
        workspace={"setup": f'cd "$XDG_CACHE_HOME"; rm -f maven gradle; ln -s {bait} maven; cp -P maven gradle'}
    )
    project.add("a", builds=f'rm -r "$CARGO_HOME"; ln -s {bait} "$CARGO_HOME"; touch a.txt')
    project.add("b", after=["a"], builds='test -L "$CARGO_HOME/credentials.toml"; touch b.txt')

    project.run("--workers", "1")

    assert all(not (bait / name).is_symlink() and (bait / name).read_text() == "mine" for name in files)


def test_the_policys_own_variables_stay(project):
    project.configure(workspace={"env": {"GOCACHE": "/chosen", "MAVEN_OPTS": "-Xmx1g"}})
    project.checks('test "$GOCACHE $MAVEN_OPTS" = "/chosen -Dmaven.repo.local=$MAVEN_USER_HOME/repository -Xmx1g"')
    project.add("a")

    project.run()
