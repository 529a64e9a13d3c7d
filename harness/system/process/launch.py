"""Starts a job, waits for it, or finds out how it ended.

The job's lock is taken before the runner exists and is inherited by it. So a free lock always means that no runner is
alive or about to be, whenever the launcher may have died.
"""

import errno
import io
import json
import os
import pickle
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PosixPath
from typing import IO

from harness.model.base.ids import digest
from harness.system.process import tree
from harness.system.process.detach import detach
from harness.system.process.disk import count_free_bytes, find_full_disk, is_low, note_shortage
from harness.system.process.job import Exit, Job, JobFolder, decode_path
from harness.system.process.lock import Lock

_JOB_VARIABLE = "HARNESS_JOB"


@dataclass
class Control:
    """A stop signal and a progress line, shared by a piece of work and the thread that oversees it."""

    stop: threading.Event = field(default_factory=threading.Event)
    activity: Callable[[], str] = lambda: "starting"

    def say(self, text: str) -> None:
        """Set the line that says what the work is doing."""
        self.activity = lambda: text


class Stopped(Exception):
    """The overseer asked this work to stop."""


class Lost(Exception):
    """A runner died or a sandbox failed, so nothing is known of the work that it was to do."""


def warm() -> None:
    """Start the spawner early, so that the first job need not wait for it."""
    _SPAWNER.warm()


def start(job: Job, folder: JobFolder, stdin: bytes = b"", holding: Iterable[Lock] = ()) -> None:
    """Start a job under a detached runner.

    The runner also keeps the locks in `holding`, so what the job uses stays taken for as long as it runs.
    """
    folder.report.parent.mkdir(parents=True, exist_ok=True)
    folder.stdin.write_bytes(stdin)
    if job.messages:
        folder.inbox.mkdir(exist_ok=True)
    folder.room_at_start.write_text(str(count_free_bytes(folder.path)))
    with Lock.wait_for(folder.lock) as alive, folder.runner_log.open("wb") as log:
        marked = job._replace(env=job.env | {_JOB_VARIABLE: _make_mark(folder)})
        _SPAWNER.spawn((marked, folder), [lock.descriptor for lock in (alive, *holding)], log)


def wait(
    folder: JobFolder, stop: threading.Event, is_over: Callable[[], bool] = lambda: False, *, for_room: float = 120
) -> Exit:
    """Wait for any job, whoever started it. `is_over` is a further reason to stop it.

    A job that fails on a full disk says nothing about the work, so it counts as stopped. That is told once there is
    room again, for which this waits `for_room` seconds. Cleaning up first could free just enough to fail again.
    """
    exit, mark = _wait_for_exit(folder, stop, is_over), folder.path / "disk-full"
    if exit.is_clean:
        return exit
    until = time.monotonic() + for_room
    has_met_full_disk = mark.exists()
    places = folder.path, Path(tempfile.gettempdir())
    if not (has_met_full_disk or find_full_disk(*places)) and _ran_out_of_room(folder, exit):
        has_met_full_disk = True
        note_shortage(folder.path, float(read(folder.room_at_start) or "inf"))
    while place := find_full_disk(*places):
        has_met_full_disk = True
        with suppress(OSError):
            mark.touch()  # For a later process. An empty file needs no block.
        if stop.wait(0.1):
            break
        if time.monotonic() > until:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(place))
    return Exit("stopped", seconds=exit.seconds) if has_met_full_disk else exit


def _ran_out_of_room(folder: JobFolder, exit: Exit) -> bool:
    """Tell whether a job met a full disk, even if it has deleted what filled it.

    The runner may have written nothing at that moment. Then the job's own last words count, if the disk is low.
    """
    if folder.out_of_room.exists():
        return True
    output = read_end(folder.stdout, 2000) + read_end(folder.stderr, 2000)
    return exit.cause == "exit" and os.strerror(errno.ENOSPC).lower().encode() in output.lower() and is_low(folder.path)


def _wait_for_exit(folder: JobFolder, stop: threading.Event, is_over: Callable[[], bool]) -> Exit:
    watcher = threading.Thread(target=_wait_until_free, args=(folder.lock,), daemon=True)
    if is_running(folder):
        watcher.start()
    while watcher.is_alive():
        if stop.is_set() or is_over():
            folder.stop.touch()
        watcher.join(0.05)
    with Lock.wait_for(folder.lock):
        if folder.exit.exists():
            return Exit(**json.loads(folder.exit.read_bytes()))
        known = json.loads(read(folder.processes) or b"{}")
        marked = tree.find_marked(f"{_JOB_VARIABLE}={_make_mark(folder)}")
        tree.end({int(pid): at for pid, at in known.items()} | marked, grace=2)
        return Exit("lost", detail=read_end(folder.runner_log, 300).decode(errors="replace"))


def _wait_until_free(lock: Path) -> None:
    """Block on the job's lock. The kernel wakes us the instant that the runner ends, as no polling could."""
    with Lock.wait_for(lock):
        pass


def is_running(folder: JobFolder) -> bool:
    if not (free := Lock.try_acquire(folder.lock)):
        return True
    with free:
        return False


def stop(folder: JobFolder) -> Exit:
    """Stop a job, and return how it ended."""
    now = threading.Event()
    now.set()
    return _wait_for_exit(folder, now, lambda: True)


def _make_mark(folder: JobFolder) -> str:
    return digest(ascii(folder.path))[:32]


def read(path: Path) -> bytes:
    """Return a file's bytes, or none if it is not there."""
    return path.read_bytes() if path.is_file() else b""


def read_end(path: Path, size: int) -> bytes:
    """Return the last `size` bytes of a file, or none if it is not there."""
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - size, 0))
            return file.read()
    except FileNotFoundError:
        return b""


class _Spawner:
    """The launcher's end of the process that forks runners. It ends with the launcher.

    Each request is a set of descriptors: a pipe for the runner's job, its log, and its locks.
    """

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def spawn(self, request: tuple[Job, JobFolder], locks: Sequence[int], log: IO[bytes]) -> None:
        """Have a runner forked, and send it the request.

        That travels by pipe, so an environment with secrets in it is never written to disk. A spawner that was killed
        is replaced. If a new one dies too, `log` says why.
        """
        for _ in range(2):
            reading, writing = os.pipe()
            with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
                try:
                    forked = self._request_fork([reading, log.fileno(), *locks], log)
                finally:
                    os.close(reading)
                if not forked:
                    continue
                pipe.write(_pickle(request))
            return

    def warm(self) -> None:
        """Start the spawner's process now, so that it gets ready while the launcher does."""
        with self._lock, Path(os.devnull).open("wb") as log:
            self._socket = self._socket or _start_spawner(log)

    def _request_fork(self, descriptors: list[int], log: IO[bytes]) -> bool:
        with self._lock:
            self._socket = self._socket or _start_spawner(log)
            with suppress(ConnectionError):
                socket.send_fds(self._socket, [b"?"], descriptors)
                if self._socket.recv(1):
                    return True
            self._socket.close()
            self._socket = None
            return False


def _pickle(request: tuple[Job, JobFolder]) -> bytes:
    """Pickle a request with its paths as bytes. A runner reads file names as UTF-8, whatever our locale is."""
    pickler = pickle.Pickler(buffer := io.BytesIO())
    pickler.dispatch_table = {PosixPath: lambda path: (decode_path, (os.fsencode(path),))}
    pickler.dump(request)
    return buffer.getvalue()


def _start_spawner(log: IO[bytes]) -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        program = detach("harness.system.process.spawner", {"socket": theirs.fileno()}, [theirs.fileno()], log)
    threading.Thread(target=program.wait, daemon=True).start()
    return ours


_SPAWNER = _Spawner()
