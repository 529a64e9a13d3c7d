"""Keeps what one unlanded tree wrote into a worktree's caches from reaching the next tree.

The caches are the files that the policy keeps in the worktree, and the tools' folders beside it. Each has a clean copy,
as a tree of the target left it. After any other tree has used them, the files that it touched are put back from that.
"""

import json
import logging
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

from harness.model.base.ids import Digest, Sha
from harness.project.workspace.tool_caches import FOLDERS
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import remove, write_atomically

_LOG = logging.getLogger(__name__)
Stamps = dict[str, str]
_MAX_LOG_FILES = 200
"""Files. A check that writes more into the tools' folders is building something, where fewer are likely logs."""


class Caches:
    """One worktree's caches, and their clean copies.

    Where it `keeps` files in the worktree, call `save` and `restore` only just after a reset.
    """

    def __init__(self, worktree: Worktree, *, keeps: bool) -> None:
        state, self._worktree = worktree.state, worktree
        self._kept = _CleanCopy(worktree.path, worktree.untracked, state / "clean-caches") if keeps else None
        self._tools = _CleanCopy(state, self._list_tool_folders, state / "clean-tool-caches")
        self._set_up, self._clean_set_up = state / "set-up.json", state / "clean-set-up.json"
        self._used_by_file = state / "caches-used-by"
        self._fill_state_file = state / "caches-filling"

    @property
    def used_by(self) -> Sha | None:
        """The tree that could last write to them."""
        return Sha(self._used_by_file.read_text()) if self._used_by_file.exists() else None

    @property
    def are_unused(self) -> bool:
        """Whether there is nothing to clean, and nothing to put back."""
        return not (self._kept or self._tools.exists or self._list_tool_folders())

    def hand_to(self, tree: Sha) -> None:
        """Record that this tree may write to the caches from now on."""
        write_atomically(self._used_by_file, tree.encode(), durable=True)

    def forget_user(self) -> None:
        remove(self._used_by_file)

    def take_turn_to_fill(self) -> bool:
        """Return True once for a worktree, after most of its caches were thrown away for lack of a clean copy."""
        if is_due := self._fill_state_file.exists() and self._fill_state_file.read_bytes() == b"due":
            write_atomically(self._fill_state_file, b"done")
        return is_due

    def save(self) -> None:
        """Make the clean copies equal to the caches."""
        remove(self._clean_set_up)
        are_saved = [copy.save() for copy in (self._kept, self._tools) if copy]
        if all(are_saved) and self._set_up.exists():
            write_atomically(self._clean_set_up, self._set_up.read_bytes())

    def restore(self) -> None:
        """Make the caches equal to the clean copies, or empty where there is none."""
        self.forget_set_up()
        are_whole = [copy.restore() for copy in (self._kept, self._tools) if copy]
        if all(are_whole) and self._clean_set_up.exists():
            write_atomically(self._set_up, self._clean_set_up.read_bytes())
        is_cold = self._tools.dropped > _MAX_LOG_FILES or (self._kept and self._kept.dropped > self._kept.size)
        if is_cold and not self._fill_state_file.exists():
            write_atomically(self._fill_state_file, b"due")

    def is_set_up(self, inputs: Digest) -> bool:
        """Tell whether set-up last ran with these inputs, and all that it made and fetched is still there."""
        if not self._set_up.exists() or (last := json.loads(self._set_up.read_bytes()))["inputs"] != inputs:
            return False
        made = (f"{self._worktree.path}/{name}" for name in last["made"])
        fetched = (f"{self._worktree.state}/{name}" for name in last.get("fetched", ()))
        return all(map(os.path.lexists, made)) and all(map(os.path.lexists, fetched))

    def record_set_up(self, inputs: Digest) -> None:
        """Record set-up's inputs and what it left. Its downloads are not listed, as no other command can use them."""
        try:
            folders = (name for name in self._list_tool_folders() if name != "downloads")
            fetched = [name for folder in folders for name, _ in _walk_stamps(self._worktree.state, folder)]
        except OSError as error:
            _LOG.info("set-up will run again, since what it fetched cannot be listed: %s", error)
            return
        record = {"inputs": inputs, "made": self._worktree.untracked(), "fetched": fetched}
        write_atomically(self._set_up, json.dumps(record).encode())

    def forget_set_up(self) -> None:
        remove(self._set_up)

    def _list_tool_folders(self) -> list[str]:
        return [name for name in FOLDERS if not _is_empty(self._worktree.state / name)]


class _CleanCopy:
    """A copy of the named files and folders of `root`, and the stamps that those had when the two were equal."""

    def __init__(self, root: Path, list_names: Callable[[], list[str]], folder: Path) -> None:
        self._root, self._list_names, self._folder = root, list_names, folder
        self._copy, self._stamps = folder / "files", folder / "stamps.json"
        self.size = self.dropped = 0
        """How many entries the last `restore` found in the copy, and how many it threw away."""

    @property
    def exists(self) -> bool:
        return self._stamps.exists()

    def save(self) -> bool:
        """Copy what has changed. Return whether that worked: with no copy, the next tree starts with empty caches."""
        old = self._pop_stamps()
        if not old:
            remove(self._folder)
        try:
            new = self._read_current_stamps()
            for name in (name for name in old if old[name] != new.get(name) and os.path.lexists(self._copy / name)):
                remove(self._copy / name)
            _copy_missing(self._root, self._copy, new)
        except OSError as error:  # Such as an unreadable folder.
            _LOG.info("no clean copy of the caches was saved: %s", error)
            remove(self._folder)
            return False
        self._write_stamps(new)
        return True

    def restore(self) -> bool:
        """Put back what has been touched. Return whether all is as it was saved."""
        clean, root = self._pop_stamps(), self._root
        try:
            touched = [name for name, stamp in self._read_current_stamps().items() if stamp != clean.get(name)]
            for name in (name for name in touched if os.path.lexists(root / name)):
                remove(root / name)
            self.size, self.dropped = len(clean), len(touched)
            _copy_missing(self._copy, root, clean)
        except OSError:  # Such as a change inside a read-only folder. Starting from nothing gets past that.
            self._empty()
            try:
                _copy_missing(self._copy, root, clean)
            except OSError as error:
                _LOG.info("the caches start empty, since their clean copy cannot be put back: %s", error)
                self._empty()
                return False
        now = self._read_current_stamps()
        self._write_stamps({name: now.get(name, "absent") for name in clean})
        return now.keys() == clean.keys()

    def _empty(self) -> None:
        for name in self._list_names():
            remove(self._root / name)

    def _write_stamps(self, stamps: Stamps) -> None:
        if stamps:
            write_atomically(self._stamps, json.dumps(stamps).encode())

    def _pop_stamps(self) -> Stamps:
        """Read the stamps and remove them, so that after a crash part-way nothing is trusted."""
        stamps: Stamps = json.loads(self._stamps.read_bytes() or b"{}") if self._stamps.exists() else {}
        remove(self._stamps)
        return stamps

    def _read_current_stamps(self) -> Stamps:
        return dict(pair for name in self._list_names() for pair in _walk_stamps(self._root, name.removesuffix("/")))


def _is_empty(folder: Path) -> bool:
    try:
        return not (folder.is_symlink() or any(folder.iterdir()))
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _walk_stamps(root: Path, name: str) -> Iterator[tuple[str, str]]:
    """Yield each entry beneath `name` with its stamp, folders first.

    No program can set a file's change time, so any write shows.
    """
    status = os.lstat(f"{root}/{name}")
    if stat.S_ISDIR(status.st_mode):
        yield name, f"folder {status.st_mode}"
        for child in os.listdir(f"{root}/{name}"):  # noqa: PTH208  A cache has tens of thousands, and Path is slow.
            yield from _walk_stamps(root, f"{name}/{child}")
    else:
        yield name, f"{status.st_ino} {status.st_ctime_ns} {status.st_size}"


def _copy_missing(source: Path, destination: Path, names: Iterable[str]) -> None:
    """Copy each name that is absent, but never through a link, which a tree could have put in a folder's place.

    A read-only folder, such as one of Go's modules, is copied as one that can be written.
    """
    top = destination.resolve()

    @cache  # A cache has tens of thousands of files in far fewer folders.
    def make_folder(name: str) -> bool:
        if is_safe := (top / name).resolve() == top / name:
            (top / name).mkdir(parents=True, exist_ok=True)
        return is_safe

    for name in names:
        old, new = f"{source}/{name}", f"{top}/{name}"
        if not os.path.lexists(new) and make_folder(name.rpartition("/")[0]) and os.path.lexists(old):
            mode = os.lstat(old).st_mode
            if stat.S_ISDIR(mode):
                Path(new).mkdir(mode=stat.S_IMODE(mode) | stat.S_IRWXU)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                shutil.copy2(old, new, follow_symlinks=False)
