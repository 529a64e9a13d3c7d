"""Reads what has changed in a worktree that is in use, without storing its files or touching its user's git."""

import os
import shutil
import tempfile
from dataclasses import replace
from itertools import islice
from pathlib import Path

from harness.system.git.worktrees.worktree import Worktree

_LARGEST_TEXT = 2**18
"""Bytes. A larger file is shown as a binary one is."""


def peek_at_changes(worktree: Worktree, most: int) -> tuple[bytes, int]:
    """Return the patch of up to `most` files since the hand-over, and how many more have changed.

    What set-up made and the owner's copied files are no part of it.
    """
    stamps = worktree.stamps()
    provided = tuple(os.fsencode(name) for name in stamps if name.endswith("/"))
    changed = (
        name
        for name in worktree.differing()
        if stamps.get(os.fsdecode(name)) not in ("always", worktree.stamp(name))
        and not name.startswith(provided)
        and not (worktree.path / os.fsdecode(name)).is_fifo()
    )
    if not (names := list(map(os.fsdecode, islice(changed, most)))):
        return b"", 0
    top, paths = worktree.path.resolve(), [f":(literal){name}" for name in names]
    # Git adds nothing if it is given one path that is gone, or is beyond a link.
    present = [
        path
        for name, path in zip(names, paths, strict=True)
        if os.path.lexists(top / name) and os.path.realpath((top / name).parent) == str((top / name).parent)
    ]
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        git = replace(worktree.git, index=Path(shutil.copy2(worktree.index, scratch)))
        git.attempt("add", "--intent-to-add", "--ignore-removal", "--ignore-errors", "--", *present)
        options = ("--patch", "--no-ext-diff", "--no-textconv", "--ignore-submodules")
        patch = git.run("-c", f"core.bigFileThreshold={_LARGEST_TEXT}", "diff-files", *options, "--", *paths)
    return patch, sum(1 for _ in changed)
