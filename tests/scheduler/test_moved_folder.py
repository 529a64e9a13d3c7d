import shutil

import pytest

from tests.support.project import approves, eventually, write


@pytest.mark.parametrize("stage", ["build", "review"])
def test_a_run_says_that_its_repository_has_gone_and_does_not_make_the_folder_again(project, stage):
    pause, old = project.pause(), project.path
    scripts = {"build": write("api.txt"), "review": approves()}
    scripts[stage] += pause.script
    project.add("api", builds=scripts["build"], reviews=scripts["review"])
    run = project.start_run()
    pause.reached()

    project.path = old.rename(project.root / "elsewhere")

    result = run.finish(30)
    assert result.code == 1 and f"error[git.moved]: the repository {old} has gone" in result.err
    assert not old.exists()
    project.script("api", builds="test -e api.txt; touch more.txt")
    project.run()
    assert project.on_target("api.txt") == "x"


def test_an_idle_run_ends_when_its_repository_is_deleted(project):
    project.add("api")
    run = project.start_run("--watch")
    eventually(lambda: "landed on" in run.err)

    shutil.rmtree(project.path.rename(project.root / "deleted"), ignore_errors=True)

    assert "error[git.moved]" in run.finish(30).err and not project.path.exists()
