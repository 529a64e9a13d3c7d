import json
from pathlib import Path

import pytest

from tests.support.mcp import connect
from tests.support.project import eventually, write

pytestmark = pytest.mark.both_databases


def test_a_chat_plans_builds_remembers_and_dispatches(project):
    project.ok("handoff", "save", "billing", "--stands", "Someone else's.")
    with connect(project) as chat:
        assert chat.tools == {
            *("board", "claim", "submit", "context", "search", "remember", "handoff", "ask", "contract"),
            *("lesson", "plan", "dispatch"),
        }
        tasks = [{"id": "mine", "title": "By hand"}, {"id": "theirs", "title": "By an agent", "after": ["min"]}]
        assert 'did you mean "mine"' in chat.call("plan", task=tasks, fails=True)
        chat.call("plan", task=[tasks[0], tasks[1] | {"after": ["mine"]}])
        chat.call("plan", task=[{"id": "theirs", "title": "Renamed", "touches": ["a.py"]}])
        spec = project.show("theirs")["spec"]
        assert (spec["after"], spec["touches"]) == (["mine"], ["a.py"])
        chat.call("ask", text="Which currency?")
        project.ok("answer", project.status()["inbox"][0]["id"], "Euros")
        assert "Euros" in chat.call("board") and "Euros" not in chat.call("board")
        assert "proposed" in chat.call("remember", text="Do not use floats", type="decision")
        assert "floats" in chat.call("search", query='float" OR \0') and "floats" not in chat.call(
            "context", task="mine"
        )

        assert "conflict" in chat.call("handoff", scope="billing", save={"stands": "Unread."})
        assert "Someone else's" in chat.call("handoff", scope="billing")
        assert "Saved" in chat.call("handoff", scope="billing", save={"stands": "Merged."})
        assert '"traps"' in chat.call("handoff", scope="billing", save={"stands": "x", "trap": "y"}, fails=True)
        assert "Conflicts" not in chat.call("handoff") and "Unread" not in chat.call("handoff", scope="billing")

        chat.call("claim")
        project.ok("release", "mine", "--why", "wrong branch")
        assert "wrong branch" in chat.call("handoff", scope="mine") and "on mine" not in chat.call(
            "remember", text="Hi"
        )
        claimed = json.loads(chat.call("claim"))
        Path(claimed["worktree"], "mine.txt").write_text("x")
        chat.call("remember", text="My private doubt", files=["mine.txt"])
        assert json.loads(chat.call("submit"))["state"] == "checking"
        assert "has started" in chat.call("dispatch")
        eventually(lambda: json.loads(chat.call("board"))["done"])

    assert project.on_target("theirs.txt") == "theirs"
    assert "private doubt" not in project.prompts("mine", "review")[0]
    assert "private doubt" in project.prompts("theirs")[0]


def test_a_launched_builder_has_only_its_own_grant_and_gets_its_messages_as_it_works(pair):
    pause = pair.pause()
    pair.script("api", builds='test -s "$HARNESS_MCP"\n' + pause.script + write("api.sh"))
    pair.script("ui", builds="exit 127")
    pair.ok("handoff", "save", "ui", "--stands", "The other side's.")
    run = pair.start_run()
    pause.reached()
    attempt = pair.show("api")["attempts"][0]["id"]

    with connect(pair, attempt) as builder:
        assert builder.tools == {"board", "context", "search", "remember", "handoff", "ask", "contract", "lesson"}
        builder.call("dispatch", fails=True)
        assert builder.call("context") == pair.prompts("api")[0]
        builder.call("context", task="ui", fails=True)
        assert "sealed" in builder.call("handoff", scope="ui", fails=True)
        builder.call("handoff", scope="ui", save={"stands": "Mine now."}, fails=True)
        assert "cents" in builder.call("contract", id="orders")
        assert " to ui" in builder.call("ask", text="Do you round?", contract="orders")
        question = pair.ok("message", "send", "How far?", "--to", "api", "--kind", "question", "--json").json["id"]
        assert "How far?" in builder.call("board") and "How far?" not in builder.call("board")
        builder.call("ask", text="Half way", answers=question)
        assert "Half way" in pair.ok("message").out
        for number in (1, 2):
            assert "Saved" in builder.call("handoff", save={"stands": f"Step {number}."})

        pair.ok("cancel", "api")
        assert "claim.stale" in builder.call("remember", text="Too late", fails=True)

    run.finish()
    assert pair.handoff("api")["stands"].endswith("before that:\nStep 2.") and pair.search("late") == []
    inside = {"HARNESS_ATTEMPT": attempt}
    for command in (["memory", "accept", "f-1"], ["context", "api"], ["handoff"], ["memory", "export"]):
        pair.refused("attempt.not-owner", *command, env=inside)
