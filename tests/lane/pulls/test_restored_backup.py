"""A pull request that moved on after the backup that was then restored."""

import pytest

from tests.support.project import write


def restore(project):
    project.ok("ledger", "restore", project.root / "backup", "--replace")
    project.git("update-ref", "-d", "refs/notes/harness")


@pytest.mark.parametrize("backed_up", ["before it was opened", "before its repair"])
def test_a_repair_that_was_pushed_since_is_known_as_harnesss_own(on_github, backed_up):
    project, site = on_github.start()
    project.add("api", builds=[write("a.txt"), write("a.txt", "mended")])
    project.plan() if backed_up == "before it was opened" else project.run(code=1)
    project.ok("ledger", "backup", project.root / "backup")
    project.run(code=1)
    site.review(1, "writer", "changes", "Mend it")
    project.run(code=1)
    restore(project)

    project.run(code=1)

    assert not [event for event in project.events("pull.recorded") if "push by" in event["change"]]
    [task] = project.receipt("api")["changesets"][0]["tasks"]
    assert [builder["name"] for builder in task["builders"]] == ["builder"]
    assert project.on_target("a.txt", site.head(1)) == "mended" and len(site.pulls()) == 1
    assert project.state("api") == "queued" and "Stale" not in site.comments(1)[0]


@pytest.mark.parametrize("is_merged", [False, True])
def test_a_retest_that_was_pushed_since_needs_no_new_head(on_github, is_merged):
    project, site = on_github.start(approvals=0)
    project.add("api")
    project.run(code=1)
    project.ok("ledger", "backup", project.root / "backup")
    on_github.push("lead", "main", {"other.txt": "x"})
    project.run(code=1)
    head = site.head(1)
    restore(project)

    if not is_merged:
        project.run(code=1)
        assert site.head(1) == head
    site.merge(1, "merge")
    project.run()

    assert project.status()["inbox"] == [] and not project.receipt("api")["caveats"]
