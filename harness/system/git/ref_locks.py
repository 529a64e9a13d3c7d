"""Clears the lock files that a killed git leaves behind. Only those on what is ours alone are ever removed."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from harness.system.process.lock import Lock

_LONGEST_HOLD = 2.0


def has_reftable(common_dir: Path) -> bool:
    return (common_dir / "reftable").is_dir()


@contextmanager
def prepare_ref_write(common_dir: Path, state: Path, ref: str) -> Iterator[None]:
    """Clear a stale lock on a ref of ours or, with a reftable, wait for any landing to end.

    A reftable has one lock for all refs: it may be the owner's, and a landing holds it long.
    """
    with ExitStack() as turn:
        if has_reftable(common_dir):
            turn.enter_context(Lock.wait_for(state / "mover.lock"))
        else:
            clear_if_stale(common_dir / f"{ref}.lock")
        yield


def clear_if_stale(lock: Path) -> None:
    """Remove a lock file that has stayed unchanged for two seconds.

    A live git may hold it for a moment, as the owner's `git gc` does while it packs refs.
    """
    with suppress(FileNotFoundError, NotADirectoryError):
        found = lock.stat()
        time.sleep(min(max(found.st_mtime + _LONGEST_HOLD - time.time(), 0), _LONGEST_HOLD))
        if lock.stat().st_mtime_ns == found.st_mtime_ns:
            lock.unlink()
