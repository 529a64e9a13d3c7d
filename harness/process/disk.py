"""Finds a disk that has no room left."""

import os
from contextlib import suppress
from pathlib import Path

_LEAST_BYTES, _LEAST_FILES = 2**20, 32


def find_full_disk(*places: Path) -> Path | None:
    """Return the first of these places whose disk is full."""
    return next(filter(_is_full, places), None)


def _is_full(place: Path) -> bool:
    """A file system that sets no limit reports a total of zero. Only root may use the reserved blocks."""
    with suppress(OSError):
        disk = os.statvfs(place)
        free = (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
        return bool((disk.f_blocks and free < _LEAST_BYTES) or (disk.f_files and disk.f_ffree < _LEAST_FILES))
    return False
