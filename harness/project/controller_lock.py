"""The lock that a controller holds, and so must whatever may not happen beneath one."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.core.errors import Refused
from harness.process.lock import Lock
from harness.project.project import Project

_PICKS_UP = "it picks up new tasks by itself; see `harness status`"


class AlreadyRunning(Refused):
    pass


@contextmanager
def only_controller(project: Project, hint: str = _PICKS_UP) -> Iterator[None]:
    path = project.repository.state / "controller.lock"
    if not (lock := Lock.if_free(path)):
        time.sleep(0.2)  # The winner of a close race may not have written its name yet.
        message = f"another controller is running on this repository: {path.read_text()}."
        raise AlreadyRunning("controller.running", message, hint)
    with lock:
        path.write_text(f"pid {os.getpid()}, since {time.strftime('%Y-%m-%d %H:%M:%S')}")
        yield


def is_controller(project: Project, pid: int) -> bool:
    """By the name that it wrote. Trying the lock could take it from a controller that is just starting."""
    return (project.repository.state / "controller.lock").read_text().startswith(f"pid {pid},")
