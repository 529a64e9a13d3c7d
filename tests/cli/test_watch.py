"""`harness watch`, on command agents."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.cli.test_conventions import conforms
from tests.support.project import eventually, write

SECRET = "k3y-0123456789abcdef"


def start_watch(project, *arguments, **streams):
    command = [sys.executable, "-m", "harness", "watch", *arguments]
    return subprocess.Popen(command, cwd=project.path, env=project.env | {"TERM": "xterm"}, **streams)


def test_a_task_is_followed_through_its_review_and_replayed_with_no_secret_or_control_code(project):
    project.commit({".gitignore": ".env\n"})
    project.edit({".env": f"API_KEY={SECRET}\n"})
    project.configure(workspace={"copy": [".env"]})
    pause = project.pause()
    first, rest = ("".join(f"printf %s '{each}'\n" for each in part) for part in (SECRET[:12], SECRET[12:]))
    hostile = r"printf '\n\033]0;title\007\033[2J[bold]red\n'; echo oops >&2" + "\n"
    project.add("api", builds=f"echo begun\n{first}{pause.script}{rest}{hostile}{write('a.txt')}")
    run = project.start_run()
    pause.reached()
    watch = project.start("watch", "api")
    eventually(lambda: "output begun" in watch.out)

    pause.release()

    assert run.finish().code == watch.finish().code == 0
    for shown in (watch.out, project.ok("watch", "api").out):
        assert "output [redacted API_KEY]\n" in shown and "stderr oops\n" in shown and "[bold]red" in shown
        assert SECRET[:4] not in shown and "\x1b" not in shown and "\x07" not in shown
        assert shown.index("started build by builder") < shown.index("ended candidate") < shown.index("review by")
    for event in map(json.loads, project.ok("watch", "api", "--json").out.splitlines()):
        conforms(event, "watch-output")
    stored = project.show("api")["attempts"][0]["output"]["stdout"]
    assert project.ok("artifact", stored).out.startswith("begun\n[redacted API_KEY]\n")
    assert "begun" not in json.dumps(project.events())
    project.ok("forget", stored, "--why", "It is noise")
    assert "has been removed" in project.ok("watch", "api").out


def test_all_attempts_are_followed_a_line_each_even_after_their_run_is_killed(project):
    pauses = {task: project.pause() for task in ("one", "two")}
    for task, pause in pauses.items():
        project.add(task, builds=f"echo {task} is busy\n{pause.script}echo {task} is done\n{write(task)}")
    run = project.start_run("--workers", 2)
    for pause in pauses.values():
        pause.reached()
    ours, theirs = pty.openpty()
    watch, screen = project.start("watch"), bytearray()

    def read_screen():
        with suppress(OSError):
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 2**16))
        return screen

    with start_watch(project, stdout=theirs) as terminal:
        os.close(theirs)
        try:
            eventually(lambda: b"one is busy" in read_screen() and b"two is busy" in screen)
        finally:
            terminal.send_signal(signal.SIGINT)
            eventually(lambda: read_screen() and terminal.poll() is not None)
    os.close(ours)
    run.signal(signal.SIGKILL)
    run.finish()
    for pause in pauses.values():
        pause.release()

    assert terminal.returncode == watch.finish().code == 0
    lines = [" ".join(line.split()) for line in watch.out.splitlines()]
    assert {f"{task} output {task} is {state}" for task in pauses for state in ("busy", "done")} < set(lines)


def test_watching_goes_past_the_cap_in_bounded_memory_and_no_watcher_holds_the_agent_up(project):
    before, after = project.pause(), project.pause()
    flood = f"yes {'x' * 7000} | head -n 20000\n"
    project.add("loud", builds=f"echo begun\n{before.script}{flood}echo past the cap\n{after.script}{write('a.txt')}")
    run = project.start_run()
    before.reached()
    with (
        start_watch(project, "loud", stdout=subprocess.PIPE) as slow,
        start_watch(project, "loud", stdout=subprocess.PIPE) as closed,
    ):
        try:
            for watch in (slow, closed):
                assert any(b"begun" in line for line in watch.stdout)
            closed.stdout.close()
            at_first = psutil.Process(slow.pid).memory_info().rss

            before.release()
            after.reached()  # It has printed 140 MB, and nobody has read any of it.

            notes = []
            for line in slow.stdout:
                notes += [line] if b"left out" in line else []
                if b"past the cap" in line:
                    break
            assert notes and b"past the cap" in line
            assert psutil.Process(slow.pid).memory_info().rss - at_first < 16 * 2**20
        finally:
            after.release()
        assert b"ended candidate" in slow.stdout.read()

    assert (run.finish().code, slow.returncode, closed.returncode) == (0, 0, 1)


def test_watch_says_when_there_is_nothing_to_see_and_refuses_an_agent(project):
    project.ok("add", "API")

    assert "no agent is running" in project.ok("watch").err
    assert "no agent has worked on api yet" in project.ok("watch", "api").err
    project.refused("task.unknown", "watch", "apii", code=2)
    project.refused("attempt.unknown", "watch", "api", "--attempt", "build-9", code=2)
    for words in ([], ["api"]):
        project.refused("attempt.not-owner", "watch", *words, env={"HARNESS_ATTEMPT": "build-1"})
