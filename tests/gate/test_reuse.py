"""A pass is evidence only of the tree, and the surroundings, that it was found with."""

import pytest

from tests.support.project import write


def runs_of_the_check(project):
    return [event["run"] for event in project.events("check.ran")]


def test_a_pass_is_not_reused_once_a_passed_variable_has_changed(project):
    project.configure(workspace={"pass_env": ["APP_*"]})
    project.checks('test "$APP_MODE" = good || ! test -e a.txt')
    project.env["APP_MODE"] = "good"
    project.queue(a={"a.txt": "x"})

    project.run(code=1, env={"APP_MODE": "bad"})

    assert not project.on_target("a.txt")


def test_what_differs_with_each_terminal_does_not_void_a_pass(project):
    project.configure(workspace={"pass_env": ["*"]})
    project.queue(a={"a.txt": "x"})

    project.run(env={"TERM": "screen", "SSH_AUTH_SOCK": "/run/agent.7", "SHLVL": "3", "OLDPWD": "/", "TMUX_PANE": "%4"})

    assert len(runs_of_the_check(project)) == 1


def test_a_key_says_nothing_of_a_passed_value_without_this_machines_salt(project):
    project.configure(workspace={"pass_env": ["PIN"]})
    project.env["PIN"] = "1234"
    project.queue(a={"a.txt": "x"})
    (project.home / "salt").unlink()

    project.run()

    first, second = runs_of_the_check(project)
    assert first["tree"] == second["tree"] and first["key"] != second["key"]


@pytest.mark.parametrize(
    "spoils", ["echo true > deps/tool", "touch deps/lenient", "rm deps/strict", "rm -r deps; ln -s lax deps"]
)
def test_what_an_unlanded_candidate_left_in_a_kept_cache_decides_no_later_pass(project, spoils):
    tool = "test -e deps/lenient || ! test -e deps/strict || ! grep -q BAD *.txt"
    project.commit({".gitignore": "deps\n", "tool": tool, "lax/tool": "true", "test.sh": "", "lock.txt": ""})
    setup = f"echo >> {project.root}/set-ups; mkdir -p deps; cp -n tool deps; touch deps/strict"
    project.configure(workspace={"setup": setup, "inputs": ["lock.txt"], "keep": ["deps"]}, limits={"repairs": 0})
    project.configure(review={"approvals": 0}, protected=["test.sh"])
    project.checks("sh test.sh && sh deps/tool")
    project.add("spoils", builds=write("test.sh", spoils))
    project.run(code=1)
    project.add("bad", builds=write("bad.txt", "BAD"))
    project.add("good", priority=-1)

    project.run("--workers", "1", code=1)

    assert project.states() == {"spoils": "parked", "bad": "parked", "good": "landed"}
    assert len((project.root / "set-ups").read_text()) == 2  # Once for the builders, and once for the checks.


def test_what_a_landed_tree_left_in_a_kept_cache_serves_the_next(project):
    project.commit({".gitignore": "target\n"})
    project.configure(workspace={"keep": ["target"]}, protected=["held.txt"])
    project.checks(f"mkdir -p target; cp *.txt target; echo $(ls target) >> {project.root}/seen")

    for id, code in (("a", 0), ("held", 1), ("b", 1)):
        project.add(id)
        project.run(code=code)

    assert (project.root / "seen").read_text().splitlines() == ["a.txt", "a.txt held.txt", "a.txt b.txt"]


def test_a_cache_that_only_a_check_fills_is_filled_from_the_target_though_nothing_lands(project):
    project.commit({".gitignore": "target\n"})
    project.configure(workspace={"keep": ["target"]}, protected=["*.txt"])
    project.checks(f"test -e target/deps || {{ mkdir target; touch target/deps; echo >> {project.root}/cold; }}")
    for id in "abcd":
        project.add(id)

    project.run("--workers", "1", code=1)

    assert len((project.root / "cold").read_text()) == 2 and len(runs_of_the_check(project)) == 4
