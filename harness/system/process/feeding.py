"""Passes this process's input on to a job through a pipe, so that the job never holds the terminal."""

import os
import select
from contextlib import suppress

from harness.system.process.job import JobFolder


class InputFeed:
    """A pipe in place of a job's input file. Make it before the job is started, and call `pass_on` while it runs."""

    def __init__(self, source: int | None, folder: JobFolder) -> None:
        folder.path.mkdir(parents=True, exist_ok=True)
        os.mkfifo(folder.stdin, 0o600)
        self._source, self._folder, self._waiting = source, folder, b""
        self._pipe: int | None = os.open(folder.stdin, os.O_RDWR | os.O_NONBLOCK)  # So, no opening of it waits.

    def pass_on(self) -> None:
        """Pass on what has come, without waiting. At the source's end, end the job's input."""
        if self._pipe is None or not self._folder.processes.exists():  # The runner has yet to open the pipe.
            return
        if not self._waiting and (self._source is None or _can_read(self._source)):
            with suppress(OSError):
                self._waiting = b"" if self._source is None else os.read(self._source, 2**16)
            if not self._waiting:
                self.close()
                return
        with suppress(BlockingIOError):
            self._waiting = self._waiting[os.write(self._pipe, self._waiting) :]

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None


def _can_read(source: int) -> bool:
    """Tell whether a read would return at once. In a shell's background, reading the terminal would suspend us."""
    with suppress(OSError):
        if os.tcgetpgrp(source) != os.getpgrp():
            return False
    return bool(select.select([source], [], [], 0)[0])
