"""The owner steers, takes and tries a task whose pull request is open."""

from pathlib import Path

from tests.support.project import write


def test_a_steer_and_a_take_over_replace_the_head_of_the_same_pull_request_and_void_its_approval(on_github):
    project, site = on_github.start(["harness/receipt"], up_to_date=True, merge="squash")
    project.add("api", builds=write("api.txt", "first"))
    project.run(code=1)
    on_github.push("lead", "main", {"later.txt": "later\n"})
    assert project.ok("try", "api", "--", "cat", "api.txt", "later.txt").out == "first\nlater\n"

    site.review(1, "writer", "approve")
    project.script("api", builds=write("api.txt", "steered"))
    project.ok("steer", "api", "Say steered")
    project.run(code=1)
    assert project.on_target("api.txt", on_github.head("api")) == "steered"

    site.review(1, "writer", "approve")
    worktree = Path(project.ok("take", "api", "--json").json["worktree"])
    project.edit({"mine.txt": "mine"}, worktree)
    project.harness("run")
    assert [pull["state"] for pull in site.pulls()] == ["open"] and project.state("api") == "building"
    project.ok("submit", "api", cwd=worktree)
    project.run(code=1)
    site.review(1, "writer", "approve")
    project.run()

    assert [project.on_target(name, "origin/main") for name in ("api.txt", "mine.txt")] == ["steered", "mine"]
    assert len(site.pulls()) == 1
