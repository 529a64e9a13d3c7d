"""Fetches a target on a remote, and moves it from one exact commit to another together with its receipts."""

import os
from collections.abc import Callable, Sequence
from subprocess import CompletedProcess

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.model.base.text import one_line
from harness.system.git import large_files, notes
from harness.system.git.command import FETCH, REMOTE_TIMEOUT, decode_output, summarize_stderr
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock

_FENCE = "refs/harness/fence"
PUSH = ("push", "--porcelain", "--no-follow-tags", "--no-recurse-submodules")


class Unreachable(Broken):
    def __init__(self, remote: str, stderr: bytes) -> None:
        message = f"{remote} cannot be reached: {summarize_stderr(stderr).rstrip('.')}."
        super().__init__("git.unreachable", message, f"try `git fetch {remote}`")


def get_tracking_ref(remote: str, branch: str) -> str:
    return f"refs/remotes/{remote}/{branch}"


def fetch(repository: Repository, remote: str, branch: str) -> Sha | None:
    """Fetch a branch and return its commit, or None if the remote has no such branch."""
    ref = get_tracking_ref(remote, branch)
    with lock_remote(repository) as lock:
        exists = fetch_refs(repository, remote, f"+refs/heads/{branch}:{ref}", holding=[lock], may_lack=True)
    return repository.objects.find(ref) if exists else None


def fetch_refs(
    repository: Repository, remote: str, *refspecs: str, holding: Sequence[Lock] = (), may_lack: bool = False
) -> bool:
    """Fetch these refspecs. Return False if the remote lacks one and `may_lack` is set; raise on other failures."""
    result = repository.here.holding(*holding).attempt(*FETCH, remote, *refspecs, timeout=REMOTE_TIMEOUT)
    if result.returncode and not (may_lack and b"couldn't find remote ref" in result.stderr):
        raise Unreachable(remote, result.stderr)
    return not result.returncode


def list_tips(repository: Repository, remote: str, refs: Sequence[str]) -> dict[str, Sha]:
    """Ask the remote where these refs are now. Those that it lacks are left out."""
    result = repository.here.attempt("ls-remote", "--", remote, *refs, timeout=REMOTE_TIMEOUT)
    if result.returncode:
        raise Unreachable(remote, result.stderr)
    return {ref: Sha(sha) for sha, ref in map(str.split, decode_output(result.stdout).splitlines()) if ref in refs}


def push(
    repository: Repository,
    remote: str,
    branch: str,
    old: Sha | None,
    new: Sha,
    check_leadership: Callable[[], None] | None = None,
) -> str | None:
    """Move a branch from `old` to `new`, with the receipts, and return the remote's objection, if any.

    If no answer came, only a fetch can show whether it moved. With no `old`, the branch must not exist.
    `check_leadership` raises unless this is still the controller.
    """
    ref = f"refs/heads/{branch}"
    leases, refs = [f"--force-with-lease={ref}:{old or ''}"], [f"{new}:{ref}"]
    with lock_remote(repository) as lock:
        push_large_files(repository, remote, new)
        if check_leadership:
            lease, refspec = _prepare_fence_move(repository, remote, check_leadership)
            leases, refs = [*leases, lease], [*refs, refspec]
        return _push_with_receipts(repository, remote, lock, leases, refs)


def fence_off(repository: Repository, remote: str, check_leadership: Callable[[], None]) -> None:
    """Move the fence ref, so that no push that an earlier controller has begun can succeed."""
    for _ in range(3):  # Such a push may get in first.
        lease, refspec = _prepare_fence_move(repository, remote, check_leadership)
        if not (why := push_refs(repository, remote, [refspec], lease)):
            return
    raise Unreachable(remote, f"it refused {_FENCE}: {why}".encode())


def _prepare_fence_move(repository: Repository, remote: str, check_leadership: Callable[[], None]) -> tuple[str, str]:
    """Return the lease option and the refspec that move the fence.

    The fence is read before leadership is checked, so a controller that takes over after that makes the push fail.
    """
    seen = list_tips(repository, remote, [_FENCE]).get(_FENCE, "")
    new = repository.commit(repository.git.sha("mktree"), [], f"The fence of a controller, {os.urandom(16).hex()}")
    check_leadership()
    return f"--force-with-lease={_FENCE}:{seen}", f"{new}:{_FENCE}"


def push_refs(repository: Repository, remote: str, refspecs: Sequence[str], *options: str) -> str | None:
    """Push these refspecs, and return the remote's objection, if any."""
    result = repository.here.attempt(*PUSH, *options, "--", remote, *refspecs, timeout=REMOTE_TIMEOUT)
    return _read_objection(remote, result)


def push_receipts(repository: Repository, remote: str) -> str | None:
    """Push the receipts alone, and return the remote's objection, if any."""
    with lock_remote(repository) as lock:
        return _push_with_receipts(repository, remote, lock, [], [])


def create(repository: Repository, remote: str, ref: str, commit: Sha) -> str | None:
    """Create a ref that must not exist, and return the remote's objection, if any.

    Of any number who try, the remote lets only one succeed.
    """
    return push_refs(repository, remote, [f"{commit}:{ref}"], f"--force-with-lease={ref}:")


def _push_with_receipts(
    repository: Repository, remote: str, lock: Lock, leases: list[str], refs: list[str]
) -> str | None:
    for _ in range(5):  # Someone may push receipts in between, for another branch.
        notes.fetch(repository, remote)
        notes.merge(repository, remote)
        command = (*PUSH, "--atomic", *leases, "--", remote, *refs, f"{notes.REF}:{notes.REF}")
        refused = _find_refused_refs(result := repository.here.holding(lock).attempt(*command, timeout=REMOTE_TIMEOUT))
        lost_the_race = f"cannot lock ref '{notes.REF}'" in decode_output(result.stderr)
        if not (refused and (lost_the_race or all(notes.REF in line and "\t[rejected]" in line for line in refused))):
            break
    return _read_objection(remote, result)


def _find_refused_refs(result: CompletedProcess[bytes]) -> list[str]:
    refused = [line for line in decode_output(result.stdout).splitlines() if line.startswith("!")]
    return [line for line in refused if "atomic" not in line.rpartition("\t")[2]] or refused


def _read_objection(remote: str, result: CompletedProcess[bytes]) -> str | None:
    if not (refused := _find_refused_refs(result)) and result.returncode:
        raise Unreachable(remote, result.stderr)
    lines = decode_output(result.stderr).splitlines()
    messages = [line.removeprefix("remote:") for line in lines if line.startswith("remote:")]
    return one_line(" ".join([refused[0].partition(":")[2], *messages]), 500) if refused else None


def push_large_files(repository: Repository, remote: str, commit: str) -> None:
    """Push a commit's LFS content. Git LFS would do this from a hook, and we run none."""
    large_files.put_back(repository)
    if repository.git.attempt("grep", "-q", "filter=lfs", commit, "--", ":(glob)**/.gitattributes").returncode:
        return
    if (result := repository.here.attempt("lfs", "push", remote, commit, timeout=12 * REMOTE_TIMEOUT)).returncode:
        raise Unreachable(remote, result.stderr)


def lock_remote(repository: Repository) -> Lock:
    """Take the lock for talking to the remote, which also waits out a push that an earlier process began."""
    return Lock.wait_for(repository.state / "remote.lock")
