"""Guards against the owner's `git gc --prune=now`, which deletes even an object that was written a moment ago."""

import os
import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.system.git.command import Git, decode_output, join_lines, make_git_error

_MAX_GC_WAIT = 5.0
_OWNERS_REFS = ("--branches", "--remotes")
_MISSING = re.compile(
    r"missing (blob|tree|commit|object)|(bad|invalid|nonexistent) (tree )?object|not a (valid (\S+ )?|tree )object"
    r"|(unable to|could not) (read|parse|unpack) (sha1 file|tree|object|commit|[0-9a-f]{40})|failed to traverse parents"
    r"|(bad revision '|invalid reference: )[0-9a-f]{40}|needed a single revision|not something we can merge"
    r"|unable to (write file|set permission to|create temporary file|open \S*objects/).*: No such file",
    re.IGNORECASE,
)
"""What git says, in its various commands, of an object that is not there, or whose folder went as it was written."""


class Pruned(Broken):
    """Git's garbage collection deleted part of something as it was written."""

    def __init__(self, name: str) -> None:
        message = f"part of {name} was deleted as it was written: missing object."
        super().__init__("git.pruned", message, "do not run `git gc --prune=now` during a run")


def is_about_missing_object(error: Exception) -> bool:
    """Tell whether git failed for want of an object, so that making the object again would help."""
    return isinstance(error, Broken) and error.code.startswith("git.") and bool(_MISSING.search(error.message))


def is_whole(git: Git, commits: Iterable[str], *trusted: str) -> bool:
    """Tell whether every object of these commits is there, short of the history that `trusted` names."""
    command = ("rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", *trusted, "--")
    result = git.attempt(*command, stdin=join_lines(commits))
    if result.returncode and not _MISSING.search(decode_output(result.stderr)):
        raise make_git_error(command, result)
    return not result.returncode


def find_damaged(git: Git, commits: Collection[Sha]) -> set[Sha]:
    """Find the commits that lead to a missing object. If a branch does too, that is the owner's to fix first."""

    def search(commits: list[Sha]) -> list[Sha]:
        if is_whole(git, commits, *_OWNERS_REFS):
            return []
        half = len(commits) // 2
        return search(commits[:half]) + search(commits[half:]) if half else commits

    return set(search(sorted(set(commits)))) if commits and is_whole(git, [], *_OWNERS_REFS) else set()


def wait_for_gc(common_dir: Path) -> bool:
    """Wait out a `git gc` that is running, which may have chosen what to delete before our ref was there.

    Returns whether one was.
    """
    deadline, first = time.monotonic() + _MAX_GC_WAIT, _find_running_gc(common_dir)
    while first and _find_running_gc(common_dir) == first and time.monotonic() < deadline:
        time.sleep(0.01)
    return first is not None


def _find_running_gc(common_dir: Path) -> int | None:
    with suppress(OSError, ValueError, IndexError):
        os.kill(pid := int((common_dir / "gc.pid").read_bytes().split()[0]), 0)
        return pid
    return None
