"""Worktrees are reused, because resetting one is many times cheaper than making one."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from harness.core.ids import Sha
from harness.git.pruning import find_damaged
from harness.git.repository import Repository
from harness.git.worktree import Worktree, registered_worktrees
from harness.process.lock import Lock

Use = Literal["build", "review", "check", "merge"]


@contextmanager
def lease(repository: Repository, folder: Path, use: Use) -> Iterator[tuple[Worktree, Lock]]:
    """The first worktree for this use that no one holds, and that holds no unsaved work."""
    for number in itertools.count(1):
        path = folder / f"{use}-{number}"
        if lock := Lock.if_free(Worktree(repository, path).notes / "lock"):
            worktree = Worktree(repository, path, lock)
            with lock:
                if not unsaved_mark(worktree).exists():
                    try:
                        yield worktree, lock
                    finally:
                        worktree.leave_branch()
                    return


def unsaved_mark(worktree: Worktree) -> Path:
    """Exists from before a builder starts until its files are under a ref. Unlike a lock, it outlasts a crash."""
    return worktree.notes / "unsaved"


def unmark(folder: Path, owner: str) -> None:
    """For a builder that never started."""
    for mark in folder.glob("*.state/unsaved"):
        with suppress(FileNotFoundError):
            if mark.read_text() == owner:
                mark.unlink()


def remove_idle(repository: Repository, folder: Path, before: float, *, dry_run: bool) -> int:
    """Those last handed out before then, unless one is in use or holds unsaved work. Returns how many."""
    removed = 0
    for notes in folder.glob("*.state"):
        worktree = Worktree(repository, notes.with_suffix(""))
        if worktree.exists and notes.stat().st_mtime < before and (lock := Lock.if_free(notes / "lock")):
            with lock:
                if unsaved_mark(worktree).exists():
                    continue
                removed += 1
                if not dry_run:
                    worktree.remove(but=notes / "lock")
    return removed


def remove_damaged(repository: Repository) -> list[Path]:
    """Remove the idle ones whose HEAD has lost an object, since that makes `git gc` fail as a dead ref does."""
    pooled = (worktree for worktree in registered_worktrees(repository) if (worktree.notes / "lock").exists())
    heads = {worktree: worktree.git.text("rev-parse", "--verify", "-q", "HEAD", ok=(0, 1, 128)) for worktree in pooled}
    damaged, removed = find_damaged(repository.git, [Sha(head) for head in heads.values() if head]), []
    for worktree in (worktree for worktree, head in heads.items() if head in damaged):
        if lock := Lock.if_free(worktree.notes / "lock"):
            with lock:
                if unsaved_mark(worktree).exists():
                    continue
                worktree.remove(but=worktree.notes / "lock")
                removed.append(worktree.path)
    return removed
