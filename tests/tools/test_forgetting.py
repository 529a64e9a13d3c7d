"""`forget` takes all that it can of an artifact's words, and names the rest."""

import pytest

from tests.support.project import reports, write


@pytest.mark.both_databases
@pytest.mark.parametrize("named", ["prompt", "package"])
def test_a_prompt_and_its_package_go_together_and_what_still_holds_the_words_is_named(project, named):
    project.add("api", title='Greet the customer "Ada Lovelace"')
    project.run()
    backup = project.ok("ledger", "backup", "--json").json["path"]
    built, reviewed = (attempt["launch"] for attempt in project.show("api")["attempts"])

    said = project.ok("forget", built[named][:12]).out

    for artifact in ("prompt", "package"):
        project.refused("ledger.forgotten", "artifact", built[artifact])
        assert f"artifact {reviewed[artifact][:12]}" in said
    assert "(task.added)" in said and backup in said
    commits = project.git("log", "--all", "--format=%H", "--grep=Lovelace").split()
    assert len(commits) > 1 and [commit for commit in commits if f"commit {commit[:12]}" not in said] == []
    assert "history of main" in said and "history of refs/harness/checked/" in said
    project.ok("ledger", "check")


def test_the_finding_and_the_prompt_that_quote_a_log_are_named(project):
    project.checks("! grep BAD *.txt")
    project.add("api", builds=[write("api.txt", "BAD and private"), write("api.txt")])
    project.run()
    story = project.show("api")

    left = "\n".join(project.ok("forget", story["checks"][0]["log"], "--json").json["left"])

    assert "(findings.raised)" in left and story["attempts"][1]["launch"]["prompt"][:12] in left
    assert story["attempts"][0]["launch"]["prompt"][:12] not in left


def test_the_handoff_and_the_commit_message_that_quote_a_report_are_named(project):
    report = {"commit_message": "Greet Ada Lovelace", "handoff": {"stands": "Begun", "next": ["Ring Ada Lovelace"]}}
    project.add("api", builds=write("api.txt") + reports(report))
    project.run()

    left = project.ok("forget", project.show("api")["attempts"][0]["output"]["report"]).out

    assert "(handoff.saved)" in left and "(candidate.submitted)" in left
