"""Listens on a Unix socket for a sandboxed job, and starts one fixed program outside for each connection."""

import os
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from harness.system.process.job import SocketHandler

_MAX_CONNECTIONS = 16


class CommandSocket:
    def __init__(self, handler: SocketHandler) -> None:
        self._handler, self._slots = handler, threading.Semaphore(_MAX_CONNECTIONS)
        self._lock, self._is_open = threading.Lock(), True
        self._running: set[subprocess.Popen[bytes]] = set()
        path = Path(handler.socket)
        path.unlink(missing_ok=True)
        self._listener = socket.create_server(make_short_address(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        """Stop the programs that are still answering, which are no part of what the job left running."""
        with self._lock:
            self._is_open = False
            for program in self._running:
                program.terminate()

    def _accept(self) -> None:
        while self._slots.acquire():
            threading.Thread(target=self._answer, args=(self._listener.accept()[0],), daemon=True).start()

    def _answer(self, connection: socket.socket) -> None:
        handler = self._handler
        with suppress(OSError):
            with connection, self._lock:
                if not self._is_open:
                    return
                program = subprocess.Popen(handler.argv, cwd=handler.cwd, env=handler.env, stdin=connection.fileno())
                self._running.add(program)
            program.wait()
            with self._lock:
                self._running.remove(program)
        self._slots.release()


def make_short_address(path: Path) -> str:
    """Return a name for a socket that is within the limit of about 100 bytes, and holds while this process lives."""
    return f"/proc/self/fd/{os.open(path.parent, os.O_RDONLY)}/{path.name}"
