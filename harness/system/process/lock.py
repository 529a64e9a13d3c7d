"""Provides a lock that the kernel holds, and that a child process can keep holding.

The `filelock` package hides its descriptor and unlocks explicitly, which would take the lock from the child too.
"""

import fcntl
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.system.process.files import make_folder


class Lock:
    """A file lock, held until every process that has its descriptor has closed it or died."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def wait_for(cls, path: Path) -> Self:
        """Take the lock, waiting for as long as another holds it."""
        return cls._take(path, fcntl.LOCK_EX)

    @classmethod
    def wait_while(cls, path: Path, check: Callable[[], None]) -> Self:
        """Wait in the kernel's queue as `wait_for` does, but call `check` meanwhile, which gives up by raising."""
        if free := cls.try_acquire(path):
            return free
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            waiter = threading.Thread(target=_lock_and_close, args=(os.dup(descriptor),), daemon=True)
            waiter.start()
            while waiter.is_alive():
                check()
                waiter.join(0.05)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It is ours already, unless the waiter failed.
        except BaseException:
            os.close(descriptor)
            raise
        return cls(descriptor)

    @classmethod
    def try_acquire(cls, path: Path) -> Self | None:
        """Take the lock, or return None if another holds it."""
        try:
            return cls._take(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None

    @classmethod
    def _take(cls, path: Path, mode: int) -> Self:
        make_folder(path.parent)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, mode)
        except BaseException:
            os.close(descriptor)
            raise
        return cls(descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)


def is_locked(path: Path) -> bool:
    """Tell whether a lock is held, creating nothing.

    Asking takes a free lock for an instant, so use this only on one that its holders take with `wait_for`.
    """
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def _lock_and_close(duplicate: int) -> None:
    """Take the lock through a duplicate descriptor, and close that.

    The lock stays with the original descriptor. If that has been closed, it is released at once.
    """
    with Lock(duplicate):
        fcntl.flock(duplicate, fcntl.LOCK_EX)
