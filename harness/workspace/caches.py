"""Keeps what one unlanded tree wrote into a worktree's kept caches from reaching the next tree.

Beside the worktree is a clean copy of the caches, as a tree of the target left them. After any other tree has used
them, the files that it touched are put back from that copy.
"""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.core.ids import Sha
from harness.git.worktree import Worktree
from harness.process.files import remove, write_atomically

Stamps = dict[str, str]


class Caches:
    """Its methods are for a worktree that has just been reset, so that all its untracked files are caches."""

    def __init__(self, worktree: Worktree, set_up_record: Path) -> None:
        self._worktree, self._set_up_record = worktree, set_up_record
        self._folder = worktree.notes / "clean-caches"
        self._copy, self._stamps = self._folder / "files", self._folder / "stamps.json"
        self._user = worktree.notes / "caches-used-by"
        self._filling = worktree.notes / "caches-filling"

    @property
    def used_by(self) -> Sha | None:
        """The tree that could last write to them."""
        return Sha(self._user.read_text()) if self._user.exists() else None

    def hand_to(self, tree: Sha) -> None:
        write_atomically(self._user, tree.encode(), durable=True)

    def take_turn_to_fill(self) -> bool:
        """True once for a worktree, after most of its caches had to be thrown away for lack of a clean copy."""
        if is_due := self._filling.exists() and self._filling.read_bytes() == b"due":
            write_atomically(self._filling, b"done")
        return is_due

    def forget_user(self) -> None:
        remove(self._user)

    def save(self) -> None:
        """Make the clean copy equal to the caches. Only what has changed is copied."""
        old = self._forget_stamps()
        if not old:
            remove(self._folder)
        self._copy.mkdir(parents=True, exist_ok=True)
        try:
            new = self._stamps_now()
            for name in (name for name in old if old[name] != new.get(name) and os.path.lexists(self._copy / name)):
                remove(self._copy / name)
            _copy_missing(self._worktree.path, self._copy, new)
        except OSError:  # Such as a read-only folder. With no copy, the next tree starts with empty caches.
            remove(self._folder)
            return
        _copy_or_remove(self._set_up_record, self._folder / "set-up.json")
        write_atomically(self._stamps, json.dumps(new).encode())

    def restore(self) -> None:
        """Make the caches equal to the clean copy, or empty if there is none."""
        clean, root = self._forget_stamps(), self._worktree.path
        remove(self._set_up_record)
        try:
            touched = [name for name, stamp in self._stamps_now().items() if stamp != clean.get(name)]
            for name in (name for name in touched if os.path.lexists(root / name)):
                remove(root / name)
            if len(touched) > len(clean) and not self._filling.exists():
                write_atomically(self._filling, b"due")
            _copy_missing(self._copy, root, clean)
        except OSError:
            for name in self._worktree.untracked():
                remove(root / name)
            return
        now = self._stamps_now()
        if clean and now.keys() == clean.keys():
            _copy_or_remove(self._folder / "set-up.json", self._set_up_record)
        write_atomically(self._stamps, json.dumps({name: now.get(name, "absent") for name in clean}).encode())

    def _forget_stamps(self) -> Stamps:
        """Read them and remove them, so that after a crash part-way nothing is trusted."""
        stamps: Stamps = json.loads(self._stamps.read_bytes() or b"{}") if self._stamps.exists() else {}
        remove(self._stamps)
        return stamps

    def _stamps_now(self) -> Stamps:
        root = self._worktree.path
        return dict(pair for name in self._worktree.untracked() for pair in _stamped(root, name.removesuffix("/")))


def _stamped(root: Path, name: str) -> Iterator[tuple[str, str]]:
    """Each entry beneath `name`, folders first. No program can set a file's change time, so any write shows."""
    status = os.lstat(f"{root}/{name}")
    if stat.S_ISDIR(status.st_mode):
        yield name, f"folder {status.st_mode}"
        for child in os.listdir(f"{root}/{name}"):  # noqa: PTH208  A cache has tens of thousands, and Path is slow.
            yield from _stamped(root, f"{name}/{child}")
    else:
        yield name, f"{status.st_ino} {status.st_ctime_ns} {status.st_size}"


def _copy_missing(source: Path, destination: Path, names: Iterable[str]) -> None:
    """Copy each that is absent, but never through a link, which a tree could have put in a folder's place."""
    top = destination.resolve()
    for name in (name for name in names if not os.path.lexists(f"{destination}/{name}")):
        old, new = source / name, top / name
        if new.parent.resolve() == new.parent:
            new.parent.mkdir(parents=True, exist_ok=True)
            if old.is_symlink() or old.is_file():
                shutil.copy2(old, new, follow_symlinks=False)
            elif old.is_dir():
                new.mkdir(mode=stat.S_IMODE(old.stat().st_mode))


def _copy_or_remove(source: Path, destination: Path) -> None:
    if source.exists():
        write_atomically(destination, source.read_bytes())
    else:
        remove(destination)
