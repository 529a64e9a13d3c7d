"""A target that moves during every test uses up `limits.retests`, wherever the work is."""

import pytest

from tests.support.project import write


def moves_main(project, file="moved", text="$$"):
    """A script that commits to the target, as an owner might while a check runs."""
    git = f"git -C {project.path}"
    return f'echo "{text}" >> {project.path}/{file}; {git} add {file}; {git} commit -qm Move; '


def run_to_its_end(project):
    assert project.start_run().finish(20).code == 1
    assert "main moved under it 3 times in a row" in project.task("api")["reason"]
    assert project.state("api") == "parked"


@pytest.fixture(autouse=True)
def few_retests(project):
    project.configure(limits={"retests": 2})
    project.add("api")


def test_making_the_preview_again_is_bounded(project):
    project.configure(land="branch")
    project.checks(moves_main(project), when="lane")

    run_to_its_end(project)


def test_a_preview_may_follow_any_number_of_commits_as_long_as_it_catches_up(project):
    project.configure(land="branch")
    project.checks(f"if rm {project.root}/once 2>/dev/null; then {moves_main(project)} fi", when="lane")

    for number in range(4):
        project.commit({"mine": str(number)})
        (project.root / "once").touch()
        project.run(code=1)

    assert project.task("api")["next"] == "harness promote"


def test_checking_again_for_a_policy_that_keeps_changing_is_bounded(project):
    project.checks(moves_main(project, "harness.toml", "# $$"))

    run_to_its_end(project)


def test_checking_again_on_a_broken_base_that_keeps_moving_is_bounded(project):
    project.checks(moves_main(project) + "exit 1")

    run_to_its_end(project)


def test_going_back_to_the_gate_for_a_conflict_that_comes_and_goes_is_bounded(project):
    """The check adds a file that conflicts. The merge driver takes it away again, once the lane has met it."""
    git, driver = f"git -C {project.path}", project.root / "driver"
    driver.write_text(f"unset GIT_DIR GIT_WORK_TREE; {git} rm -q api.txt; {git} commit -qm Back; exit 1")
    project.commit({".gitattributes": "api.txt merge=moving\n"})
    project.git("config", "merge.moving.driver", f"sh {driver}")
    project.script("api", builds=write("api.txt"))
    project.checks(f"date +%N >> {project.path}/moved; {git} add moved; " + moves_main(project, "api.txt"))

    run_to_its_end(project)
