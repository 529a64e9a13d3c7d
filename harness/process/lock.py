"""A lock that the kernel holds, and that a child process can keep holding.

The `filelock` package hides its descriptor and unlocks explicitly, which would take the lock from the child too.
"""

import fcntl
import os
from pathlib import Path
from typing import Self


class Lock:
    """Held until every process that has the descriptor has closed it or died."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def wait_for(cls, path: Path) -> Self:
        return cls._take(path, fcntl.LOCK_EX)

    @classmethod
    def if_free(cls, path: Path) -> Self | None:
        try:
            return cls._take(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None

    @classmethod
    def _take(cls, path: Path, mode: int) -> Self:
        path.parent.mkdir(parents=True, exist_ok=True)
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
