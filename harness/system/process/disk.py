"""Finds a disk that has no room left, or too little for the jobs that run on it."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_MIN_BYTES, _MIN_FILES = 2**20, 32
_LOW_BYTES = 2**28
_BACKOFF = 300.0


class _Shortage(NamedTuple):
    """Jobs have filled a disk `times` times, and the last of them did not fit into `free` bytes."""

    times: int = 0
    free: float = 0
    until: float = 0


_SHORTAGES: dict[int, _Shortage] = {}
"""By device."""


def find_full_disk(*places: Path) -> Path | None:
    """Return the first of these places whose disk is full."""
    return next(filter(_is_full, places), None)


def is_low(place: Path) -> bool:
    """Tell whether the disk has so little room that an ordinary job could fill it."""
    return count_free_bytes(place) < _LOW_BYTES


def note_shortage(place: Path, room_at_start: float) -> None:
    """Remember that a job ran out of room on this disk, though it gave the room back as it ended.

    The first time may be chance. After that the disk counts as full until it has more room than the job had, or until a
    pause is over that doubles each time. So a job that cannot fit is not run again and again.
    """
    device, free = place.stat().st_dev, min(room_at_start, count_free_bytes(place))
    times = _SHORTAGES.get(device, _Shortage()).times
    _SHORTAGES[device] = _Shortage(times + 1, free, time.monotonic() + _BACKOFF * (2**times - 1))


def _is_full(place: Path) -> bool:
    with suppress(OSError):
        disk, shortage = os.statvfs(place), _SHORTAGES.get(place.stat().st_dev, _Shortage())
        least = _MIN_BYTES + (shortage.free if time.monotonic() < shortage.until else 0)
        return count_free_bytes(place) < least or bool(disk.f_files and disk.f_ffree < _MIN_FILES)
    return False


def count_free_bytes(place: Path) -> float:
    """Count the room on a disk. One with no limit reports a total of zero. Only root may use the reserved blocks."""
    disk = os.statvfs(place)
    return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize if disk.f_blocks else math.inf
