"""Forks runners. A new interpreter for each job would cost ten times as much.

A launcher has one spawner, which ends with it. Each request is a set of descriptors: a pipe for the runner's orders,
its log, and its locks. The runner has a session of its own and needs nothing more from either.
"""

import json
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from harness.system.process.detach import detach


class Spawner:
    def __init__(self) -> None:
        self._line: socket.socket | None = None
        self._turn = threading.Lock()

    def spawn(self, orders: object, locks: Sequence[int], log: IO[bytes]) -> None:
        """Have a runner forked, and send it its orders.

        They travel by pipe, so an environment with secrets in it is never written to disk. A spawner that was killed is
        replaced. If a new one dies too, `log` says why.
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
                pipe.write(json.dumps(orders).encode())
            return

    def warm(self) -> None:
        """Start the spawner's process now, so that it gets ready while the launcher does."""
        with self._turn, Path(os.devnull).open("wb") as log:
            self._line = self._line or _start_spawner(log)

    def _request_fork(self, descriptors: list[int], log: IO[bytes]) -> bool:
        with self._turn:
            self._line = self._line or _start_spawner(log)
            with suppress(ConnectionError):
                socket.send_fds(self._line, [b"?"], descriptors)
                if self._line.recv(1):
                    return True
            self._line.close()
            self._line = None
            return False


def _start_spawner(log: IO[bytes]) -> socket.socket:
    line, theirs = socket.socketpair()
    with theirs:
        program = detach(f"{__name__}_program", {"line": theirs.fileno()}, [theirs.fileno()], log)
    threading.Thread(target=program.wait, daemon=True).start()
    return line
