"""Keeps the journal of a branch's move, and undoes a move that was cut short.

A journal names the move for as long as it lasts, so that one which a full disk or a power cut interrupts can be undone.
A file is the move's if it has changed since the journal was written, and is missing or holds what the move would write
there. One that holds only the start of that may also have been shortened by the owner, so it is set aside and never
deleted.
"""

import json
import logging
import os
import shutil
import tempfile
import time
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from harness.model.base.errors import Broken
from harness.system.git.command import Git, join_names
from harness.system.git.refs import clear_if_stale, has_reftable
from harness.system.git.repository import Repository
from harness.system.process.files import make_folder, write_atomically

_LOG = logging.getLogger(__name__)
_BLOCK = 512
"""Bytes. A write that is cut short usually ends at a multiple of this."""


class Move(NamedTuple):
    """The journal's record of one move of a branch."""

    ref: str
    old: str
    new: str
    git_dir: str
    work_tree: str | None = None
    """None if the branch is not checked out."""


def get_journal_path(repository: Repository) -> Path:
    return repository.state / "moving.json"


def write_journal(repository: Repository, move: Move) -> None:
    """Record a move before it begins. Paths are relative, so that the record outlasts a move of the folder."""
    places = (place and os.path.relpath(place, repository.common_dir) for place in (move.git_dir, move.work_tree))
    write_atomically(get_journal_path(repository), json.dumps([*move[:3], *places]).encode(), durable=True)


def find_set_aside(repository: Repository) -> dict[Path, Path]:
    """Map each folder of files that were set aside to its mark, which is to be removed once the owner has been told."""
    return {mark.with_suffix(""): mark for mark in sorted(repository.state.glob("set-aside/*.untold"))}


def undo_interrupted_move(repository: Repository) -> None:
    """Put back what a move of an earlier process left half done. If that fails, the next landing says so."""
    if get_journal_path(repository).exists():
        with repository.lock_mover():
            _LOG.info("%s", undo_move(repository) or "no interrupted landing is left half done")


def undo_move(repository: Repository, *, has_filled_disk: bool = False) -> str | None:
    """Put back what an unfinished move changed, and return why that failed, if it did. Hold the mover's lock.

    `has_filled_disk` says that the move has just been seen to fail for lack of room.
    """
    if not (journal := get_journal_path(repository)).exists():
        return None
    move, began = Move(*json.loads(journal.read_bytes())), journal.stat().st_ctime_ns
    git_dir = (repository.common_dir / move.git_dir).resolve()
    work_tree = (repository.common_dir / move.work_tree).resolve() if move.work_tree else None
    try:
        _remove_locks(repository.common_dir, git_dir, move, began)
        if work_tree and (work_tree / ".git").exists():
            _InterruptedCheckout(Git(git_dir, work_tree), work_tree, move, began, repository.state).restore(
                has_filled_disk
            )
    except (Broken, OSError) as error:
        return f"an interrupted landing's files in {work_tree} could not be put back, so do not commit them: {error}"
    journal.unlink()
    return None


def _remove_locks(common_dir: Path, git_dir: Path, move: Move, began: int) -> None:
    """Remove the lock files that the interrupted move left.

    The branch is locked first and unlocked last. So without our lock on it, no other lock can be ours.
    """
    first = common_dir / ("reftable/tables.list.lock" if has_reftable(common_dir) else f"{move.ref}.lock")
    if _has_changed(first, began) and move.new.startswith(first.read_text(errors="replace").strip("\0\n")):
        others = ("index", "HEAD", "ORIG_HEAD", "AUTO_MERGE", "reftable/tables.list")
        for lock in (*(git_dir / f"{name}.lock" for name in others), first):
            if _has_changed(lock, began):
                clear_if_stale(lock)


def _has_changed(path: Path, since: int) -> bool:
    return os.path.lexists(path) and path.lstat().st_ctime_ns >= since


class _InterruptedCheckout:
    """The owner's checkout, in which a move was cut short."""

    def __init__(self, git: Git, top: Path, move: Move, began: int, state: Path) -> None:
        self._git, self._top, self._move, self._began, self._state = git, top, move, began, state

    def restore(self, has_filled_disk: bool) -> None:
        """Bring the move's files and index entries back to HEAD. Removing comes first, since it makes room."""
        git, move = self._git, self._move
        if git.text("rev-parse", "HEAD") == move.new:
            return
        changed = self._list_changed("diff-tree", "-r", move.old, move.new)
        writers = {name: self._find_writer(os.fsdecode(name), has_filled_disk) for name in changed}
        ours = {name for name in changed if writers[name] != "owner"}
        for name in ours:
            if writers[name] == "either":
                self._set_aside(os.fsdecode(name))
            self._remove(self._top / os.fsdecode(name))
        unlike_new = self._list_changed("diff-index", "--cached", move.new)
        staged = self._list_changed("diff-index", "--cached", "HEAD") - unlike_new
        if staged := staged & changed if _has_changed(git.git_dir / "index", self._began) else set():
            from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
            git.run("--literal-pathspecs", "reset", "--quiet", *from_stdin, "HEAD", stdin=join_names(staged))
        tracked = {entry[2:] for entry in git.run("ls-files", "-z", "-t").split(b"\0") if entry.startswith(b"H")}
        if missing := [name for name in ours & tracked if not os.path.lexists(self._top / os.fsdecode(name))]:
            git.run("checkout-index", "--index", "-z", "--stdin", stdin=join_names(missing))
        draft = git.git_dir / "SQUASH_MSG"
        if _has_changed(draft, self._began) and move.new.encode() in draft.read_bytes():
            draft.unlink()

    def _list_changed(self, command: str, *arguments: str) -> set[bytes]:
        return set(self._git.records(command, "-z", "--name-only", "--no-renames", *arguments))

    def _find_writer(self, name: str, has_filled_disk: bool) -> Literal["move", "owner", "either"]:
        """Tell who left a file as it is.

        An undo can be cut short too, so the old content counts as the new does. A power cut may add zeros. A file that
        ends with a whole line, in the middle of a block, was shortened by a person.
        """
        path = self._top / name
        if not os.path.lexists(path) or (path.is_dir() and not path.is_symlink()):
            return "move" if _has_changed(next(filter(os.path.lexists, path.parents)), self._began) else "owner"
        if not _has_changed(path, self._began):
            return "owner"
        written = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes()
        start, is_start = written.rstrip(b"\0"), False
        for commit, form in product((self._move.new, self._move.old), ("blob", "--filters")):
            read = self._git.attempt("cat-file", form, f"{commit}:{name}")
            if not read.returncode and read.stdout == written:
                return "move"
            is_start = is_start or read.stdout.startswith(start)
        ends_with_block = len(written) % _BLOCK == 0
        if not is_start or (written.endswith(b"\n") and not ends_with_block):
            return "owner"
        return "move" if has_filled_disk and ends_with_block else "either"

    def _set_aside(self, name: str) -> None:
        make_folder((kept := self._aside / name).parent)
        shutil.move(self._top / name, kept)

    @cached_property
    def _aside(self) -> Path:
        """A new folder for the files that this undo sets aside."""
        make_folder(parent := self._state / "set-aside")
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-"), dir=parent))
        folder.with_suffix(".untold").touch()
        return folder

    def _remove(self, path: Path) -> None:
        """Remove a file, and the folders that this leaves empty."""
        if path.is_symlink() or path.is_file():
            path.unlink()
        for folder in (each for each in path.parents if self._top in each.parents):
            with suppress(OSError):
                folder.rmdir()
