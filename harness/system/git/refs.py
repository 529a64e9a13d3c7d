"""Reads the owner's refs, and clears the lock files that a killed git leaves on what is ours alone."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from harness.system.git.command import Git

_KINDS = ("refs/heads", "refs/remotes", "refs/tags")
_PACKED = re.compile(rb"(?m)^([0-9a-f]+) (refs/(?:heads|remotes|tags)/.+)$")
_LOOSE = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}|ref: refs/.+")
SYMBOLIC = b"ref: "
MODULE_REFS = "refs/harness/modules"
"""They keep the packs of submodules' unpublished commits."""
_STALE_AFTER = 2.0


def read_public_refs(git: Git) -> dict[bytes, bytes]:
    """Map each of the owner's branches, remote branches and tags to its object, or to `ref: NAME` if it is symbolic.

    They are read from their files where possible, since that starts no process.
    """
    if has_reftable(git.git_dir):
        form = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)"
        lines = (line.partition(b" ") for line in git.run("for-each-ref", form, *_KINDS).splitlines())
        return {name: value for name, _, value in lines}
    loose, packed = _read_loose(git.git_dir), b""  # In this order, since `git pack-refs` may be moving them.
    with suppress(FileNotFoundError):
        packed = (git.git_dir / "packed-refs").read_bytes()
    return {name: value for value, name in _PACKED.findall(packed)} | loose


def _read_loose(common_dir: Path) -> dict[bytes, bytes]:
    top, found = os.fsencode(common_dir) + b"/", {}
    for folder, _, names in (step for kind in _KINDS for step in os.walk(top + kind.encode())):
        for path in (folder + b"/" + name for name in names if not name.endswith(b".lock")):
            with suppress(OSError), open(path, "rb", buffering=0) as file:  # noqa: PTH123
                if _LOOSE.fullmatch(value := file.read(4096).strip()):
                    found[path.removeprefix(top)] = value
    return found


def has_reftable(common_dir: Path) -> bool:
    return (common_dir / "reftable").is_dir()


def clear_if_stale(lock: Path) -> None:
    """Remove a lock file that has stayed unchanged for two seconds.

    A live git may hold it for a moment, as the owner's `git gc` does while it packs refs.
    """
    with suppress(FileNotFoundError, NotADirectoryError):
        found = lock.stat()
        time.sleep(min(max(found.st_mtime + _STALE_AFTER - time.time(), 0), _STALE_AFTER))
        if lock.stat().st_mtime_ns == found.st_mtime_ns:
            lock.unlink()
