"""A task knows of those before it, and what its agents say reaches the owner."""

import pytest

from harness.agents.adapters.account import read_account
from tests.support.dashboard import Dashboard
from tests.support.project import approves, rejects, reports, write

MINOR = reports(
    {"verdict": "approve", "findings": [{"severity": "minor", "text": "The name is vague", "path": "a.txt"}]}
)
DONE = reports({"already_done": "README.md has it"})


def leaves_work(project, **fields):
    report = reports({"summary": "I added the parser.", "not_done": ["Windows paths are untested"]})
    project.add("a", brief="Parse the file.", builds=write("a.txt", "parser") + report, reviews=MINOR, **fields)


def test_a_builder_and_its_reviewer_are_told_what_came_before_and_what_else_is_on_the_board(project):
    leaves_work(project)
    project.add("b", after=["a"], seal="s")
    project.add("later", after=["b"])
    project.add("rival", after=["b"], seal="s")

    project.run()

    for prompt in (project.prompts("b")[0], project.prompts("b", "review")[0]):
        assert f"`a`, Do a: landed as {project.task('a')['landed'][:10]}, and changed `a.txt`" in prompt
        assert all(said in prompt for said in ("I added the parser.", "Windows paths are untested", "name is vague"))
        assert "- `later`: Do later" in prompt and "rival" not in prompt.replace(str(project.root), "")


def test_a_reviewer_hears_nothing_that_the_builder_of_unlanded_work_said(project):
    project.configure(schedule={"after": "built"})
    leaves_work(project)
    project.add("b", after=["a"])

    with project.blocked_lane():
        project.run(code=1)

    assert "I added the parser." in project.prompts("b")[0]
    assert "Do a: has not landed yet" in (prompt := project.prompts("b", "review")[0]) and "parser" not in prompt


def test_what_agents_left_is_shown_to_the_owner_and_one_command_makes_a_task_of_it(project):
    leaves_work(project)

    out = project.run().out

    assert "a, from its builder: Windows paths are untested\n    harness followup a --item 1" in out
    assert "a, from its reviewer, at a.txt: The name is vague" in out
    assert "Windows paths are untested" in project.receipt("a")["caveats"][-1]
    assert project.ok("followup", "a", "--item", 2, "--json").json["added"] == ["a-2"]
    assert [end["followup"] for end in project.show("a")["loose_ends"]] == [None, "a-2"]
    project.refused("followup.exists", "followup", "a", "--item", 2, code=2)
    project.refused("followup.unknown-item", "followup", "a", "--item", 3, code=2)
    project.refused("followup.empty", "followup", "a", " ", code=2)
    assert "> The name is vague" in project.context("a-2")["prompt"]


def test_a_followup_carries_the_earlier_brief_diff_and_findings(project):
    project.add("a", brief="Parse the file.", builds=[write("a.txt"), write("a.txt", "parser")])
    project.script("a", reviews=[rejects("it drops the last line"), approves()])
    project.run()

    project.ok("followup", "a", "Report the line number too")
    project.ok("run")

    prompt = project.prompts("a-2")[0]
    assert all(text in prompt for text in ("Report the line number too", "> Parse the file.", "+parser", "last line"))
    assert "+parser" in (prompt := project.prompts("a-2", "review")[0]) and "last line" not in prompt


def test_after_an_edit_the_builder_is_told_what_no_longer_applies(project):
    project.configure(limits={"repairs": 0})
    project.add("a", brief="Use XML.\nBe quick.", criteria=["It has a schema"], paths=["src/"])
    project.run(code=1)
    assert project.task("a")["next"] == "harness edit a"
    project.ok("retry", "a", "--why", "Keep to XML")
    project.add("a", brief="Use JSON.\nBe quick.", criteria=["It is short"])

    project.run()

    assert project.briefs("a")[1]["edits"] == [
        "The brief no longer says: Use XML.",
        "The brief now says: Use JSON.",
        "This is no longer a criterion: It has a schema",
        "This criterion is new: It is short",
        "The paths that may be changed were src/, and are now any.",
    ]
    prompt = project.prompts("a")[1]
    assert "may change only src/" not in prompt and "takes precedence" not in prompt
    assert "the task above holds:\n\n- Keep to XML" in prompt


def test_a_parked_task_gives_its_builders_account_and_asks_for_advice(project):
    project.configure(limits={"repairs": 0})
    project.add("a", builds=write("a.txt", "BAD") + reports({"summary": "The check contradicts the brief."}))

    project.run(code=1)

    [item] = project.status()["inbox"]
    assert item["next"] == "harness retry a --why ADVICE"
    assert item["evidence"].endswith("Its builder said: The check contradicts the brief.")


@pytest.mark.parametrize("land", ["direct", "branch"])
def test_a_task_that_is_done_already_closes_with_one_build_and_frees_its_dependants(project, land):
    start = project.configure(land=land)
    project.add("a", builds=DONE, deliverables=["README.md"])
    project.add("b", after=["a"])

    result = project.start_run().finish()
    result = project.ok("promote") if land == "branch" else result

    assert "Done already\n  a" in result.out and project.states() == {"a": "landed", "b": "landed"}
    assert project.git("log", "--format=%s", f"{start}..") == "Do b" and len(project.calls("a")) == 1
    assert "on the claim that the project does it already" in project.prompts("a", "review")[0]
    project.refused("receipt.closed", "receipt", "a")
    project.refused("undo.no-change", "undo", "a")
    project.ok("verify", f"{start}..main", "--strict")
    project.git("reset", "-q", "--hard", start)
    assert project.states() == {"a": "landed", "b": "parked"}


def test_a_claim_that_it_is_done_already_is_tried_by_the_tasks_checks_and_its_reviewer(project):
    project.add("checked", builds=[DONE, write("c.txt")], check=[{"name": "own", "run": "test -e c.txt"}])
    project.add("reviewed", builds=[DONE, write("r.txt")], reviews=[rejects(), approves()])

    project.run()

    assert project.on_target("c.txt") and project.on_target("r.txt")


def test_with_no_reviewer_only_the_owner_can_confirm_that_it_is_done_already(project):
    project.configure(review={"approvals": 0})
    project.add("a", builds=DONE)
    project.run(code=1)
    assert "no reviewer confirms" in project.task("a")["reason"]

    project.ok("approve", "a")
    project.run()

    assert project.task("a")["reason"].endswith("as Owner confirmed")


@pytest.mark.parametrize(
    ("said", "message", "not_done", "is_done"),
    [
        ("Done.\n\n```commit\nFix it\n\nWhy.\n```", "Fix it\n\nWhy.\n", (), False),
        ("````commit\r\nFix\r\n```\r\nx\r\n```\r\n````\r\nNOT DONE: none.", "Fix\n```\nx\n```\n", (), False),
        ("**NOT DONE:** the docs,\nfor lack of time.\n\nBye.", None, ("the docs, for lack of time.",), False),
        ("NOT DONE:\n- one\n- two\nNOT DONE: three", None, ("one", "two", "three"), False),
        ("ALREADY DONE: see cli.py", None, (), True),
        ("ALREADY DONE: no\nNOT DONE: none\nAll the tests pass.", None, (), False),
        ("NOT DONE: the docs\nREMOVED TEST: `test_a`: gone", None, ("the docs",), False),
        ("ALREADY DONE: no.\n```\nALREADY DONE: quoted\n```", None, (), False),
    ],
)
def test_what_is_read_from_a_builders_last_message(said, message, not_done, is_done):
    account = read_account(said, None)

    assert (account.commit_message, account.not_done, account.is_done_already) == (message, not_done, is_done)


def test_a_builder_that_needs_other_paths_gets_an_edit_and_advice_says_that_it_widens_nothing(project):
    project.configure(limits={"repairs": 0})
    said = reports({"not_done": ["I could not change tests/test_a.py."]})
    project.add("a", builds=write("src/a.txt", "BAD") + said, paths=["src/**"])
    project.run(code=1)
    assert project.task("a")["next"] == "harness edit a"
    card = Dashboard(project).get("/inbox").text
    assert "Its builder said: I could not change tests/test_a.py.</p>" in card and "harness edit a" in card

    assert "may still change only src/**" in project.ok("retry", "a", "--why", "You may update the tests").err

    project.run(code=1)
    assert "which are still only `src/**`" in project.prompts("a")[1]
