"""Lends out worktrees from a pool, because resetting one is many times cheaper than making one."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal

from harness.model.base.ids import OperationId
from harness.system.git.repository import Repository
from harness.system.git.worktrees import registry
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.lock import Lock

Use = Literal["build", "review", "check", "merge"]


@contextmanager
def lease(repository: Repository, folder: Path, use: Use) -> Iterator[tuple[Worktree, Lock]]:
    """Lock and yield the first worktree for this use that no one holds, and that holds no unsaved work."""
    for number in itertools.count(1):
        path = folder / f"{use}-{number}"
        if lock := Lock.try_acquire(Worktree(repository, path).state / "lock"):
            worktree = Worktree(repository, path, lock)
            with lock:
                if not get_unsaved_mark(worktree).exists():
                    yield worktree, lock
                    return


def get_unsaved_mark(worktree: Worktree) -> Path:
    """Return the file that marks a worktree as holding unsaved work.

    It exists from before a builder starts until its files are under a ref. Unlike a lock, it outlasts a crash.
    """
    return worktree.state / "unsaved"


def read_mark(worktree: Worktree) -> OperationId | None:
    """Return the attempt whose unsaved files the worktree holds, or None."""
    with suppress(FileNotFoundError):
        return OperationId(get_unsaved_mark(worktree).read_text())
    return None


def unmark(folder: Path, owner: str) -> None:
    """Remove the unsaved mark of an attempt whose builder never started."""
    for mark in folder.glob("*.state/unsaved"):
        with suppress(FileNotFoundError):
            if mark.read_text() == owner:
                mark.unlink()


def remove_idle(repository: Repository, folder: Path, before: float, *, dry_run: bool) -> int:
    """Remove the worktrees last handed out before that time, and return how many.

    One that is in use or holds unsaved work stays.
    """
    removed = 0
    for state in folder.glob("*.state"):
        worktree = Worktree(repository, state.with_suffix(""))
        if worktree.exists and state.stat().st_mtime < before and (lock := Lock.try_acquire(state / "lock")):
            with lock:
                if get_unsaved_mark(worktree).exists():
                    continue
                removed += 1
                if not dry_run:
                    worktree.remove(but=state / "lock")
    return removed


def release_idle(repository: Repository) -> None:
    """Drop the refs of the pooled worktrees that nobody is using, and of any worktree that has been deleted."""
    with ExitStack() as locks:
        idle = []
        for worktree in (Worktree(repository, path) for path in registry.list_paths(repository)):
            if not worktree.state.exists():
                registry.unregister(repository, worktree.path)
            elif not (worktree.state / "lock").exists():
                idle += [] if worktree.path.exists() else [worktree.path]
            elif lock := Lock.try_acquire(worktree.state / "lock"):
                locks.enter_context(lock)
                idle += [] if get_unsaved_mark(worktree).exists() else [worktree.path]
        registry.release(repository, idle)
