"""Packs loose objects and refs. Nothing is ever pruned, not even an object that no ref reaches."""

import logging
import os
from itertools import islice

from harness.system.git.command import summarize_stderr
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock

_LOG = logging.getLogger(__name__)
_MAX_LOOSE = 100
"""Loose objects. It is git's own threshold for `git maintenance`."""
_REPACK = ("repack", "-d", "-l", "-n", "-q", "--no-write-bitmap-index")


def pack_if_due(repository: Repository) -> None:
    """Pack once there are many loose objects. Finding that out starts no process."""
    objects = repository.common_dir / "objects"
    loose = (file for folder in objects.glob("??") for _, _, files in os.walk(folder) for file in files)
    if next(islice(loose, _MAX_LOOSE, None), None):
        pack(repository)


def pack(repository: Repository) -> None:
    """Merge the loose objects and the small packs into one, leaving large packs alone, and pack the refs.

    A failure is only logged: it loses nothing, and the owner's own `git gc` may be doing the same.
    """
    if lock := Lock.try_acquire(repository.state / "packing.lock"):
        with lock:
            git = repository.git.holding(lock)
            result = git.attempt(*_REPACK, "--geometric=2")
            if result.returncode:  # An older git cannot do that in a partial clone.
                result = git.attempt(*_REPACK)
            if result.returncode:
                _LOG.info("packing failed: %s", summarize_stderr(result.stderr))
            git.attempt("pack-refs", "--all")
