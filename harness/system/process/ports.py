"""Reserves blocks of ten ports, each held by one job at a time."""

import errno
import random
import socket
from itertools import chain
from pathlib import Path

from harness.model.base.errors import Broken
from harness.system.process.lock import Lock

BLOCK = 10
_BLOCK_STARTS = range(20_000, 30_000, BLOCK)  # Below the ranges that Linux and macOS hand out by themselves.


def reserve(locks: Path) -> tuple[int, Lock]:
    """Return the first port of a free block, and the lock that holds the block.

    The search starts anywhere, so that two people on one machine, who share no locks, rarely meet.
    """
    start = random.randrange(len(_BLOCK_STARTS))
    for first in chain(_BLOCK_STARTS[start:], _BLOCK_STARTS[:start]):
        unused = not any(_is_bound(port) for port in range(first, first + BLOCK))
        if unused and (lock := Lock.try_acquire(locks / str(first))):
            return first, lock
    raise Broken("process.no-ports", "no ten ports in a row are free from 20000 to 29999.", "stop some servers")


def _is_bound(port: int) -> bool:
    try:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
    except OSError as error:
        return error.errno == errno.EADDRINUSE
    return False
