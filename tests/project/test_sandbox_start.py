"""A sandbox starts although something that it was to hide has just gone, and one that cannot start blames no change."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from harness.system.process.bubblewrap import MAX_STARTS
from harness.system.process.self_test import can_overlay
from tests.agents.adapters.test_acp import hire
from tests.support.binaries import need
from tests.support.pair import CLIENT, HTTP, server
from tests.support.project import write


class Bubblewrap:
    """The real program, behind a script that acts at the last moment before it."""

    def __init__(self, folder):
        self.folder, self.doomed, self._sockets, self._script = folder, [], [], ""

    def before(self, word, action):
        """Act for each command that has this word, or whose role it is."""
        self._script += f'case "role=$HARNESS_ROLE $*" in *"{word}"*) {action};; esac\n'
        (self.folder / "bwrap").write_text(f'#!/bin/sh\n{self._script}exec {shutil.which("bwrap")} "$@"\n')
        (self.folder / "bwrap").chmod(0o755)

    def remove_before(self, word, path):
        self.doomed.append(path)
        self.before(word, f"rm -rf {path}")

    def remove_sockets_before(self, *words):
        for word in words:
            self._sockets.append(listener := socket.socket(socket.AF_UNIX))
            listener.bind(str(path := self.folder / f"{len(self._sockets)}.sock"))
            self.remove_before(word, path)

    @property
    def left(self):
        return [path for path in self.doomed if path.exists()]

    def close(self):
        for listener in self._sockets:
            listener.close()


@pytest.fixture
def bubblewrap(project):
    project.contain()
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:  # All of /tmp is hidden at once.
        project.env["PATH"] = f"{folder}:{project.env['PATH']}"
        yield (program := Bubblewrap(Path(folder)))
        program.close()


def find_failed_starts(project):
    return [event["result"] for event in project.events("operation.ended") if "bwrap" in event["result"]]


def test_each_step_of_a_run_goes_on_without_a_trace_though_what_it_was_to_hide_has_gone(project, bubblewrap):
    project.edit({".agent/state": ""}, home := project.root / "home")
    need(can_overlay((home / ".agent",)), "bubblewrap 0.11")
    (secrets := bubblewrap.folder / "secrets").mkdir()
    project.configure(
        sandbox={"hidden": [str(secrets)]},
        workspace={"setup": "true the-set-up"},
        service=[{"name": "db", "start": "touch $TMPDIR/up; sleep 600 # the-service", "ready": "test -e $TMPDIR/up"}],
    )
    project.checks("echo the-check")
    project.add("one", builds="echo new > ~/.agent/state && touch one")
    self_tests = ("a write inside fails", "--tmp-overlay")
    bubblewrap.remove_sockets_before(*self_tests, "the-set-up", "the-service", "role=build", "the-check")
    bubblewrap.remove_before("role=review", secrets)

    project.run()

    runs = [event["run"] for event in project.events("check.ran")]
    assert {(run["outcome"], run["containment"]["sandbox"]) for run in runs} == {("pass", "bubblewrap")}
    assert project.ok("artifact", runs[0]["log"]).out == "the-check\n"
    assert find_failed_starts(project) == [] and bubblewrap.left == []


def test_a_contracts_server_starts(pair, bubblewrap):
    pair.contracts["orders"] |= {"produce": None, "consume": None, "http": HTTP}
    pair.script("api", builds=write("api.py", server()))
    pair.script("ui", builds=write("ui.py", CLIENT))
    bubblewrap.remove_sockets_before("-S api.py")

    pair.run()

    assert {event["run"]["outcome"] for event in pair.events("check.ran")} == {"pass"}
    assert find_failed_starts(pair) == [] and bubblewrap.left == []


def test_an_acp_agent_starts_with_its_orders(project, bubblewrap):
    hire(project, "maker", "build", write("made.txt"), family="acme")
    project.add("one")
    bubblewrap.remove_sockets_before("acp.py")

    project.run()

    assert project.on_target("made.txt") == "x" and bubblewrap.left == []


def test_a_command_that_is_tried_starts_with_all_of_its_input(project, bubblewrap):
    project.configure(protected=["one.txt"], review={"approvals": 0})
    project.add("one")
    project.run(code=1)
    bubblewrap.remove_sockets_before("the-command")
    bubblewrap.before("the-command", "sleep 0.3")  # So that the input has ended before the first start fails.
    argv = [sys.executable, "-m", "harness", "try", "one", "--", "sh", "-c", "cat one.txt - # the-command"]

    tried = subprocess.run(argv, cwd=project.path, env=project.env, input=b"typed\n", capture_output=True, timeout=60)

    assert (tried.returncode, tried.stdout, bubblewrap.left) == (0, b"one\ntyped\n", [])


@pytest.mark.parametrize("command", ["the-check", "the-service", "the-probe"])
def test_no_builder_is_blamed_for_a_sandbox_that_never_starts(project, bubblewrap, command):
    project.configure(
        service=[{"name": "db", "start": "touch $TMPDIR/up; sleep 600 # the-service", "ready": "true the-probe"}]
    )
    has_given_up = f"[ $(wc -l < $TMPDIR/starts) = {MAX_STARTS} ] && sleep 1"
    project.checks(f"until test -e $TMPDIR/up; do {has_given_up} && exit 1; sleep 0.1; done # the-check")
    project.add("one")
    fail = "echo >> $TMPDIR/starts; echo 'bwrap: no more namespaces' >&2; exit 1"
    bubblewrap.before(command, f"test -e one.txt && {{ {fail}; }}")

    project.run(code=1)

    assert "its sandbox failed: bwrap: no more namespaces" in project.task("one")["reason"]
    assert len(project.calls("one")) == 1 and project.events("check.ran") == [] and find_failed_starts(project)


def test_a_sandbox_that_hangs_is_not_taken_for_a_slow_check(project, bubblewrap):
    project.checks("true the-check", timeout=2)
    project.add("one")
    bubblewrap.before("the-check", f"mkdir {project.root}/once && exec sleep 60")

    project.run()

    assert {event["run"]["outcome"] for event in project.events("check.ran")} == {"pass"}


def test_a_folder_is_hidden_whatever_the_locales_encoding(project):
    (locales := project.root / "locales").mkdir()
    make_locale = ["localedef", "-f", "ISO-8859-1", "-i", "en_US", locales / "latin"]
    need(shutil.which("localedef") and subprocess.run(make_locale).returncode == 0, "locales")
    project.edit({os.fsdecode(b"cl\xe9s/key"): "secret"}, home := project.root / "home")
    project.contain(sandbox={"hidden": ["~/clés"]})
    project.add("one", builds=f"cat {home}/cl*/key > one.txt || echo hidden > one.txt")
    env = project.env | {"LOCPATH": str(locales), "LANG": "latin"}

    subprocess.run([sys.executable, "-m", "harness", "run", project.plan_file], cwd=project.path, env=env, check=True)

    assert project.on_target("one.txt") == "hidden"


def test_a_check_that_fails_in_bubblewraps_words_is_run_once(project, bubblewrap):
    project.configure(limits={"repairs": 0})
    project.checks(f"if [ -e one.txt ]; then echo >> {project.scripts}/runs; echo 'bwrap: It has gone' >&2; exit 1; fi")
    project.add("one")

    project.run(code=1)

    failures = [event for event in project.events("check.ran") if event["run"]["outcome"] == "fail"]
    assert len(failures) == (project.scripts / "runs").read_text().count("\n") > 0
