"""Passes messages to a running job on its stdin.

Sender and runner share nothing but the files in the job's inbox, so a message needs no controller.
"""

import json
import queue
import threading
import time
from contextlib import suppress
from string import Template
from typing import IO, Any

from harness.system.process.files import TEMPORARY
from harness.system.process.job import JobFolder, MessageFormat

_PATIENCE = 5.0
"""Seconds that a job has to take a message up, before it is stopped."""


def post_message(folder: JobFolder, id: str, text: str) -> None:
    """Leave a message for a job's runner. If that cannot be done, ask for the job to be stopped."""
    with suppress(FileNotFoundError):  # It has just been collected.
        try:
            (temporary := folder.inbox / f"{TEMPORARY}{id}").write_text(json.dumps(text))
            temporary.rename(folder.inbox / id)
        except OSError:
            folder.stop.touch()


class Messenger:
    """The runner's end of a job's stdin. A thread writes to it, since the job may be slow to read."""

    def __init__(self, format: MessageFormat, folder: JobFolder, pipe: IO[bytes]) -> None:
        self._format, self._inbox = format, folder.inbox
        self._sent: set[str] = set()
        self._deadlines: dict[str, float] = {}
        self._lines: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._lines.put(folder.stdin.read_bytes())
        threading.Thread(target=self._write, args=(pipe,), daemon=True).start()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(BrokenPipeError), pipe:
            for line in iter(self._lines.get, None):
                pipe.write(line)
                pipe.flush()

    def send_new(self) -> None:
        """Send what has been posted since the last time, oldest first."""
        new = (path for path in self._inbox.glob("[!.]*") if path.name not in self._sent)
        for path in sorted(new, key=lambda path: path.stat().st_mtime_ns):
            line = Template(self._format.line).substitute(id=json.dumps(path.name), text=path.read_text())
            self._lines.put(line.encode())
            self._sent.add(path.name)
            self._deadlines[path.name] = time.monotonic() + _PATIENCE

    def note_taken(self, event: dict[str, Any]) -> bool:
        """Return whether this line of the job's output says that it has taken a message up."""
        is_taken = self._format.taken.items() <= event.items()
        return is_taken and self._deadlines.pop(event[self._format.id_key], None) is not None

    def close_if_idle(self) -> None:
        """End the job's input, unless a message is waiting. One that is posted later is never taken up."""
        if not self._deadlines:
            self._lines.put(None)

    def is_overdue(self, now: float) -> bool:
        return any(now > deadline for deadline in self._deadlines.values())
