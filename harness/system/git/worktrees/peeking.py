"""Reads what has changed in a worktree that is in use, without storing its files or touching its user's git."""

import os
import shutil
import tempfile
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from harness.system.git.command import Git
from harness.system.git.worktrees.worktree import Worktree

_LARGEST_TEXT = 2**18
"""Bytes. A larger file is shown as a binary one is."""


def peek_at_changes(worktree: Worktree, most: int) -> tuple[bytes, int]:
    """Return the patch of up to `most` files since the hand-over, and how many more have changed.

    What set-up made and the owner's copied files are no part of it.
    """
    stamps = worktree.stamps()
    provided = tuple(os.fsencode(name) for name in stamps if name.endswith("/"))
    # Only this listing counts a file as gone when a link in its folder's place leads to one of the same name.
    gone = dict.fromkeys(
        worktree.git.records("diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules")
    )
    changed = (
        name
        for name in chain((name for name in worktree.differing() if name not in gone), gone)
        if stamps.get(os.fsdecode(name)) not in ("always", worktree.stamp(name))
        and not name.startswith(provided)
        and not (worktree.path / os.fsdecode(name)).is_fifo()
    )
    if not (names := list(map(os.fsdecode, islice(changed, most)))):
        return b"", 0
    deleted, present = ([name for name in names if (os.fsencode(name) in gone) is wanted] for wanted in (True, False))
    # Git adds nothing if it is given one path that is gone, as a file may be by now.
    present = [name for name in present if os.path.lexists(worktree.path / name)]
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        git = replace(worktree.git, index=Path(shutil.copy2(worktree.index, scratch)))
        patch = _diff_files(git, deleted)  # First, since adding a path drops the entries that were in its way.
        git.attempt("add", "--intent-to-add", "--ignore-removal", "--ignore-errors", "--", *_make_pathspecs(present))
        return _diff_files(git, present) + patch, sum(1 for _ in changed)


def _diff_files(git: Git, names: list[str]) -> bytes:
    if not names:
        return b""
    options = ("--patch", "--no-ext-diff", "--no-textconv", "--ignore-submodules")
    return git.run(
        "-c", f"core.bigFileThreshold={_LARGEST_TEXT}", "diff-files", *options, "--", *_make_pathspecs(names)
    )


def _make_pathspecs(names: list[str]) -> list[str]:
    return [f":(literal){name}" for name in names]
