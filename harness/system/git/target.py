"""Moves a branch from one exact commit to another, without disturbing anyone who has it checked out."""

import time

from harness.model.base.ids import Sha
from harness.system.git import large_files
from harness.system.git.command import Git, make_git_environment, summarize_stderr
from harness.system.git.journal import Move, get_journal_path, undo_move, write_journal
from harness.system.git.obstacles import CheckoutState
from harness.system.git.refs import has_reftable
from harness.system.git.repository import Repository
from harness.system.process.detach import detach
from harness.system.process.disk import find_full_disk
from harness.system.process.lock import Lock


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
        if failure := undo_move(repository):
            return failure
        write_journal(repository, Move(ref, old, new, str(git.git_dir), str(git.work_tree) if checkout else None))
        if checkout:
            request = {"ref": ref, "old": old, "new": new, "reftable": reftable, "message": message}
            error = _run_mover(repository, checkout, lock, request, old, new)
        else:
            result = git.holding(lock).attempt("update-ref", "-m", message, ref, new, old)
            error = summarize_stderr(result.stderr) if result.returncode else None
        if error is None:
            get_journal_path(repository).unlink()
            return None
        if place := find_full_disk(git.work_tree or git.git_dir, repository.common_dir):
            error = f"the disk that holds {place} has too little room"
        failure = undo_move(repository, has_filled_disk=place is not None)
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
    return summarize_stderr(log.read_bytes()) if failed else None
