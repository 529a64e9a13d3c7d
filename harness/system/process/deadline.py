"""Keeps a file that says how long jobs may go on. It counts by two clocks, since each can stop or jump."""

import time
from pathlib import Path

from harness.system.process.files import write_atomically


def write(file: Path, monotonic: float, wall: float, seconds: float) -> None:
    """Set the deadline to `seconds` after these readings of the two clocks."""
    write_atomically(file, f"{monotonic + seconds} {wall + seconds}".encode())


def has_passed(file: Path) -> bool:
    """Tell whether either clock is past the deadline. A file that cannot be read counts as passed."""
    try:
        monotonic, wall = map(float, file.read_text().split())
    except (OSError, ValueError):
        return True
    return time.monotonic() > monotonic or time.time() > wall
