"""Moves a branch from one exact commit to another, without disturbing anyone who has it checked out.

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
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.model.base.text import listing
from harness.system.git import large_files
from harness.system.git.command import (
    Git,
    decode_output,
    join_names,
    make_git_environment,
    split_names,
    summarise_stderr,
)
from harness.system.git.refs import clear_if_stale, has_reftable
from harness.system.git.repository import Repository
from harness.system.process.detach import detach
from harness.system.process.disk import find_full_disk
from harness.system.process.files import make_folder, write_atomically
from harness.system.process.lock import Lock

_LOG = logging.getLogger(__name__)
_BLOCK = 512
"""Bytes. A write that is cut short usually ends at a multiple of this."""


@dataclass(frozen=True)
class Obstacle:
    """Why a branch cannot be moved now, and what the owner can do about it."""

    reason: str
    remedy: str
    is_about_paths: bool = False
    """It does not stand in the way of a move that changes other paths."""


class CheckoutState:
    """What is going on, at this moment, in the worktrees that have a branch checked out."""

    def __init__(self, repository: Repository, branch: str) -> None:
        checkouts = repository.checkouts()
        self._branch, self._journal = branch, _get_journal_path(repository)
        self._on_branch = [Git(c.git_dir, c.path) for c in checkouts if c.branch == branch]
        self._rebasing = [c.path for c in checkouts if not c.branch and _is_rebasing(c.git_dir, branch)]
        self.checkout = self._on_branch[0] if self._on_branch else None

    @cached_property
    def _edited(self) -> set[str]:
        return _edited(self.checkout) if self.checkout else set()

    def obstacle(self, changed: Collection[str]) -> Obstacle | None:
        """Return what stands in the way of a move that changes these paths, or None."""
        if self._rebasing:
            return Obstacle(f"{self._branch} is being rebased in {self._rebasing[0]}", "finish the rebase")
        if len(self._on_branch) > 1:
            places = listing(str(git.work_tree) for git in self._on_branch)
            return Obstacle(f"{self._branch} is checked out twice: {places}", "switch one to another branch")
        if not self.checkout:
            return None
        if _is_merging(self.checkout):
            return Obstacle(f"a merge is under way in {self.checkout.work_tree}", "finish the merge")
        if changed and (files := _find_collisions(self._edited | _find_untracked(self.checkout, changed), changed)):
            if self._journal.exists():
                reason = f"an interrupted landing may have left these half written: {listing(files)}"
                return Obstacle(reason, "do not commit them; the next run puts them back if the disk has room", True)
            return Obstacle(
                f"your uncommitted changes are in the way: {listing(files)}", "commit, stash or move them", True
            )
        return None


def move(repository: Repository, branch: str, old: Sha, new: Sha) -> str | None:
    """Move a branch from `old` to `new`, and return git's error, if any.

    Only reading the branch afterwards shows whether it moved.
    """
    large_files.put_back(repository)
    for pause in (0.2, 1, 0):  # An editor's own git holds the index for a moment now and then.
        error = _move_once(repository, branch, old, new)
        if not error or ".lock': File exists" not in error:
            break
        time.sleep(pause)
    return error


def _move_once(repository: Repository, branch: str, old: Sha, new: Sha) -> str | None:
    state = CheckoutState(repository, branch)
    reftable = has_reftable(repository.common_dir)  # Where the mover itself cannot spare ignored files.
    if obstacle := state.obstacle(repository.changed(old, new) if reftable else ()):
        return obstacle.reason
    checkout = state.checkout
    ref, message = f"refs/heads/{branch}", "harness: land"
    git = checkout or repository.git
    with repository.lock_mover() as lock:
        if failure := _undo_move(repository):
            return failure
        _write_journal(repository, _Move(ref, old, new, str(git.git_dir), str(git.work_tree) if checkout else None))
        if checkout:
            request = {"ref": ref, "old": old, "new": new, "reftable": reftable, "message": message}
            error = _run_mover(repository, checkout, lock, request, old, new)
        else:
            result = git.holding(lock).attempt("update-ref", "-m", message, ref, new, old)
            error = summarise_stderr(result.stderr) if result.returncode else None
        if error is None:
            _get_journal_path(repository).unlink()
            return None
        if place := find_full_disk(git.work_tree or git.git_dir, repository.common_dir):
            error = f"the disk that holds {place} has too little room"
        failure = _undo_move(repository, has_filled_disk=place is not None)
        return "; ".join(filter(None, [error or "git failed", failure]))


def _run_mover(
    repository: Repository, checkout: Git, lock: Lock, request: dict[str, object], old: Sha, new: Sha
) -> str | None:
    # The files can only be fast-forwarded. For a preview that was made again, that is to a stand-in with its tree.
    follows = repository.contains(new, old)
    files = new if follows else repository.commit(repository.objects.tree(new), [old], "A stand-in")
    how = {"git": checkout.argv(), "env": make_git_environment(), "files": files}
    where = {"work_tree": str(checkout.work_tree), "git_dir": str(checkout.git_dir)}
    log = repository.state / "mover.log"
    with log.open("wb") as file:
        request = request | how | where | {"changed": repository.changed(old, new)}
        failed = detach("harness.system.git.mover", request, [lock.descriptor], file).wait()
    return summarise_stderr(log.read_bytes()) if failed else None


def undo_interrupted_move(repository: Repository) -> None:
    """Put back what a move of an earlier process left half done. If that fails, the next landing says so."""
    if _get_journal_path(repository).exists():
        with repository.lock_mover():
            _LOG.info("%s", _undo_move(repository) or "no interrupted landing is left half done")


def _is_rebasing(git_dir: Path, branch: str) -> bool:
    names = (git_dir / folder / "head-name" for folder in ("rebase-merge", "rebase-apply"))
    return any(name.exists() and decode_output(name.read_bytes()).strip() == f"refs/heads/{branch}" for name in names)


def _is_merging(checkout: Git) -> bool:
    if has_reftable(checkout.git_dir) and checkout.text("rev-parse", "--verify", "-q", "CHERRY_PICK_HEAD", ok=(0, 1)):
        return True
    return any((checkout.git_dir / name).exists() for name in ("MERGE_HEAD", "CHERRY_PICK_HEAD"))


def _edited(checkout: Git) -> set[str]:
    """Return the tracked files with uncommitted changes.

    A move leaves a submodule's own files alone, so one that lags behind its pin is in nobody's way.
    """
    status = checkout.run("status", "--porcelain", "-z", "--no-renames", "-uno", "--ignore-submodules=all")
    return {entry[3:] for entry in split_names(status)}


def _find_untracked(checkout: Git, changed: Iterable[str]) -> set[str]:
    """Return the untracked files, ignored ones too, at or under these paths or where their folders must go."""
    top = checkout.work_tree or Path()
    present = [path for path in changed if os.path.lexists(top / path)]
    present += [path for path in _list_parents(changed) if (top / path).is_symlink() or (top / path).is_file()]
    found: set[str] = set()
    for start in range(0, len(present), 500):
        paths = (f":(literal){path}" for path in present[start : start + 500])
        found.update(split_names(checkout.run("ls-files", "-z", "--others", "--", *paths)))
    return found


def _list_parents(paths: Iterable[str]) -> set[str]:
    return {str(parent) for path in paths for parent in PurePosixPath(path).parents[:-1]}


def _find_collisions(theirs: set[str], changed: Collection[str]) -> list[str]:
    files = set(changed)
    needed = files | _list_parents(changed)
    return sorted(path for path in theirs if path in needed or files & _list_parents([path]))


class _Move(NamedTuple):
    """The journal's record of one move of a branch."""

    ref: str
    old: str
    new: str
    git_dir: str
    work_tree: str | None = None
    """None if the branch is not checked out."""


def _get_journal_path(repository: Repository) -> Path:
    return repository.state / "moving.json"


def _write_journal(repository: Repository, move: _Move) -> None:
    """Record a move before it begins. Paths are relative, so that the record outlasts a move of the folder."""
    places = (place and os.path.relpath(place, repository.common_dir) for place in (move.git_dir, move.work_tree))
    write_atomically(_get_journal_path(repository), json.dumps([*move[:3], *places]).encode(), durable=True)


def find_set_aside(repository: Repository) -> dict[Path, Path]:
    """Map each folder of files that were set aside to its mark, which is to be removed once the owner has been told."""
    return {mark.with_suffix(""): mark for mark in sorted(repository.state.glob("set-aside/*.untold"))}


def _undo_move(repository: Repository, *, has_filled_disk: bool = False) -> str | None:
    """Put back what an unfinished move changed, and return why that failed, if it did. Hold the mover's lock.

    `has_filled_disk` says that the move has just been seen to fail for lack of room.
    """
    if not (journal := _get_journal_path(repository)).exists():
        return None
    move, began = _Move(*json.loads(journal.read_bytes())), journal.stat().st_ctime_ns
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


def _remove_locks(common_dir: Path, git_dir: Path, move: _Move, began: int) -> None:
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

    def __init__(self, git: Git, top: Path, move: _Move, began: int, state: Path) -> None:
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
