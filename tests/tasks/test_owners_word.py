"""What the owner has said holds, and an approval ends with the reviewer who gave it."""

import json

import pytest

from tests.support.project import reports, write

REJECTED = "you rejected an earlier version: Remove X"


@pytest.fixture
def rejected(project):
    """A task that the owner has sent back, though nothing in the policy would bring it to them again."""
    project.queue(a={"a.txt": "X"})
    project.ok("reject", "a", "--why", "Remove X")
    return project


@pytest.mark.both_databases
def test_a_rejection_is_a_criterion_comes_back_to_the_owner_and_is_in_the_receipt(rejected):
    project, first = rejected, rejected.task("a")["candidate"]
    project.script("a", builds=write("other.txt"))

    project.run(code=1)

    assert (project.task("a")["reason"], project.on_target("a.txt")) == (REJECTED, None)
    assert "Remove X" in project.briefs("a", "review")[-1]["tasks"][0]["criteria"][0]
    assert "Remove X" in project.prompts("a", "review")[-1]
    project.ok("approve", "a")
    project.run()
    [task] = project.receipt("a")["changesets"][0]["tasks"]
    assert task["rejections"] == [{"by": "Owner", "why": "Remove X", "candidate": first}]
    assert "Owner rejected an earlier version: Remove X" in project.ok("receipt", "a").out
    assert "rejected a version of `a`: Remove X" in project.ok("receipt", "a", "--format", "markdown").out


@pytest.mark.parametrize(("builds", "reason"), [("true", "out of repairs"), (write("other.txt"), REJECTED)])
def test_no_edit_of_the_task_lifts_a_rejection(rejected, builds, reason):
    rejected.add("a", title="Do a, with the typo mended", builds=builds)

    rejected.run(code=1)

    assert rejected.task("a")["reason"].startswith(reason) and not rejected.on_target("a.txt")


def test_a_rejection_outlasts_a_cancel_and_review_being_off(rejected):
    rejected.configure(review={"approvals": 0})
    rejected.script("a", builds=write("other.txt"))
    rejected.ok("cancel", "a")
    rejected.ok("retry", "a")

    rejected.run(code=1)

    assert rejected.task("a")["reason"] == REJECTED


def test_a_rejection_binds_the_parts_that_a_planner_splits_off(rejected):
    rejected.configure(roles={"plan": ["reviewer"]}, limits={"repairs": 0})
    rejected.script("a", builds="true")
    (rejected.scripts / "plan").write_text(reports({"decision": "split", "advice": "Split", "parts": [{"title": "P"}]}))

    rejected.run(code=1)

    assert rejected.task("a-part1")["reason"] == REJECTED


def test_a_checklist_can_edit_its_own_item_but_not_reword_one_that_was_rejected(project):
    project.configure(land="branch")
    todo = project.root / "todo.md"
    for brief in ("A", "B"):
        todo.write_text(f"- [ ] Add teh export\n  - {brief}\n")
        project.ok("plan", todo)
    project.harness("run")
    project.ok("reject", "add-teh-export", "--why", "No X")

    todo.write_text("- [ ] Add the export\n  - B\n")

    project.refused("plan.reworded-task", "run", todo)


def test_add_never_overwrites_a_task_that_has_the_same_title(project):
    project.ok("add", "Update the docs", "--brief", "A")

    project.refused("task.exists", "add", "Update the docs", "--brief", "B")
    assert project.ok("add", "Update the docs", "--brief", "A", "--json").json["unchanged"] == ["update-the-docs"]
    (project.root / "todo.md").write_text("- [ ] Update the docs\n")
    project.ok("plan", project.root / "todo.md")
    (project.root / "todo.md").write_text("- [ ] Update the docs\n  - B\n")
    project.refused("task.exists", "plan", project.root / "todo.md")
    project.ok("add", "Update the docs", "--id", "more", "--brief", "B")

    assert [project.show(id)["spec"]["brief"] for id in ("update-the-docs", "more")] == ["A", "B"]


@pytest.mark.parametrize("how", ["removed", "redefined", "removed in personal settings"])
def test_an_approval_ends_when_its_reviewer_leaves_the_policy(project, how):
    agents = project.policy["agents"]
    project.configure(agents={"second": agents["reviewer"] | {"family": "c"}})
    project.queue(a={"a.txt": "x"})
    if how == "removed":
        project.configure(roles={"review": ["second"]})
    elif how == "redefined":
        project.configure(agents={"reviewer": agents["reviewer"] | {"model": "another"}})
    else:
        (project.home / "settings.toml").write_text('[roles]\nreview = ["second"]\n')

    project.run()

    [review] = project.receipt("a")["changesets"][0]["reviews"]
    assert len(project.calls("a", "review")) == 2
    assert review["reviewer"]["name"] == ("reviewer" if how == "redefined" else "second")


def test_thousands_of_findings_are_cut_to_fit_with_the_gravest_kept(project):
    findings = [{"severity": "major", "text": f"Fault {number}. {'Mend it. ' * 30}"} for number in range(3000)]
    (project.root / "report.json").write_text(
        json.dumps({"verdict": "reject", "findings": [*findings, {"severity": "critical", "text": "It loses data"}]})
    )
    reviews = [f'cp {project.root}/report.json "$HARNESS_REPORT"', reports({"verdict": "approve"})]
    project.add("a", builds=[write("a.txt"), write("a.txt", "mended")], reviews=reviews)

    project.run()

    for prompt in (project.prompts("a")[1], project.prompts("a", "review")[1]):
        assert "It loses data" in prompt and "Fault 0." in prompt and "more of the 3,001 findings" in prompt
