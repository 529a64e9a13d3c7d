"""Writes and removes files so that a crash leaves either the old state or the new, and keeps a lease's deadline."""

import errno
import os
import stat
import time
from pathlib import Path

TEMPORARY = ".writing-"
_NEVER_CREATED: set[Path] = set()


def never_create(folder: Path) -> None:
    """Keep this process from making the folder again if it is moved or deleted."""
    _NEVER_CREATED.add(folder)


def make_folder(folder: Path) -> None:
    """Create the folder and its missing parents."""
    if not folder.is_dir():
        if folder in _NEVER_CREATED:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(folder))
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace a file in one step, readable by its owner alone. A durable one also survives a power cut."""
    make_folder(path.parent)
    temporary = path.with_name(f"{TEMPORARY}{os.urandom(8).hex()}")
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        temporary.replace(path)
    except BaseException as error:
        temporary.unlink(missing_ok=True)
        if isinstance(error, OSError) and not error.filename:  # A full disk names no file by itself.
            error.filename = str(path)
        raise


def remove(path: Path) -> None:
    """Remove a file or a folder, with any read-only folders in it. A link is removed, never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    import shutil  # The runner does without it.

    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(stat.S_IRWXU)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def write_deadline(file: Path, monotonic: float, wall: float, seconds: float) -> None:
    """Let jobs go on for `seconds` after these readings of two clocks. Both count, since each can stop or jump."""
    write_atomically(file, f"{monotonic + seconds} {wall + seconds}".encode())


def has_deadline_passed(file: Path) -> bool:
    """Tell whether either clock is past the deadline. A file that cannot be read counts as passed."""
    try:
        monotonic, wall = map(float, file.read_text().split())
    except (OSError, ValueError):
        return True
    return time.monotonic() > monotonic or time.time() > wall
