"""A paused task's pull request stays open, and harness does not merge it."""


def test_an_approved_pull_request_is_merged_only_once_its_task_is_unpaused(on_github):
    project, site = on_github.start(["harness/receipt"], up_to_date=True, merge="squash")
    project.add("api")
    project.run(code=1)
    project.refused("task.cannot-cancel", "cancel", "api", "--done")

    project.ok("edit", "api", "--pause")
    site.review(1, "writer", "approve")
    project.run()

    assert project.state("api") == "waiting" and [pull["state"] for pull in site.pulls()] == ["open"]
    project.ok("run", "api")
    assert project.state("api") == "landed" and len(site.pulls()) == len(project.calls("api")) == 1
