"""The real Codex and Claude Code are steered in their own session, taken over, and shown pictures."""

import os
import pty
import select
import shlex
import shutil
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.model import Read, Say, Shell, Silence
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
        if b" continue " in screen:  # Codex says that the folder is not trusted.
            screen.clear()
            os.write(ours, b"\r")
        return len(model.requests) > 2 or session.poll() is not None

    with subprocess.Popen(
        ["sh", "-c", line], env=env, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True
    ) as session:
        try:
            with suppress(AssertionError):
                eventually(is_asked)
        finally:
            session.kill()
            os.close(ours)
            os.close(theirs)
    assert len(model.requests) > 2, screen[-3000:]
