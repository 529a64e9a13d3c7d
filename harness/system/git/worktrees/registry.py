"""Keeps the repository's list of our worktrees, and the refs that protect their commits from `git gc`."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha, digest
from harness.system.git.objects import FIXED_DATE, make_anonymous_headers
from harness.system.git.pruning import is_about_missing_object, wait_for_gc
from harness.system.git.refs import SYMBOLIC
from harness.system.git.repository import Repository
from harness.system.git.worktrees.project_link import write_project_link
from harness.system.process.files import write_atomically

REFS = "refs/harness/worktrees/"
_MAX_PARENTS = 100
_TRIES = 3
"""The owner's `git gc --prune=now` may take the joining commit before its ref is there."""
_BRANCHES = (b"refs/heads/", b"refs/remotes/")


def register(repository: Repository, worktree: Path) -> None:
    """Add a worktree to the list, and link it back to the repository.

    The list still names a worktree after the repository or the home has been moved.
    """
    if not (entry := _get_folder(repository) / _make_name(worktree)).exists():
        write_atomically(entry, os.fsencode(worktree))
    write_project_link(worktree, repository.top, repository.common_dir)


def list_paths(repository: Repository) -> list[Path]:
    found = []
    for entry in sorted(_get_folder(repository).glob("[!.]*")):
        with suppress(FileNotFoundError):
            found.append(Path(os.fsdecode(entry.read_bytes())))
    return found


def unregister(repository: Repository, worktree: Path) -> None:
    """Take a worktree off the list, and drop its ref."""
    release(repository, [worktree])
    (_get_folder(repository) / _make_name(worktree)).unlink(missing_ok=True)


def hold(repository: Repository, worktree: Path, commit: Sha, refs: Mapping[bytes, bytes]) -> None:
    """Put the commit and the branches that a worktree is given under one ref, in place of those of its last use."""
    named = (value for name, value in refs.items() if name.startswith(_BRANCHES) and not value.startswith(SYMBOLIC))
    tips = repository.objects.peel({Sha(value.decode()) for value in named}).values()
    others, ref = sorted(set(filter(None, tips)) - {commit}), REFS + _make_name(worktree)
    for tries_left in reversed(range(_TRIES)):
        try:
            holder = _join(repository, commit, others)
            with repository.prepare_ref_write(ref):
                repository.objects.point(ref, holder)
            if others and wait_for_gc(repository.common_dir):
                _join(repository, commit, others)
            return
        except Broken as error:
            if not (tries_left and is_about_missing_object(error)):
                raise


def _join(repository: Repository, first: Sha, others: Sequence[Sha]) -> Sha:
    """Make a commit with all of these in its history. Many are joined in groups, most of which stay the same."""
    if len(others) > _MAX_PARENTS:
        groups = (list(group) for _, group in groupby(others, key=lambda commit: commit[0]))
        others = [_commit_on(repository, group) for group in groups]
    return _commit_on(repository, [first, *others])


def _commit_on(repository: Repository, parents: Sequence[Sha]) -> Sha:
    if len(parents) == 1:
        return parents[0]
    tree, headers = repository.objects.tree(parents[0]), make_anonymous_headers(at=FIXED_DATE)
    return repository.objects.commit(tree, parents, headers, b"What a worktree stands on\n")


def release(repository: Repository, worktrees: Collection[Path]) -> None:
    """Drop these worktrees' refs. If a lock of the owner's is in the way, the next run does."""
    if worktrees:
        deletions = "".join(f"delete {REFS}{_make_name(worktree)}\n" for worktree in worktrees)
        repository.git.attempt("update-ref", "--stdin", stdin=deletions.encode())


def _get_folder(repository: Repository) -> Path:
    return repository.state / "worktrees"


def _make_name(worktree: Path) -> str:
    return digest(ascii(str(worktree)))[:16]
