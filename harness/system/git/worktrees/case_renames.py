"""Finds files that were renamed only in case, which git overlooks under `core.ignoreCase`."""

import os
from collections.abc import Collection
from functools import cache
from pathlib import Path
from unicodedata import normalize

from harness.system.git.command import Git


def find_respelled(git: Git) -> list[bytes]:
    """Find the new names that differ from a tracked one only in case."""
    tracked = set(map(_fold_case, git.run("ls-files", "-z").split(b"\0")[:-1]))
    others = git.run("-c", "core.ignoreCase=false", "ls-files", "-z", "--others").split(b"\0")[:-1]
    return [name for name in others if _fold_case(name) in tracked]


def find_old_spellings(git: Git, top: Path, names: Collection[bytes]) -> set[bytes]:
    """Find the tracked files that now go by one of these names, and that such a file system still finds."""
    new, entries = set(map(_fold_case, names)), cache(_list_entries)
    tracked = (name for name in git.run("ls-files", "-z").split(b"\0")[:-1] if _fold_case(name) in new)

    def is_spelled_so(name: bytes) -> bool:
        path = Path(os.fsdecode(name))
        return all(normalize("NFC", step.name) in entries(top / step.parent) for step in (path, *path.parents[:-1]))

    return {name for name in tracked if not is_spelled_so(name)}


def _fold_case(name: bytes) -> str:
    return os.fsdecode(name).casefold()


def _list_entries(folder: Path) -> set[str]:
    return {normalize("NFC", entry.name) for entry in folder.iterdir()} if folder.is_dir() else set()
