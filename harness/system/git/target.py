"""Moves a branch from one exact commit to another, without disturbing anyone who has it checked out."""

import os
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from harness.model.base.ids import Sha
from harness.model.base.text import listing
from harness.system.git import large_files
from harness.system.git.command import Git, decode_output, make_git_environment, split_names, summarise_stderr
from harness.system.git.interrupted import Move, get_journal_path, undo_move, write_journal
from harness.system.git.ref_locks import has_reftable
from harness.system.git.repository import Repository
from harness.system.process.detach import detach
from harness.system.process.disk import find_full_disk
from harness.system.process.lock import Lock


@dataclass(frozen=True)
class Obstacle:
    """Why a branch cannot be moved now, and what the owner can do about it."""

    reason: str
    remedy: str


class CheckoutState:
    """What is going on, at this moment, in the worktrees that have a branch checked out."""

    def __init__(self, repository: Repository, branch: str) -> None:
        checkouts = repository.checkouts()
        self._branch, self._journal = branch, get_journal_path(repository)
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
                return Obstacle(reason, "do not commit them; the next run puts them back if the disk has room")
            return Obstacle(f"your uncommitted changes are in the way: {listing(files)}", "commit, stash or move them")
        return None


def move(repository: Repository, branch: str, old: Sha, new: Sha) -> str | None:
    """Move a branch from `old` to `new`, and return git's objection, if any.

    Only reading the branch afterwards shows whether it moved.
    """
    large_files.put_back(repository)
    for pause in (0.2, 1, 0):  # An editor's own git holds the index for a moment now and then.
        objection = _move_once(repository, branch, old, new)
        if not objection or ".lock': File exists" not in objection:
            break
        time.sleep(pause)
    return objection


def _move_once(repository: Repository, branch: str, old: Sha, new: Sha) -> str | None:
    surroundings = CheckoutState(repository, branch)
    reftable = has_reftable(repository.common_dir)  # Where the mover itself cannot spare ignored files.
    if obstacle := surroundings.obstacle(repository.changed(old, new) if reftable else ()):
        return obstacle.reason
    checkout = surroundings.checkout
    ref, message = f"refs/heads/{branch}", "harness: land"
    git = checkout or repository.git
    with lock_mover(repository) as lock:
        if failure := undo_move(repository):
            return failure
        write_journal(repository, Move(ref, old, new, str(git.git_dir), str(git.work_tree) if checkout else None))
        if checkout:
            orders = {"ref": ref, "old": old, "new": new, "reftable": reftable, "message": message}
            objection = _run_mover(repository, checkout, lock, orders, old, new)
        else:
            result = git.holding(lock).attempt("update-ref", "-m", message, ref, new, old)
            objection = summarise_stderr(result.stderr) if result.returncode else None
        if objection is None:
            get_journal_path(repository).unlink()
            return None
        if place := find_full_disk(git.work_tree or git.git_dir, repository.common_dir):
            objection = f"the disk that holds {place} has too little room"
        failure = undo_move(repository, has_filled_disk=place is not None)
        return "; ".join(filter(None, [objection or "git failed", failure]))


def _run_mover(
    repository: Repository, checkout: Git, lock: Lock, orders: dict[str, object], old: Sha, new: Sha
) -> str | None:
    # The files can only be fast-forwarded. For a preview that was made again, that is to a stand-in with its tree.
    follows = repository.contains(new, old)
    files = new if follows else repository.commit(repository.objects.tree(new), [old], "A stand-in")
    how = {"git": checkout.argv(), "env": make_git_environment(), "files": files}
    where = {"work_tree": str(checkout.work_tree), "git_dir": str(checkout.git_dir)}
    log = repository.state / "mover.log"
    with log.open("wb") as file:
        orders = orders | how | where | {"changed": repository.changed(old, new)}
        failed = detach("harness.system.git.mover", orders, [lock.descriptor], file).wait()
    return summarise_stderr(log.read_bytes()) if failed else None


def undo_interrupted_move(repository: Repository) -> None:
    """Put back what a move of an earlier process left half done. If that fails, the next landing says so."""
    if get_journal_path(repository).exists():
        with lock_mover(repository):
            undo_move(repository)


def lock_mover(repository: Repository) -> Lock:
    """Take the lock for moving a branch, which waits out a move that an earlier process began."""
    return Lock.wait_for(repository.state / "mover.lock")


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
