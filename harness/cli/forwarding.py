"""Carries a `harness` command out of an agent's sandbox, where the ledger is hidden, to a process that runs it.

The agent's side sends its three streams and the command's words. The other side has an environment that the agent
cannot change, so it acts only as that attempt. It opens no file that a command names: it asks the agent's side to.
"""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import SOCKET_VARIABLE
from harness.system.process.command_socket import make_short_address

_NEED_NO_LEDGER = ("schema", "completion", "--version")
_ALLOWED = {
    *("status", "show", "log", "diff", "artifact", "context", "agents", "budget", "receipt", "mcp", "mcp skill"),
    *("contract list", "contract show", "contract diff", "memory add", "memory search", "memory show", "memory brief"),
    *("handoff", "handoff show", "handoff resume", "handoff save", "handoff log"),
    *("message", "message list", "message send", "lesson propose"),
}
"""None writes a file that it is given the name of. Each still refuses what only the owner may do."""
_LONGEST_MESSAGE = 4 * 2**20

_client: socket.socket | None = None
"""Set in the process outside."""


def find_socket(words: Sequence[str]) -> Path | None:
    """Return the socket to send this command to, or None unless it runs in a sandbox and needs the ledger."""
    is_local = not words or words[0] in _NEED_NO_LEDGER or {"--help", "-h"} & set(words)
    return Path(named) if not (is_local or _client) and (named := os.environ.get(SOCKET_VARIABLE)) else None


def forward(path: Path, words: Sequence[str]) -> int:
    """Have the command run outside, and return its exit code."""
    with socket.socket(socket.AF_UNIX) as server, suppress(ConnectionError, EOFError):
        server.connect(make_short_address(path))
        _send(server, list(words), 0, 1, 2)
        while not isinstance(request := _receive(server)[0], int):
            try:
                with Path(request).open("rb") as file:
                    _send(server, None, file.fileno())
            except OSError as error:
                _send(server, error.errno)
        return request
    raise Broken("attempt.no-server", "the server for this attempt's commands has gone.", "try again, or go on without")


def main() -> None:
    """Run one command for the sandboxed client that is connected to stdin."""
    from harness.cli.main import main as run

    global _client
    _client = socket.socket(fileno=os.dup(0))
    with suppress(ConnectionError, EOFError):
        words, streams = _receive(_client)
        for number, stream in zip((0, 1, 2), streams, strict=True):
            os.dup2(stream, number)
            os.close(stream)
        try:
            run([str(word) for word in words])
        except SystemExit as exit:
            _send(_client, int(exit.code or 0))


def require_allowed(command: Sequence[str]) -> None:
    """Refuse a forwarded command that an attempt has no use for, and any option that comes before a command."""
    if _client and " ".join(command) not in _ALLOWED:
        message = f"`{' '.join(['harness', *command])}` is not for an attempt, and this is running inside one."
        raise Refused("attempt.not-owner", message, "finish your task, and say in your summary what is needed")


def open_file(path: Path) -> BinaryIO:
    """Open a file that a command names, as whoever typed the command sees it."""
    if not _client:
        return path.open("rb")
    _send(_client, str(path))
    number, descriptors = _receive(_client)
    if not descriptors:
        raise OSError(number, os.strerror(number))
    return os.fdopen(descriptors[0], "rb")


def _send(connection: socket.socket, value: object, *descriptors: int) -> None:
    data = json.dumps(value).encode()
    socket.send_fds(connection, [len(data).to_bytes(4)], descriptors)
    connection.sendall(data)


def _receive(connection: socket.socket) -> tuple[Any, list[int]]:
    head, descriptors, _, _ = socket.recv_fds(connection, 4, 3)
    size = int.from_bytes(head)
    if not 0 < size <= _LONGEST_MESSAGE or len(data := connection.recv(size, socket.MSG_WAITALL)) < size:
        raise EOFError
    return json.loads(data), descriptors
