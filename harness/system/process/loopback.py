"""Holds a workspace's private loopback, and lets harness's probes reach the servers on it.

For each port this program listens on a Unix socket of that name in its working folder, and passes connections on to the
port.
"""

import os
import selectors
import socket
import sys
import threading
from contextlib import suppress


def main() -> None:
    selector = selectors.DefaultSelector()
    for port in sys.argv[1:]:
        selector.register(socket.create_server(port, family=socket.AF_UNIX), selectors.EVENT_READ, int(port))
    print(os.getpid(), flush=True)
    while True:
        for key, _ in selector.select():
            assert isinstance(key.fileobj, socket.socket)
            threading.Thread(target=_forward, args=(key.fileobj.accept()[0], key.data), daemon=True).start()


def _forward(probe: socket.socket, port: int) -> None:
    with probe, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
        requests = threading.Thread(target=_copy, args=(probe, server), daemon=True)
        requests.start()
        _copy(server, probe)
        requests.join()


def _copy(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(2**16):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
