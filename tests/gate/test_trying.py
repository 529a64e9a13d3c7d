"""The owner runs a candidate before approving it."""

import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.support.project import eventually, write


def wait_for_approval(project):
    project.configure(protected=["api.txt"], review={"approvals": 0})
    project.add("api", builds=write("api.txt", "candidate"))
    project.run(code=1)


def test_a_command_sees_the_candidate_on_the_new_target_in_the_sandbox_and_nothing_lasts(project):
    wait_for_approval(project)
    project.commit({"later.txt": "later\n"})
    project.contain(workspace={"setup": "echo ready > made.txt"})
    before, outside = project.events(), project.path / "escaped"

    tried = project.harness(
        "try", "api", "--", "sh", "-c", f"cat api.txt later.txt made.txt; rm api.txt; touch {outside}", "-h"
    )

    assert tried.code == 1 and tried.out.startswith("candidate\nlater\nready\n") and not outside.exists()
    assert project.ok("try", "api", "--", "cat", "api.txt").out == "candidate\n"
    assert project.events() == before


def test_a_browser_reaches_its_services_until_it_is_ended(project):
    wait_for_approval(project)
    start = f"exec {sys.executable} -m http.server --bind 127.0.0.1 $HARNESS_PORT"
    ready = f"{sys.executable} -c \"import socket; socket.create_connection(('127.0.0.1', $HARNESS_PORT))\""
    project.contain(
        service=[{"name": "web", "start": start, "ready": ready, "env": {"WEB": "http://127.0.0.1:$HARNESS_PORT"}}]
    )

    tried = project.start("try", "api")
    eventually(lambda: "Ctrl-C" in tried.err or not tried.is_running)

    url = re.search(r"WEB=(\S+)", tried.err)[1]
    assert httpx.get(f"{url}/api.txt", trust_env=False).text == "candidate\n"
    tried.signal(signal.SIGINT)
    assert tried.finish().code == 0
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_a_candidate_that_conflicts_or_does_not_exist_is_refused(project):
    wait_for_approval(project)
    project.commit({"api.txt": "the owner's\n"})
    project.ok("add", "Web")

    assert "api.txt" in project.refused("task.cannot-try", "try", "api").err
    project.refused("task.no-candidate", "try", "web")


def test_nothing_is_kept_for_a_builder_and_a_coloured_secret_is_not_shown(project):
    wait_for_approval(project)
    project.commit({".gitignore": "local/\n.env\n"})
    project.edit({".env": "API_TOKEN=tok-dummy-1234567890\n"})
    project.configure(workspace={"keep": ["local"], "copy": [".env"]})

    shown = project.ok("try", "api", "--", "sh", "-c", "mkdir local; touch local/x; grep --color=always dummy .env").out

    assert shown == "API_TOKEN=[redacted API_TOKEN]\n"
    project.add("next", builds="test ! -e local/x; touch next")
    project.run(code=1)
    assert project.state("next") == "landed"


def test_an_interactive_command_prompts_and_reads_what_is_typed_but_never_holds_the_terminal(project):
    wait_for_approval(project)
    project.edit({".env": "API_TOKEN=tok-dummy-1234567890\n"})
    project.contain(workspace={"copy": [".env"]})
    script = "printf 'Key tok-dummy-'; read a; echo 1234567890; printf 'File? '; read a; cat $a -; test ! -t 0"
    keyboard, terminal = os.openpty()
    argv = [sys.executable, "-m", "harness", "try", "api", "--", "sh", "-c", script]
    shown = project.root / "shown"

    with shown.open("w") as out:
        tried = subprocess.Popen(argv, cwd=project.path, env=project.env, stdin=terminal, stdout=out)
    try:
        eventually(lambda: shown.read_text() == "Key ")
        os.write(keyboard, b"\n")
        eventually(lambda: shown.read_text().endswith("File? "))
        os.write(keyboard, b"api.txt\ntyped\n\x04")
        assert tried.wait(60) == 0
    finally:
        tried.terminate()
        os.close(keyboard)
        os.close(terminal)

    assert shown.read_text() == "Key [redacted API_TOKEN]\nFile? candidate\ntyped\n"
