"""GitHub's own rules and habits: code owners, the merge queue, skipped checks, tokens and versions."""

import subprocess

import pytest
import yaml

from tests.support.binaries import tool
from tests.support.project import eventually, write

QUICK = {"poll": "50ms"}


def count_merges(site):
    return sum(method == "PUT" for method, _, _ in site.requests)


def test_a_merge_that_waits_for_a_code_owner_holds_no_other_up_and_goes_in_once_they_approve(on_github):
    project, site = on_github.start(["harness/receipt"], True, merge="squash", approvals=0, **QUICK)
    site.code_owner = "lead"
    project.add("a")
    project.add("b")
    project.start_run("--watch")
    eventually(lambda: count_merges(site) >= 2)
    eventually(lambda: all("waits for a person" in task["reason"] for task in project.status()["tasks"]), 10)
    assert count_merges(site) <= 4 and project.status()["inbox"] == []

    for number in (2, 1):
        site.review(number, "lead", "approve")
        eventually(lambda: site.items[number]["merged"], 20)  # noqa: B023


def test_a_merge_that_was_given_up_is_asked_for_again_after_a_new_review(on_github):
    project, site = on_github.start(["harness/receipt"], True, merge="squash", approvals=0, **QUICK)
    site.fault = lambda method, path: (405, {}) if method == "PUT" else None
    project.add("api")
    project.start_run("--watch")
    eventually(lambda: count_merges(site) == 6)
    site.fault = lambda method, path: None

    site.review(1, "lead", "approve")

    eventually(lambda: site.items[1]["merged"], 10)


def test_with_a_merge_queue_harness_neither_pushes_a_retest_nor_merges(on_github):
    project, site = on_github.start(["harness/receipt"], True, merge="squash", approvals=0, **QUICK)
    site.ruleset.append({"type": "merge_queue", "ruleset_id": 7})
    project.add("api")
    project.run(code=1)
    head = site.head(1)
    on_github.push("lead", "main", {"other.txt": "x"})

    project.run(code=1)

    assert (site.head(1), count_merges(site)) == (head, 0) and "merge queue" in project.task("api")["reason"]
    assert "merge queue" in project.ok("doctor").out
    site.merge(1, "squash")
    project.run()
    assert on_github.verifies()["ok"]


def test_a_branch_that_the_merge_queue_holds_is_waited_for(on_github):
    project, site = on_github.start(approvals=0, **QUICK)
    project.add("api")
    project.run(code=1)
    site.lock_for_queue(on_github.branch("api"))
    on_github.push("lead", "main", {"other.txt": "x"})
    run = project.start_run()
    eventually(lambda: "is in the merge queue" in (task := project.task("api"))["reason"] or task["state"] == "parked")
    assert project.state("api") == "queued"

    site.merge(1, "squash")

    assert run.finish().code == 0 and project.status()["inbox"] == []


def test_a_repair_that_the_merge_queue_shuts_out_is_raised_and_pushed_later(on_github):
    project, site = on_github.start(**QUICK)
    project.add("api", builds=[write("a.txt"), write("a.txt", "mended")])
    project.run(code=1)
    site.lock_for_queue(on_github.branch("api"))
    site.review(1, "writer", "changes", "Mend it")

    project.run(code=1)

    assert "take it out of the queue" in project.status()["inbox"][0]["reason"]
    site.lock_for_queue(None)
    project.run(code=1)
    assert project.on_target("a.txt", site.head(1)) == "mended" and project.status()["inbox"] == []


@pytest.mark.parametrize(("conclusion", "state"), [("neutral", "landed"), ("cancelled", "queued")])
def test_no_run_waits_for_a_check_that_has_ended(on_github, conclusion, state):
    project, site = on_github.start(["lint", "unit"], True, merge="merge", approvals=0, check_time="10s", **QUICK)
    project.add("api")
    run = project.start_run()
    eventually(site.pulls)
    site.report(site.head(1), "lint", "skipped")
    site.report(site.head(1), "unit", conclusion)

    run.finish()

    task = project.task("api")
    assert task["state"] == state and (state == "landed" or "needs another run of unit" in task["reason"])


@pytest.mark.parametrize(("can_read", "code"), [(False, 0), (True, 1)], ids=["an app's", "read-only"])
def test_doctor_fails_a_token_only_if_github_says_that_it_cannot_write(on_github, can_read, code):
    project, site = on_github.start()
    site.permissions = {"pull": can_read, "push": False}

    assert project.harness("doctor").code == code


def test_a_merge_is_read_once_the_first_version_of_the_api_is_retired(on_github):
    project, site = on_github.start(**QUICK)
    site.versions = ["2026-03-10"]
    project.add("api")
    project.run(code=1)
    site.merge(1, "squash")

    project.run()

    assert project.state("api") == "landed" and on_github.verifies()["ok"]


@pytest.mark.parametrize(
    ("forge", "events"), [("github", {"pull_request", "merge_group"}), ("gitea", {"pull_request_target"})]
)
def test_the_workflow_runs_on_events_that_the_forge_allows_and_no_agent_may_change_it(project, forge, events):
    workflow = project.ok("init", "--ci", "--forge", forge, "--json").json["workflow"]
    subprocess.run([tool("actionlint"), project.path / workflow], check=True)
    assert set(yaml.safe_load((project.path / workflow).read_text())[True]) == events  # YAML 1.1 reads `on` as true.
    project.git("add", "--all")
    project.git("commit", "-qm", "Verify in CI")
    project.add("api", builds=write(workflow))

    project.run(code=1)

    assert "protected" in project.task("api")["reason"]
