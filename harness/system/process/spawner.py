"""Forks a runner for each of a launcher's requests. A new interpreter for each job would cost ten times as much.

A runner has a session of its own, and needs nothing more from the spawner or the launcher.
This program imports little, since a run's first job waits for it to start.
"""

import ctypes  # noqa: F401  Or each runner would import it for itself.
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

from harness.system.process import runner

_MAX_DESCRIPTORS = 250


def main(request: dict[str, Any]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with suppress(ConnectionError), socket.socket(fileno=request["socket"]) as launcher:
        while descriptors := socket.recv_fds(launcher, 1, _MAX_DESCRIPTORS)[1]:
            if not os.fork():
                launcher.close()
                _become_runner(*descriptors[:2])
            for descriptor in descriptors:
                os.close(descriptor)
            launcher.send(b"!")


def _become_runner(pipe: int, log: int) -> NoReturn:
    try:
        os.setsid()
        for number in (signal.SIGCHLD, signal.SIGINT):  # A job would inherit an ignored signal.
            signal.signal(number, signal.SIG_DFL)
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log, stream.fileno())
        with os.fdopen(pipe, "rb") as file:
            job, folder = pickle.load(file)
        runner.run(job, folder)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(0)
