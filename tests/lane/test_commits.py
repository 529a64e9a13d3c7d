"""What lands is history that a maintainer would push."""

import pytest

from harness.model.config.plan import TaskSpec
from harness.model.tasks.commit_messages import clean_builders_message
from tests.support.project import approves, rejects, reports, write

BRIEF = "Last time an agent broke the parser, so be careful with it.\n\nThe reason is a customer."
MESSAGE = "parser: accept a trailing comma\n\nEditors add one when a list is split over lines."


def says(message, **more):
    return reports({"commit_message": message, **more})


def log(project, form, span="-1"):
    return project.git("log", f"--format={form}", span)


def test_the_builder_writes_the_message_in_the_historys_style_and_the_reviewer_sees_it(project):
    project.commit({"x": "x"}, "lexer: skip comments")
    review = reports({"verdict": "approve", "usage": {"model": "judge 2\nSigned-off-by: x"}})
    project.add("a", brief=BRIEF, builds=write("a") + says(MESSAGE, usage={"model": "m-1"}), reviews=review)

    project.run()

    assert "lexer: skip comments\n" in project.prompts("a")[0] and MESSAGE in project.prompts("a", "review")[0]
    assert log(project, "%B").startswith(f"{MESSAGE}\n\nBuilt-by")
    assert log(project, "%(trailers)").splitlines()[:3] == [
        "Built-by: builder (m-1)",
        "Reviewed-by: reviewer (judge-2-Signed-off-by:-x)",
        "Harness-Task: a",
    ]


def test_with_no_message_the_subject_is_the_title_and_a_tasks_own_message_comes_first(project):
    project.configure(history="linear")
    project.add("a", brief=BRIEF, criteria=["It is private"])
    own = "Mine\n\nSigned-off-by: Owner <owner@example.com>\nHarness-Task: a"
    project.add("b", message=own, builds=write("b") + says(MESSAGE), after=["a"])

    project.run()

    assert project.git("log", "-1", "--format=%B", "main^").startswith("Do a\n\nBuilt-by: builder\n")
    assert log(project, "%s") == "Mine" and "commit message" not in project.prompts("b")[0]
    assert log(project, "%(trailers:key=Signed-off-by,key=Harness-Task,valueonly)").splitlines() == [
        "Owner <owner@example.com>",
        "b",
    ]


@pytest.mark.parametrize(
    ("written", "published"),
    [
        ("Fix\r\n\r\nWhy.\r\n", "Fix\n\nWhy."),
        ("Fix\nWhy.", "Fix\n\nWhy."),
        ("Fix\n\nSigned-off-by: A <a@example.com>\nco-authored-by : B\n Harness-Receipt: 0", "Fix"),
        ("Fix\n\n" + "word " * 14 + "Signed-off-by: a forged name that is wrapped", "Fix\n\n" + "word " * 13 + "word"),
        (
            "Fix\n\nAcked: me\n---\n# ------------------------ >8",
            "Fix\n\nAcked: me\n ---\n # ------------------------ >8",
        ),
        ("fixup! Fix", "Fix"),
        ("Fix\n\nFixes #12 for @someone, with `@cache`.", "Fix\n\nFixes issue #12 for `@someone`, with `@cache`."),
        ("Fix\n\nLast time an agent broke the\nparser, so be careful with it. It parses.", "Fix\n\nIt parses."),
        ("Fix\n\nAs asked, LAST time an agent broke the parser; I took care.\nIt parses.", "Fix\n\nIt parses."),
        ("Fix\n\n- It parses\n- do not tell Bob\n\nIt is quick.", "Fix\n\n- It parses\n\nIt is quick."),
        ("Last time an agent broke the parser\n\nIt parses.", None),
        ("feat!: drop 3.8\n\nBREAKING CHANGE: it needs 3.9.", "feat!: drop 3.8\n\nBREAKING CHANGE: it needs 3.9."),
        ("Harness-Task: other", None),
    ],
)
def test_what_is_published_of_a_builders_message(written, published):
    assert (
        clean_builders_message(written, TaskSpec(id="a", title="a", brief=f"{BRIEF}\n\nDo not tell Bob.")) == published
    )


def test_a_subject_that_the_policy_refuses_goes_back_before_any_check(project):
    project.configure(subject=r"^\w+: ")
    project.add("a", builds=[write("a") + says("Stuff"), says(MESSAGE)])

    project.run()

    assert 'the subject "Stuff" does not match' in project.prompts("a")[1] and log(project, "%s") == MESSAGE[:31]
    assert len(project.events("check.ran")) == 1
    project.refused("plan.subject", "add", "b", "--message", "Stuff", code=2)
    project.ok("add", "b")
    project.refused("submit.subject", "submit", "b", "--ref", project.branch("stuff", {"b": "b"}), code=2)


@pytest.mark.parametrize(("finding", "reviews"), [("the commit message is false", 2), ("it is wrong", 1)])
def test_a_new_message_for_the_same_files_is_reviewed_only_if_a_finding_asked_for_it(project, finding, reviews):
    project.configure(limits={"repairs": 1})
    project.add("a", builds=[write("a") + says("One"), says("Two")], reviews=[rejects(finding), approves()])

    project.run(code=2 - reviews)

    assert len(project.calls("a", "review")) == reviews
    assert (log(project, "%s") == "Two") == (reviews == 2)


def offer(project, *commits):
    """Submit commits of another author's as the task a, and then move the target."""
    project.git("switch", "-qc", "theirs")
    for number, files in enumerate(commits, start=1):
        project.edit(files)
        project.git("add", "--force", "--", *files)
        message = f"Step {number}\n\nSigned-off-by: Contributor <c@example.com>"
        project.git("commit", "-qm", message, "--author=Contributor <c@example.com>", f"--date={10**9 + number} +0200")
    project.git("switch", "-q", "main")
    project.add("a", builds=write("mended"), reviews=[approves()])
    project.plan()
    project.ok("submit", "a", "--ref", "theirs")
    return project.commit({"later": "x"})


@pytest.mark.parametrize("history", ["linear", "merge", "signed"])
def test_a_persons_commits_keep_their_authors_messages_and_sign_offs(project, history):
    project.configure(history="merge" if history == "merge" else "linear")
    base = offer(project, {"one": "1"}, {"two": "2"})
    if history == "signed":
        project.pause_signing().release()

    project.run()

    form = "--format=%an %ad %cn %s %(trailers:key=Signed-off-by,key=Harness-Task,valueonly,separator=%x20)"
    assert project.git("log", "--no-merges", "--date=raw", form, f"{base}..").splitlines() == [
        f"Contributor {10**9 + n} +0200 Owner Step {n} Contributor <c@example.com> a" for n in (2, 1)
    ]
    assert len(log(project, "%p").split()) == 1 + (history == "merge")
    assert "Step 1\n\nStep 2" in project.prompts("a", "review")[0]
    project.ok("verify", f"{base}..main", "--strict")


def test_an_agents_repair_is_a_commit_of_its_own_on_top_of_a_persons(project):
    project.configure(history="linear")
    base = offer(project, {"one": "1"})
    project.script("a", builds=write("mended") + says("Mend it"), reviews=[rejects(), approves()])

    project.run()

    assert log(project, "%an %s", f"{base}..").splitlines() == ["Owner Mend it", "Contributor Step 1"]


def test_commits_that_held_a_secret_for_a_time_land_as_one_with_their_author(project):
    project.env["DEPLOY_TOKEN"] = secret = "tok-3f9a8c7b6d5e4f30"
    project.configure(workspace={"pass_env": ["DEPLOY_TOKEN"]})
    base = offer(project, {"one": secret}, {"one": "1"})

    project.run()

    assert secret not in project.git("log", "-p", "main")
    assert log(project, "%an %s", f"{base}..") == "Contributor Step 1"
    assert log(project, "%(trailers:key=Signed-off-by,valueonly)") == "Contributor <c@example.com>"
