"""A run ends by saying what its agents were started for."""

from tests.support.project import approves, rejects, write


def test_a_run_counts_its_own_first_builds_repairs_conflicts_and_reviews(project):
    project.configure(schedule={"overlap": "ignore"})
    started = (
        f"touch {project.root}/up-$HARNESS_TASK; until [ $(ls {project.root}/up-* | wc -l) = 2 ]; do sleep .02; done\n"
    )
    for id in "ab":
        project.add(id, builds=started + write("same.txt", id))
    project.add("c", builds=[write("c.txt", "1"), write("c.txt", "2")], reviews=[rejects(), approves()])

    first = project.run().out
    project.add("d")
    second = project.run("--json").json

    assert "9 agent runs: 3 first builds, 1 repair, 1 conflict repair, 4 reviews." in first
    assert second["agent_runs"] == {"first_builds": 1, "repairs": 0, "conflicts": 0, "reviews": 1, "other": 0}
    assert "agent run" not in project.run().out


def test_a_build_that_ends_before_its_agent_is_launched_is_not_counted(project):
    project.configure(workspace={"setup": "false"})
    project.add("a")

    summary = project.run("--json", code=1).json

    assert project.show("a")["attempts"] and not project.calls("a")
    assert not any(summary["agent_runs"].values())
