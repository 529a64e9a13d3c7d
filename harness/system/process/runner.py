"""Runs one job, detached: starts the child, keeps its logs and deadlines, and writes an exit record.

Deadlines use the monotonic clock, which stands still while the machine sleeps: sleep is not silence.
"""

import errno
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness.system.process import bubblewrap, tree
from harness.system.process.command_socket import CommandSocket
from harness.system.process.files import has_deadline_passed, write_atomically
from harness.system.process.job import LAPSED, Exit, ExitCause, Job, JobFolder
from harness.system.process.logs import CappedLog
from harness.system.process.messages import Messenger

_TICK = 0.1
_RECORD_EVERY = 2.0
_SETTLE_SECONDS = 0.2
_CHECK_MEMORY_EVERY = 0.25
_MAX_LINE = 4 * 2**20
_MAX_COMPLAINT = 1000
_START_AGAIN_FOR = 10.0
"""Seconds. A sandbox that took longer to fail did not fail by chance."""


def run(job: Job, folder: JobFolder) -> None:
    """Run the job to its end, and write its exit record."""
    try:
        outcome = _run(job, folder)
        write_atomically(folder.exit, json.dumps(outcome._asdict()).encode())
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        folder.out_of_room.touch()


def _run(job: Job, folder: JobFolder) -> Exit:
    tree.adopt_orphans()
    signal.signal(signal.SIGTERM, lambda *_: folder.stop.touch())
    if job.cpus and sys.platform == "linux":
        allowed = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {allowed[(os.getpid() + n) % len(allowed)] for n in range(job.cpus)})
    commands = CommandSocket(job.socket_handler) if job.socket_handler else None
    until = time.monotonic() + _START_AGAIN_FOR
    with folder.stdin.open("rb", buffering=0) as stdin:
        for _ in range(bubblewrap.MAX_STARTS if job.confinement else 1):
            outcome = _start_and_watch(job, folder, stdin, commands)
            if outcome.was_started or time.monotonic() > until:
                break
    return outcome


def _start_and_watch(job: Job, folder: JobFolder, stdin: IO[bytes], commands: CommandSocket | None) -> Exit:
    if _has_lapsed(job):
        return Exit("lost", detail=LAPSED)
    if stdin.seekable():
        stdin.seek(0)  # A client has read it, even if the sandbox then failed to start.
    try:
        child = subprocess.Popen(
            bubblewrap.make_command(job),
            cwd=job.cwd,
            env=job.env,
            stdin=subprocess.PIPE if job.messages else stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if job.one_stream else subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return Exit("unstartable", detail=f"{error.filename or job.argv[0]}: {error.strerror}")
    return _Supervisor(job, folder, child).watch_until_exit(commands)


def _has_lapsed(job: Job) -> bool:
    return job.lease is not None and has_deadline_passed(Path(job.lease))


class _Supervisor:
    """The watcher of a running child's output, deadlines and descendants."""

    def __init__(self, job: Job, folder: JobFolder, child: subprocess.Popen[bytes]) -> None:
        self.job, self.folder, self.child = job, folder, child
        self.started_at = time.monotonic()
        self.last_output_at: float | None = None
        self.result_at: float | None = None
        self.recorded_at = self.memory_checked_at = self.started_at
        self.known: tree.Known = {}
        self.partial_line = b""
        self.is_sandbox_ready, self.said_before_start = not job.confinement, b""
        self.messenger = Messenger(job.messages, folder, child.stdin) if job.messages and child.stdin else None
        paths = folder.stdout, folder.stderr
        self.out, self.err = (CappedLog(path, job.log_limit, is_watched=job.is_watched) for path in paths)
        self.selector = selectors.DefaultSelector()
        for pipe, log in ((child.stdout, self.out), (child.stderr, self.err)):
            if pipe:
                self.selector.register(pipe, selectors.EVENT_READ, log)

    def watch_until_exit(self, commands: CommandSocket | None) -> Exit:
        """Watch the job until it exits or must be ended, then end its whole process tree."""
        cause = None
        try:
            self._save_processes(tree.identify(self.child.pid))
            while not (cause := self._find_exit_cause(time.monotonic())):
                self._read(_TICK)
                self._record_tree()
                self._pass_messages()
            seconds = time.monotonic() - self.started_at
            if cause in ("exit", "total") and not self._confirm_start():
                said = self.said_before_start.decode(errors="replace").strip()
                return Exit("no-sandbox", detail=said or f"it {Exit(cause, self.child.returncode, seconds)}")
            if commands and cause == "exit":
                commands.close()
            left_running = self._name_jobs() if self.job.names_jobs and cause in ("exit", "after-result") else ()
            if self.job.interruptible and not self.result_at and cause != "lost":
                self._interrupt()
        finally:
            if self.child.poll() is None or tree.may_have_orphans():
                tree.end(self.known, 0.5 if cause == "lost" else self.job.grace, under=os.getpid())
        until = time.monotonic() + 1  # A process that we may not end could write for ever.
        while self._read(0) and time.monotonic() < until:
            pass
        self.out.close()
        self.err.close()
        return Exit(cause, self.child.poll(), seconds, LAPSED if cause == "lost" else "", left_running)

    def _confirm_start(self) -> bool:
        """Tell whether the child got as far as its command. The sign of that may still be unread."""
        while not self.is_sandbox_ready and self._read(0):
            pass
        return self.is_sandbox_ready

    def _name_jobs(self) -> tuple[str, ...]:
        """Name what is about to be cut short. A helper gets a moment to leave, and a new job to start its command."""
        if self.child.poll() is not None and not tree.may_have_orphans():
            return ()
        from harness.system.process import survivors  # Few jobs leave any.

        until = time.monotonic() + _SETTLE_SECONDS
        while (alive := tree.find_living(self.known, under=os.getpid())) and time.monotonic() < until:
            time.sleep(0.02)
        logs = [survivors.name_pipe(pipe.fileno()) for pipe in (self.child.stdout, self.child.stderr) if pipe]
        return survivors.name_jobs(alive, self.job.argv, logs, is_alive=self.child.poll() is None)

    def _interrupt(self) -> None:
        self.child.send_signal(signal.SIGINT)
        until = time.monotonic() + self.job.grace
        while self.child.poll() is None and time.monotonic() < until:
            self._read(_TICK)

    def _find_exit_cause(self, now: float) -> ExitCause | None:
        """Return why the job has ended or must be ended, or None if it may go on."""
        job = self.job
        if self.result_at is None and job.after_result and self.folder.report.exists():
            self.result_at = now
        if self.child.poll() is not None:
            return "exit"
        if self.folder.stop.exists() or (self.messenger and self.messenger.is_overdue(now)):
            return "stopped"
        if _has_lapsed(job):
            return "lost"
        if job.memory and now - self.memory_checked_at > _CHECK_MEMORY_EVERY:
            self.memory_checked_at = now
            if tree.uses_more_than(job.memory, tree.find_living(self.known, under=os.getpid())):
                return "memory"
        if job.after_result and self.result_at and now - self.result_at > job.after_result:
            return "after-result"
        if now - self.started_at > job.total:
            return "after-result" if self.result_at else "total"
        if job.start and self.last_output_at is None and now - self.started_at > job.start:
            return "start"
        if job.silence and not self.result_at and now - (self.last_output_at or self.started_at) > job.silence:
            return "silence"
        return None

    def _read(self, timeout: float) -> bool:
        """Copy waiting output to the logs, and return whether any pipe was ready."""
        if not self.selector.get_map():
            with suppress(subprocess.TimeoutExpired):
                self.child.wait(timeout)
            return False
        ready = self.selector.select(timeout)
        for key, _ in ready:
            if not (data := os.read(key.fd, 2**16)):
                self.selector.unregister(key.fileobj)
                continue
            if key.fileobj is (self.child.stderr or self.child.stdout) and not (data := self._hold_until_start(data)):
                continue
            self.last_output_at = time.monotonic()
            key.data.write(data)
            if key.data is self.out and self.job.result_types:
                self._look_for_result(data)
        return bool(ready)

    def _hold_until_start(self, data: bytes) -> bytes:
        """Return what of this error output goes to the log now. None does until the sandbox is set up."""
        if self.is_sandbox_ready:
            return data
        before, mark, after = (self.said_before_start + data).partition(bubblewrap.STARTED)
        self.is_sandbox_ready, self.said_before_start = bool(mark), before[-_MAX_COMPLAINT:]
        return before + after if mark else b""

    def _look_for_result(self, data: bytes) -> None:
        *lines, rest = (self.partial_line + data).split(b"\n")
        self.partial_line = rest if len(rest) < _MAX_LINE else b""
        for line in lines:
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                if (event := json.loads(line))["type"] in self.job.result_types:
                    self.result_at = time.monotonic()
                elif self.messenger and self.messenger.note_taken(event):
                    self.result_at = None  # It is at work again, and will give another.

    def _pass_messages(self) -> None:
        if self.messenger:
            self.messenger.send_new()
            if self.result_at:
                self.messenger.close_if_idle()

    def _record_tree(self) -> None:
        """Write the process tree down now and then, so that it can still be ended if this runner is killed."""
        if time.monotonic() - self.recorded_at < _RECORD_EVERY:
            return
        self.recorded_at = time.monotonic()
        self._save_processes(tree.find_living(self.known, under=os.getpid()))

    def _save_processes(self, known: tree.Known) -> None:
        if known != self.known:
            self.known = known
            write_atomically(self.folder.processes, json.dumps(known).encode())
