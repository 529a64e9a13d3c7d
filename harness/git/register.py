"""The repository's list of our worktrees, and the ref that keeps what each one stands on from `git gc`."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from harness.core.ids import Sha, digest
from harness.git.objects import anonymous
from harness.git.public_refs import SYMBOLIC
from harness.git.ref_locks import ready_to_write
from harness.git.repository import Repository
from harness.git.signpost import put_signpost
from harness.process.files import write_atomically

REFS = "refs/harness/worktrees/"
_BRANCHES = (b"refs/heads/", b"refs/remotes/")


def enter(repository: Repository, worktree: Path) -> None:
    """Let each find the other. The list still names a worktree after the repository or the home has been moved."""
    if not (entry := _folder(repository) / _name(worktree)).exists():
        write_atomically(entry, os.fsencode(worktree))
    put_signpost(worktree, repository.top, repository.common_dir)


def list_paths(repository: Repository) -> list[Path]:
    found = []
    for entry in sorted(_folder(repository).glob("[!.]*")):
        with suppress(FileNotFoundError):
            found.append(Path(os.fsdecode(entry.read_bytes())))
    return found


def strike(repository: Repository, worktree: Path) -> None:
    release(repository, [worktree])
    (_folder(repository) / _name(worktree)).unlink(missing_ok=True)


def hold(repository: Repository, worktree: Path, commit: Sha, refs: Mapping[bytes, bytes]) -> None:
    """Put the commit and the branches that a worktree is given under one ref, in place of those of its last use."""
    tips = {value for name, value in refs.items() if name.startswith(_BRANCHES) and not value.startswith(SYMBOLIC)}
    if others := sorted({Sha(tip.decode()) for tip in tips} - {commit}):
        objects, message = repository.objects, b"What a worktree stands on\n"
        commit = objects.commit(objects.tree(commit), [commit, *others], anonymous(at=946684800), message)
    with ready_to_write(repository.common_dir, repository.state, ref := REFS + _name(worktree)):
        repository.objects.point(ref, commit)


def release(repository: Repository, worktrees: Collection[Path]) -> None:
    """Drop their refs. If a lock of the owner's is in the way, the next run does."""
    if worktrees:
        orders = "".join(f"delete {REFS}{_name(worktree)}\n" for worktree in worktrees)
        repository.git.attempt("update-ref", "--stdin", stdin=orders.encode())


def _folder(repository: Repository) -> Path:
    return repository.state / "worktrees"


def _name(worktree: Path) -> str:
    return digest(ascii(str(worktree)))[:16]
