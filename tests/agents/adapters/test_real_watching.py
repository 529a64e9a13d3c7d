"""`harness watch` on the real Codex and Claude Code."""

import json

import pytest

from tests.support.model import INPUT_TOKENS, OUTPUT_TOKENS, Held, Say, Shell, Spell, Use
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


def test_a_secret_that_the_model_spells_out_is_neither_shown_nor_stored(project, hire):
    project.env["SHOP_TOKEN"] = "k3y-0123456789abcdef"
    script = Shell("echo hi > hi.txt"), Spell(f"It is {project.env['SHOP_TOKEN']}.")
    hire("claude", "build", *script, args=["--include-partial-messages"])
    project.add("greet")

    project.run()

    stored = project.ok("artifact", project.show("greet")["attempts"][0]["output"]["stdout"]).out
    deltas = [json.loads(line).get("event", {}).get("delta", {}) for line in stored.splitlines()]
    pieces = [delta["text"] for delta in deltas if "text" in delta]
    assert len(pieces) > 20 and "".join(pieces) == "It is [redacted SHOP_TOKEN]."
    assert "says It is [redacted SHOP_TOKEN].\n" in project.ok("watch", "greet").out


def test_claude_codes_tokens_are_counted_past_the_cap_on_its_log(project, hire):
    agent = project.root / "flooding"
    hire("claude", "build", Shell("echo hi > hi.txt"), last := Held(Say("Done.")))
    real = project.policy["agents"]["claude"]["command"]
    flood = f"""test "$1" = -p && yes '{json.dumps({"noise": "x" * 7000})}' | head -n 4500"""
    agent.write_text(f'#!/bin/sh\n{flood}\nexec {real} "$@"\n')
    agent.chmod(0o755)
    project.configure(agents={"claude": project.policy["agents"]["claude"] | {"command": str(agent)}})
    project.add("greet")
    run = project.start_run()
    eventually(lambda: project.status()["tasks"] and project.events("attempt.launched"))
    watch = project.start("watch", "greet")

    eventually(lambda: "tokens so far" in watch.out, timeout=30)

    last.go.set()
    assert run.finish().code == 0 and watch.finish().code == 0
