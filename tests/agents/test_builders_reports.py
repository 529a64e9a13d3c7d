"""A builder's report that cannot be read may hold a question, so its work does not go on as if there were none."""

import json
import shlex

import pytest

from harness.agents.adapters.report import find_report_fault
from tests.support.project import reports, write

UNREADABLE = {
    "cut": ('{"question": "May I drop', "not valid JSON"),
    "empty": ("", "not valid JSON"),
    "twice": ('{"question": "May I drop it?", "question": null}', "appears twice"),
    "list": ('[{"question": "May I drop it?"}]', "one JSON object"),
    "text": ('"May I drop it?"', "one JSON object"),
    "type": ('{"question": ["May I drop it?"]}', "question: input should be a valid string"),
    "blocker": ('{"blocker": {"why": "May I drop it?"}}', "blocker: input should be a valid string"),
    "plural": ('{"questions": ["May I drop it?"]}', '"questions" is not read'),
    "nested": ('{"result": {"question": "May I drop it?"}}', '"result.question" is not read'),
    "status": ('{"status": "blocked", "needs_input": "May I drop it?"}', '"status" is not read (blocked)'),
}


def writes_report(text):
    return f'printf %s {shlex.quote(text)} > "$HARNESS_REPORT"\n'


def test_an_unreadable_report_goes_back_once_with_the_parsers_message_and_then_to_the_owner(project):
    project.configure(limits={"repairs": 0})
    for id, (text, _) in UNREADABLE.items():
        project.add(id, builds=write(f"{id}.txt") + writes_report(text))
    tip = project.tip

    project.run(code=1)

    assert project.tip == tip
    inbox = "".join(item["evidence"] or "" for item in project.status()["inbox"])
    for task in project.status()["tasks"]:
        text, message = UNREADABLE[task["id"]]
        first, second = project.prompts(task["id"])
        assert message not in first and message in second and text in second
        assert task["state"] == "parked" and message in task["reason"] and text in inbox


@pytest.mark.parametrize(
    "report",
    [
        {"open_questions": ["Which table to drop"]},
        {"needsInput": True},
        {"state": "NEEDS_INPUT"},
        {"blocked_by": {"what": "the licence"}},
        {"notes": ["Should I drop it? I left it."]},
        {"reason": "Is the old table in use?"},
        {"handoff": {"question": "May I drop it?"}},
    ],
)
def test_whatever_looks_like_a_question_or_a_blocker_is_a_fault_if_it_is_not_read(report):
    assert f'"{next(iter(report))}' in find_report_fault(json.dumps(report).encode()).detail


def test_other_unknown_keys_are_allowed():
    report = {"status": "done", "blocked": False, "open_questions": "None.", "blocked_requests": 3, "tasks": ["a"]}
    report |= {"url": "http://localhost/?a=1", "handoff": {"stands": "Done.", "questions": ["Is it fast enough?"]}}
    assert find_report_fault(json.dumps(report).encode()) is None


def test_a_mended_report_is_heard_and_the_work_is_kept(project):
    cut = write("a.txt") + writes_report('{"question": "May I drop')
    project.add("asks", builds=[cut, reports({"question": "May I drop it?"})])
    project.add("done", builds=[cut, reports({"summary": "Done.", "question": None, "more": [1], "facts": 7})])

    project.run(code=1)

    assert project.task("asks")["reason"].endswith("May I drop it?")
    assert (project.state("done"), len(project.calls("done")), project.on_target("a.txt")) == ("landed", 2, "x")


def test_a_report_behind_a_link_or_beside_a_crash_is_unreadable_too(project):
    linked = """echo '{"question": "May I?"}' > "$TMPDIR/r"; ln -s "$TMPDIR/r" "$HARNESS_REPORT"\n"""
    project.add("link", builds=write("a.txt") + linked)
    project.add("crash", builds=[write("b.txt") + writes_report('{"question": "May I drop') + "exit 1", "true"])

    project.run(code=1)

    assert "must be a plain file" in project.task("link")["reason"]
    assert "May I drop" in project.prompts("crash")[1]
