"""`harness watch` on the real Codex and Claude Code."""

import json

import pytest

from tests.support.model import INPUT_TOKENS, OUTPUT_TOKENS, Say, Shell, Use
from tests.support.project import eventually

EDITS = {
    "codex": ("apply_patch", "*** Begin Patch\n*** Add File: hi.txt\n+hi\n*** End Patch"),
    "claude": ("Write", {"file_path": "hi.txt", "content": "hi\n"}),
}


@pytest.mark.parametrize("vendor", ["codex", "claude"])
def test_a_command_is_shown_while_it_runs_and_the_replay_tells_the_same(project, hire, vendor):
    command = "until [ -e go ]; do sleep 0.05; done; echo 'it broke'; exit 3"
    hire(vendor, "build", Use([EDITS[vendor]]), Shell(command), Say("All done."))
    project.add("greet")
    run = project.start_run()
    attempt = eventually(lambda: project.status()["tasks"] and project.events("attempt.launched"))[0]
    watch = project.start("watch", "greet")

    eventually(lambda: f"$ {command}\n" in watch.out and "tokens so far" in watch.out)
    assert "edits hi.txt\n" in watch.out and "exit 3 it broke" not in watch.out
    project.edit({"go": ""}, attempt["launch"]["worktree"])

    assert run.finish().code == 0
    assert "exit 3 it broke\n" in watch.finish().out and "says All done.\n" in watch.out
    replay = project.ok("watch", "greet", "--attempt", attempt["operation"], "--json").out
    events = [event for event in map(json.loads, replay.splitlines()) if event["kind"] not in ("stderr", "note")]
    assert [event["kind"] for event in events] == ["started", "edit", "result", "command", "result", "said", "ended"]
    assert (events[4]["call"], events[4]["ok"], events[4]["exit_code"]) == (events[3]["call"], False, 3)
    assert events[-1]["tokens"] == 3 * (INPUT_TOKENS + OUTPUT_TOKENS)
