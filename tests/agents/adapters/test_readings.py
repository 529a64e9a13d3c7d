"""Endings that the real binaries give, but that a scripted model cannot easily bring about."""

import json
import shlex

import pytest

from harness.agents.adapters.account import extract_question
from harness.agents.adapters.protocol import Failure, Transcript
from harness.agents.adapters.registry import ADAPTERS
from harness.system.process.job import Exit
from tests.support.project import approves

INIT = {"type": "system", "subtype": "init", "model": "m"}
RESULT = {"type": "result", "subtype": "success", "is_error": False, "terminal_reason": "completed", "num_turns": 2}


def read(kind, *events, cause="exit"):
    stream = "\n".join(["not json", "[1]", *map(json.dumps, events)])
    return ADAPTERS[kind].read(Transcript(Exit(cause, 0), stream.encode(), b"", None), None)


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([RESULT | {"is_error": True, "terminal_reason": "aborted_tools"}], id="interrupted"),
        pytest.param([RESULT | {"num_turns": 0}], id="never reached the model"),
        pytest.param([RESULT | {"terminal_reason": "prompt_too_long"}], id="context full"),
        pytest.param([RESULT, RESULT | {"is_error": True}], id="a second result"),
        pytest.param([], id="no result"),
    ],
)
def test_claude_can_exit_0_without_having_finished(events):
    assert read("claude", INIT, *events).failure.kind == "work"


def test_claude_has_not_heard_a_message_that_it_only_started():
    """That is what it prints when a `UserPromptSubmit` hook blocks one."""
    events = [{"type": "command_lifecycle", "state": "started", "command_uuid": id} for id in ("blocked", "read")]
    stream = "\n".join(map(json.dumps, [*events, RESULT | {"user_message_uuids": ["read"]}]))
    assert ADAPTERS["claude"].find_heard(stream.encode()) == {"read"}


def test_codex_can_exit_0_without_having_finished():
    assert read("codex", {"type": "thread.started", "thread_id": "t"}).failure.kind == "work"


def test_a_retry_that_codex_got_over_is_no_failure():
    assert not read("codex", {"type": "error", "message": "Reconnecting"}, {"type": "turn.completed"}).failure


@pytest.mark.parametrize(("kind", "result"), [("codex", {"type": "turn.completed"}), ("claude", RESULT)])
def test_a_result_survives_a_forced_stop(kind, result):
    assert not read(kind, result, cause="after-result").failure


def test_only_the_providers_own_error_counts_never_the_agents_words():
    assert not read("claude", INIT, RESULT | {"result": "authentication_failed: 401"}).failure


@pytest.mark.parametrize(
    ("kind", "event"),
    [
        (
            "codex",
            {"type": "item.started", "item": {"type": "command_execution", "command": "/bin/bash -c 'make test'"}},
        ),
        (
            "claude",
            {"type": "assistant", "message": {"content": [{"type": "tool_use", "input": {"command": "make test"}}]}},
        ),
    ],
)
def test_the_command_that_an_agent_is_running_can_be_shown(kind, event):
    assert ADAPTERS[kind].activity(b'cut off"}\n' + json.dumps(event).encode()) == "$ make test"


def test_codexs_command_is_shown_without_the_quoting_that_codex_adds():
    command = shlex.join(["/bin/bash", "-lc", "echo 'a b'"])
    item = {"type": "command_execution", "id": "1", "command": command, "status": "in_progress"}
    stream = json.dumps({"type": "item.started", "item": item}).encode()

    assert ADAPTERS["codex"].activity(stream) == "$ echo 'a b'"
    assert ADAPTERS["codex"].find_unfinished(stream) == ["echo 'a b'"]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("BLOCKED: none.\n\nQUESTION: Cents or euros?", "Cents or euros?"),
        ("Half done.\n- **QUESTION:** Cents or euros?", "Cents or euros?"),
        ("- QUESTION: none\n- BLOCKED: no", None),
        ("Added statuses:\n- OPEN: new\n- BLOCKED: waiting on another ticket", None),
        ("- NOT DONE: the docs\n- QUESTION: Cents or euros?", "Cents or euros?"),
        ("QUESTION:\n\nNOT DONE: the docs", None),
    ],
)
def test_a_question_is_found_in_a_list_and_after_a_label_that_says_nothing(said, asked):
    assert extract_question(said) == (asked and Failure("question", asked))


@pytest.mark.parametrize(("question", "asked"), [("N/A", None), ("No key. Which?", "No key. Which?")])
def test_a_report_whose_blocker_is_none_is_not_blocked(question, asked):
    report = json.dumps({"question": question, "blocker": "None."}).encode()
    failure = ADAPTERS["command"].read(Transcript(Exit("exit", 0), b"", b"", report), None).failure
    assert failure == (asked and Failure("question", asked))


def test_a_command_agent_that_reports_and_then_hangs_keeps_its_verdict(project):
    project.configure(agents={"reviewer": project.policy["agents"]["reviewer"] | {"after_result": "200ms"}})
    project.add("api", reviews=approves() + "sleep 60")

    project.run()

    assert len(project.calls("api", "review")) == 1


def test_a_command_agent_is_given_its_ids_its_arguments_and_a_report_path_outside_the_worktree(project):
    script = 'echo "$HARNESS_TASK $HARNESS_ROLE $HARNESS_ROUND $MINE $1" > a.txt; '
    script += "case $HARNESS_REPORT in $PWD/*) exit 1; esac"
    project.commit({"tools/agent": f"#!/bin/sh\n{script}\n"})
    project.configure(agents={"builder": {"command": "sh tools/agent", "args": ["an arg"], "env": {"MINE": "set"}}})
    project.add("api")

    project.run()

    assert project.on_target("a.txt") == "api build 1 set an arg"


def test_a_verdict_over_the_limit_is_refused_as_such(project):
    project.configure(limits={"retries": 0})
    project.add(
        "api", reviews='head -c 5000000 /dev/zero | tr "\\0" " " > "$HARNESS_REPORT"; echo {} >> "$HARNESS_REPORT"'
    )

    project.run(code=1)

    assert "over the limit of 4 MiB" in project.task("api")["reason"]
