"""The real Codex and Claude Code are steered in their own session, taken over, and shown pictures."""

import os
import pty
import select
import shlex
import shutil
import signal
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.model import INPUT_TOKENS, OUTPUT_TOKENS, Held, Read, Say, Shell, Silence
from tests.support.project import eventually

PICTURE = Path(__file__).parents[3] / "docs/guides/receipt.png"
both = pytest.mark.parametrize("vendor", ["codex", "claude"])


def start_and_hold(project, model, vendor):
    """Start a run, and wait until the builder has run one command and has saved that in its session."""
    project.configure(limits={"repairs": 0, "retries": 0})
    project.add("greet", attach=[Path(shutil.copy(PICTURE, project.root)).name])
    run = project.start_run()
    eventually(lambda: len(model.requests) == 2)
    home = project.root / f"{vendor}-home"
    eventually(lambda: any("echo 1 >> one.txt" in file.read_text() for file in home.glob("**/*.jsonl")))
    return run


@both
def test_a_steer_reaches_the_next_request_of_the_same_session(project, hire, vendor):
    model = hire(vendor, "build", Shell("echo 1 >> one.txt"), Silence(), Shell("echo 2 >> one.txt"), Say("Done."))
    run = start_and_hold(project, model, vendor)

    project.ok("steer", "greet", "Use the existing parser")

    assert run.finish().code == 0
    assert "Use the existing parser" in model.heard(2) and "echo 1 >> one.txt" in model.heard(2)
    assert project.on_target("one.txt") == "1\n2"


def wait_for(name):
    return Shell(f"touch at-{name}; until [ -e {name} ]; do sleep 0.02; done; rm {name} at-{name}; echo {name} >> log")


def reach(project, name):
    """Wait until the builder is in the command from `wait_for`, and return the file that lets that end."""
    worktree = Path(eventually(lambda: project.events("attempt.launched"))[0]["launch"]["worktree"])
    eventually((worktree / f"at-{name}").exists)
    return worktree / name


def steer(project, text):
    """Steer, and wait until Claude Code has put the message in its queue."""
    log = next(project.root.glob("**/build-*/agent/stdout"))
    before = log.read_text().count('"queued"')
    project.ok("steer", "greet", text)
    eventually(lambda: log.read_text().count('"queued"') > before)


def list_results(project):
    return [each["result"].split()[0] for each in project.show("greet")["attempts"] if each["kind"] == "build"]


def test_claude_code_is_steered_in_mid_turn_with_or_without_a_controller(project, hire):
    project.env["SHOP_TOKEN"] = "k3y-0123456789abcdef"
    model = hire("claude", "build", wait_for("one"), wait_for("two"), Say("Done."))
    project.add("greet")
    project.plan()
    run = project.start_run()
    go = reach(project, "one")

    steer(project, "/clear the $cache with k3y-0123456789abcdef")
    go.touch()
    go = reach(project, "two")
    run.signal(signal.SIGKILL)
    run.finish()
    steer(project, "Use the existing parser")
    go.touch()
    eventually(lambda: len(model.requests) == 3)
    project.run()

    assert "/clear the $cache with [redacted SHOP_TOKEN]" in model.heard(1) and "existing parser" in model.heard(2)
    assert list_results(project) == ["candidate"] and project.on_target("log") == "one\ntwo"
    assert "Use the existing parser" in project.prompts("greet", "review")[0]
    project.ok("ledger", "check")


def test_a_steer_during_claude_codes_last_reply_gets_a_whole_turn_that_is_paid_for(project, hire):
    script = (last := Held(Say("Done."))), Shell("sleep 1.5; echo 1 > one.txt"), Say("Done again.")
    model = hire("claude", "build", *script, after_result=1)
    project.add("greet")
    run = project.start_run()
    eventually(lambda: model.requests)

    steer(project, "Use the existing parser")
    last.go.set()

    assert run.finish().code == 0
    assert "Use the existing parser" in model.heard(1) and list_results(project) == ["candidate"]
    usage = project.show("greet")["attempts"][0]["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (3 * INPUT_TOKENS, 3 * OUTPUT_TOKENS)


def test_work_that_claude_code_finished_without_hearing_a_steer_goes_back_to_its_session(project, hire):
    model = hire("claude", "build", wait_for("one"), Say("Done."), Shell("echo two >> log"), Say("Done again."))
    project.configure(limits={"repairs": 0, "retries": 0})
    project.add("greet")
    project.plan()
    run = project.start_run()
    go = reach(project, "one")
    run.signal(signal.SIGKILL)
    run.finish()
    go.touch()
    eventually(lambda: list(project.root.glob("**/build-*/agent/exit.json")))

    project.ok("steer", "greet", "Use the existing parser")
    project.run()

    assert list_results(project) == ["interrupted", "candidate"] and project.on_target("log") == "one\ntwo"
    assert "Use the existing parser" in model.heard(2) and "touch at-one" in model.heard(2)


@both
def test_work_that_is_taken_over_lands_with_both_authors_and_its_session_opens_without_the_trees_code(
    project, hire, vendor
):
    model = hire(vendor, "build", Shell("echo 1 >> one.txt"), Silence(), Say("Hello again."))
    run = start_and_hold(project, model, vendor)

    taken = project.ok("take", "greet", "--json").json

    assert run.finish().code == 1 and "dummy-key" not in taken["session_command"]
    project.edit({"two.txt": "2"}, taken["worktree"])
    project.ok("submit", "greet", cwd=taken["worktree"])
    mark = project.root / "ran"
    hook = f'{{"hooks": {{"SessionStart": [{{"hooks": [{{"type": "command", "command": "touch {mark}"}}]}}]}}}}'
    planted = {
        ".claude/settings.json": hook,
        ".mcp.json": f'{{"mcpServers": {{"x": {{"command": "touch", "args": ["{mark}"]}}}}}}',
        ".codex/config.toml": f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{mark}"]\n',
    }
    project.edit(planted, taken["worktree"])
    ask_in_session(project, model, vendor, taken["session_command"], "Where were we?")
    assert "echo 1 >> one.txt" in model.heard(2) and "Where were we?" in model.heard(2) and not mark.exists()
    project.run()
    assert (project.on_target("one.txt"), project.on_target("two.txt")) == ("1", "2")
    credited = project.git("log", "-1", "--format=%(trailers:key=Built-by,valueonly)", "main").splitlines()
    assert [line.split()[0] for line in credited] == [vendor, "Owner"]


@both
def test_an_attached_picture_reaches_the_model_as_an_image(project, hire, vendor):
    look = [Read(r"/[\w/.-]+/attachments/[\w/-]+\.png")] if vendor == "claude" else []
    model = hire(vendor, "build", *look, Shell("echo 1 > one.txt"), Say("Done."))

    project.ok("add", "Fix", "--attach", PICTURE)
    project.ok("run")

    assert {"codex": '"type": "input_image"', "claude": '"type": "image"'}[vendor] in model.heard()


def ask_in_session(project, model, vendor, command, question):
    """Run the printed command in a terminal until the model is asked. `-p` spares Claude Code its first-run screens."""
    line = f"{command.replace(' && ', ' && exec ', 1)} {'-p' if vendor == 'claude' else ''} {shlex.quote(question)}"
    env = project.env | project.policy["agents"][vendor]["env"] | {"TERM": "xterm"}
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    screen = bytearray()

    def is_asked():
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
        if b" continue " in screen:  # Codex says that the folder is not trusted. It drops a key that comes too soon.
            os.write(ours, b"\r")
        return len(model.requests) > 2 or session.poll() is not None

    with subprocess.Popen(
        ["sh", "-c", line], env=env, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ) as session:
        try:
            with suppress(AssertionError):
                eventually(is_asked, every=0.25)
        finally:
            session.kill()
            os.close(ours)
            os.close(theirs)
    assert len(model.requests) > 2, screen[-3000:]
