"""From a request in prose to obligations, and tasks whose result is a document."""

import pytest

from tests.support.project import reports, write

REQUEST = "# Shop\n\nExport the orders\nas CSV, and tell the auditors.\n\nKeep it quick.\n"
CSV = {"id": "csv", "text": "Orders export", "quote": "Export the orders as CSV"}
AUDITORS = {"id": "auditors", "text": "Tell them", "quote": "tell the auditors"}
DRAFT = {
    "obligations": [CSV],
    "tasks": [
        {"id": "api", "title": "Export", "covers": ["csv"], "touches": ["api.py"]},
        {"id": "ui", "title": "Show"},
    ],
    "contracts": [
        {
            "id": "k",
            "producer": "api",
            "consumers": ["ui"],
            "schema": '{"type": "array"}',
            "check": "true",
            "agreed": True,
        }
    ],
}


@pytest.fixture
def drafts(project):
    def drafts(*rounds, missing=()):
        draft = "".join(
            f'if [ "$HARNESS_ROUND" -ge {n} ]; then {reports(each)}fi\n' for n, each in enumerate(rounds, 1)
        )
        keeps = f"cat > {project.root}/prompt\n"
        agents = {"drafter": {"command": keeps + draft}, "second": {"command": reports({"missing": missing})}}
        project.configure(agents=agents, roles={"plan": ["drafter", "second"]}, limits={"retries": 1})
        project.edit({"REQUEST.md": REQUEST})
        return project.harness("plan", "--from", "REQUEST.md")

    return drafts


def test_an_agent_that_may_be_of_the_drafters_family_is_not_preferred_as_its_auditor(project):
    agents = {
        "drafter": {"command": reports(DRAFT)},
        "unknown": {"kind": "acp", "command": "false"},
        "second": {"command": reports({"missing": []})},
    }
    project.configure(agents=agents, roles={"plan": list(agents)}, limits={"retries": 0})
    project.edit({"REQUEST.md": REQUEST})

    assert project.ok("plan", "--from", "REQUEST.md", "--json").json["audited_by"] == "second"


def test_a_draft_is_a_file_to_read_and_what_it_missed_stays_uncovered_until_the_owner_acts(project, drafts):
    result = drafts(DRAFT, missing=[AUDITORS])

    assert result.code == 0 and project.states() == {}
    assert (
        "second found that the draft missed auditors" in result.out
        and "No obligation quotes: Keep it quick." in result.out
    )
    project.refused("plan.cannot-write", "plan", "--from", "REQUEST.md", code=2)
    project.ok("plan", "REQUEST.plan.toml")
    assert "`touches`" in (project.root / "prompt").read_text() and project.show("api")["spec"]["touches"] == ["api.py"]
    assert project.ok("contract", "show", "k", "--json").json["state"] == "negotiating", (
        "a model cannot agree for the owner"
    )
    assert [(each["state"], each["next"]) for each in project.status()["obligations"]] == [
        ("uncovered", "harness add TITLE --covers auditors"),
        ("open", "harness run"),
    ]
    project.ok("contract", "accept", "k")
    assert project.harness("run").code == 1
    project.ok("defer", "auditors", "--why", "Next week")
    project.ok("run")
    deferred, met = project.status()["obligations"]
    assert (deferred["reason"], met["evidence"]) == ("Next week", [project.tip])


@pytest.mark.parametrize(
    ("flaw", "told"),
    [
        ({"obligations": [CSV | {"quote": "Export orders as CSV"}]}, "which is not in the request"),
        ({"tasks": [{"id": "api", "title": "Export", "after": ["nothing"]}], "contracts": []}, "does not exist"),
    ],
)
def test_a_flawed_draft_is_sent_back_with_the_reason(project, drafts, flaw, told):
    assert drafts(DRAFT | flaw, DRAFT).code == 0

    assert told in (project.root / "prompt").read_text()


def test_a_draft_that_never_quotes_truly_is_not_written(project, drafts):
    result = drafts(DRAFT | {"obligations": [CSV | {"quote": "e"}]})

    assert "error[plan.no-draft]" in result.err and not (project.path / "REQUEST.plan.toml").exists()


def test_an_invented_omission_is_not_added_and_a_later_misquote_is_refused(project, drafts):
    result = drafts(DRAFT, missing=[AUDITORS | {"quote": "add a dark mode"}])

    assert "was not checked for omissions" in result.out and "auditors" not in result.out.split("note:")[0]
    project.edit({"REQUEST.md": "Something else."})
    project.refused("plan.misquote", "plan", "REQUEST.plan.toml", code=2)


def test_a_writing_task_must_deliver_its_file_and_pass_checks_of_its_own(project):
    rounds = [
        write("notes.txt"),
        write("survey.md", ""),
        write("survey.md", "Thoughts"),
        write("survey.md", "## Sources"),
    ]
    own = [{"name": "sources", "run": "grep -q '^## Sources' survey.md"}]
    project.configure(limits={"repairs": 3})
    project.add("survey", builds=rounds, deliverables=["./survey.md"], check=own)
    project.add("other")

    project.run()

    texts = [finding["text"] for finding in project.show("survey")["findings"]]
    assert [text.split(",")[0].split(": `")[0] for text in texts] == [
        "it does not write survey.md",
        "it leaves survey.md empty",
        "survey: sources",
    ]
    assert "survey: sources" in [check["name"] for check in project.receipt("survey")["checks"]]
    assert "## Sources" in project.prompts("survey")[0] and len(project.calls("other")) == 1


@pytest.mark.parametrize("path", ["docs/", "docs/*.md", "../out.md"])
def test_a_deliverable_is_one_file(project, path):
    project.refused("plan.invalid", "add", "Write", "--deliverable", path, code=2)
