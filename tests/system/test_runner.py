import json
import os
import signal
import sys
import threading

import psutil
import pytest

from harness.system.process import launch, tree
from harness.system.process.job import Job, JobFolder
from harness.system.process.lock import Lock
from tests.support.binaries import need_ps
from tests.support.project import eventually


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path / "job")


def start(folder, script, stdin=b"", holding=(), **limits):
    limits = {"total": 60, "grace": 0.2} | limits
    launch.start(Job(["sh", "-c", script], str(folder.path), {"PATH": os.defpath}, **limits), folder, stdin, holding)


def run(folder, script, stdin=b"", **limits):
    start(folder, script, stdin, **limits)
    return launch.wait(folder, threading.Event())


def printed_pid(folder):
    return int(eventually(lambda: launch.read(folder.stdout)))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_child_gets_a_stdin_that_ends_and_only_the_environment_it_was_given(folder):
    exit = run(folder, "wc -c; env >&2; exit 7", b"x" * 5_000_000)

    assert (exit.cause, exit.code, int(folder.stdout.read_text())) == ("exit", 7, 5_000_000)
    assert "HOME" not in folder.stderr.read_text()


@pytest.mark.parametrize(
    ("cause", "script", "limits"),
    [
        ("start", "sleep 60", {"start": 0.3}),
        ("silence", "echo hi; sleep 60", {"start": 20, "silence": 0.5}),
        ("total", "while :; do echo hi; sleep 0.05; done", {"total": 0.5, "silence": 20}),
        ("after-result", """echo '{"type": "result"}'; sleep 60""", {"after_result": 0.2, "result_types": ("result",)}),
        ("after-result", "touch out/report.json; sleep 60", {"after_result": 0.2}),
        (
            "total",
            """echo '{"said": {"type": "result"}}'; sleep 60""",
            {"total": 0.6, "after_result": 0.1, "result_types": ("result",)},
        ),
    ],
)
def test_each_deadline_is_its_own(folder, cause, script, limits):
    assert run(folder, script, **limits).cause == cause


def test_a_program_that_does_not_exist_is_named(folder):
    launch.start(Job(["no-such-program"], "/", {}, total=5), folder)

    assert "could not start: no-such-program" in str(launch.wait(folder, threading.Event()))


def test_a_grandchild_that_ignores_sigterm_and_holds_stdout_is_ended(folder):
    escape = "os.setsid(); " if sys.platform == "linux" else ""
    stubborn = f"import os, signal, time; {escape}signal.signal(15, signal.SIG_IGN); "
    stubborn += "print(os.getpid(), flush=True); time.sleep(60)"

    exit = run(folder, f"({sys.executable} -c '{stubborn}' &); until [ -s stdout ]; do sleep 0.02; done")

    assert exit.is_clean and is_gone(printed_pid(folder))


def test_a_flood_of_output_keeps_its_start_and_its_end(folder):
    run(folder, "echo first; head -c 50000000 /dev/zero; echo last", log_limit=80_000)

    log = folder.stdout.read_bytes()
    assert len(log) < 81_000 and log.startswith(b"first") and log.endswith(b"last\n") and b"bytes are left out" in log


def test_a_stop_request_ends_the_job(folder):
    start(folder, "echo $$; sleep 60")
    pid, stop = printed_pid(folder), threading.Event()
    stop.set()

    assert launch.wait(folder, stop).cause == "stopped" and is_gone(pid)


def test_the_child_of_a_killed_runner_is_ended_by_whoever_waits_for_it(folder):
    start(folder, "echo $$; sleep 60")
    pid = printed_pid(folder)
    eventually(folder.processes.exists)
    psutil.Process(pid).parent().send_signal(signal.SIGKILL)

    assert launch.wait(folder, threading.Event()).cause == "lost" and is_gone(pid)


def test_a_job_outlives_its_spawner_and_the_next_job_gets_a_new_one(folder, tmp_path):
    start(folder, "echo $$; until [ -e go ]; do sleep 0.02; done")
    spawner = psutil.Process(printed_pid(folder)).parent().parent()
    spawner.kill()
    eventually(lambda: is_gone(spawner.pid))

    assert run(JobFolder(tmp_path / "next"), "exit 3").code == 3
    (folder.path / "go").touch()
    assert launch.wait(folder, threading.Event()).is_clean


def test_a_recorded_pid_that_now_belongs_to_another_process_is_never_signalled(folder, tmp_path):
    start(folder, "echo $$; sleep 60")
    pid, stale = printed_pid(folder), JobFolder(tmp_path)
    stale.processes.write_text(json.dumps({pid: "another start time"}))

    launch.wait(stale, threading.Event())

    assert not is_gone(pid)
    folder.stop.touch()


def test_a_job_keeps_the_locks_that_it_was_handed(folder, tmp_path):
    with Lock.wait_for(tmp_path / "worktree") as lock:
        start(folder, "sleep 60", holding=[lock])

    assert Lock.try_acquire(tmp_path / "worktree") is None
    folder.stop.touch()
    with eventually(lambda: Lock.try_acquire(tmp_path / "worktree")):
        assert folder.exit.exists()


def test_ps_gives_the_same_parent_as_the_system():

    need_ps()
    assert (os.getpid(), os.getppid()) in {(pid, parent) for pid, parent, _ in tree._list_from_ps()}
