"""Finds what stands in the way of moving a branch, in the worktrees that have it checked out."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from harness.model.base.text import listing
from harness.system.git.command import Git, decode_output, split_names
from harness.system.git.journal import get_journal_path
from harness.system.git.refs import has_reftable
from harness.system.git.repository import Repository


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
                return Obstacle(reason, "do not commit them; the next run puts them back if the disk has room", True)
            return Obstacle(
                f"your uncommitted changes are in the way: {listing(files)}", "commit, stash or move them", True
            )
        return None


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
