"""Runs our own git on the files of a worktree, which someone else may have written.

They may have left a named pipe under a name that git reads, so a git that waits on one is freed. They may also have
renamed a file only in case, which git overlooks under `core.ignoreCase`.
"""

import os
import stat
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess
from unicodedata import normalize

from harness.model.base.ids import FORGE_LIMIT
from harness.system.git.command import Git, make_config_options


@dataclass(frozen=True)
class WholeTree(Git):
    """Git on every file of a worktree, with sparse checkout switched off.

    The common git folder is also the owner's checkout's, and holds their sparse-checkout patterns.
    """

    filters: tuple[str, ...] = ()
    watched: tuple[Path, ...] = ()
    """The folders that someone else could write."""

    def attempt(self, *args: str, stdin: bytes = b"", timeout: float | None = None) -> CompletedProcess[bytes]:
        with watch_for_pipes(*self.watched):
            return super().attempt(*args, stdin=stdin, timeout=timeout)

    def argv(self, *args: str) -> list[str]:
        own = ("core.sparseCheckout=false", "index.sparse=false", f"core.bigFileThreshold={FORGE_LIMIT}", *self.filters)
        return super().argv(*make_config_options(*own), *args)


_READ_BY_GIT = {".gitignore", ".gitattributes", ".gitmodules", "HEAD", "commondir", "config", "packed-refs"}
_FIRST_SEARCH_AFTER = 1.0
"""Seconds. A search takes as long as the worktree is large, so only a slow git is worth one."""


@contextmanager
def watch_for_pipes(*folders: Path) -> Iterator[None]:
    """While the block runs, remove any named pipe in these folders that could keep git waiting."""
    done = threading.Event()

    def watch() -> None:
        wait = _FIRST_SEARCH_AFTER
        while not done.wait(wait):
            _remove_pipes(folders, done)
            wait *= 4

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _remove_pipes(folders: tuple[Path, ...], done: threading.Event) -> None:
    """Open and remove each named pipe that git may read. That lets git go on, as if from an empty file."""
    for path, _, names in (step for folder in folders for step in os.walk(folder)):
        if done.is_set():
            return
        for file in (Path(path, name) for name in names if name in _READ_BY_GIT or "/ref" in path):
            with suppress(OSError):
                if stat.S_ISFIFO(file.lstat().st_mode):
                    descriptor = os.open(file, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
                    with os.fdopen(descriptor, "rb"):
                        file.unlink()


def find_respelled(git: Git) -> list[bytes]:
    """Find the new names that differ from a tracked one only in case."""
    tracked = set(map(_fold_case, git.records("ls-files", "-z")))
    others = git.records("-c", "core.ignoreCase=false", "ls-files", "-z", "--others")
    return [name for name in others if _fold_case(name) in tracked]


def find_old_spellings(git: Git, top: Path, names: Collection[bytes]) -> set[bytes]:
    """Find the tracked files that now go by one of these names, and that such a file system still finds."""
    new, entries = set(map(_fold_case, names)), cache(_list_entries)
    tracked = (name for name in git.records("ls-files", "-z") if _fold_case(name) in new)

    def is_spelled_so(name: bytes) -> bool:
        path = Path(os.fsdecode(name))
        return all(normalize("NFC", step.name) in entries(top / step.parent) for step in (path, *path.parents[:-1]))

    return {name for name in tracked if not is_spelled_so(name)}


def _fold_case(name: bytes) -> str:
    return os.fsdecode(name).casefold()


def _list_entries(folder: Path) -> set[str]:
    return {normalize("NFC", entry.name) for entry in folder.iterdir()} if folder.is_dir() else set()
