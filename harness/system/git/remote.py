"""A target on a remote: fetching it, and moving it from one exact commit to another together with its receipts."""

import os
from collections.abc import Callable, Sequence
from subprocess import CompletedProcess

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.model.base.text import one_line
from harness.system.git import large_files, notes
from harness.system.git.command import FETCH, PATIENCE, complaint, decoded
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock

_FENCE = "refs/harness/fence"
PUSH = ("push", "--porcelain", "--no-follow-tags", "--no-recurse-submodules")


class Unreachable(Broken):
    def __init__(self, remote: str, stderr: bytes) -> None:
        message = f"{remote} cannot be reached: {complaint(stderr).rstrip('.')}."
        super().__init__("git.unreachable", message, f"try `git fetch {remote}`")


def tracking_ref(remote: str, branch: str) -> str:
    return f"refs/remotes/{remote}/{branch}"


def fetch(repository: Repository, remote: str, branch: str) -> Sha | None:
    """None if the remote has no such branch."""
    ref = tracking_ref(remote, branch)
    with turn(repository) as lock:
        exists = fetch_refs(repository, remote, f"+refs/heads/{branch}:{ref}", holding=[lock], may_lack=True)
    return repository.objects.find(ref) if exists else None


def fetch_refs(
    repository: Repository, remote: str, *refspecs: str, holding: Sequence[Lock] = (), may_lack: bool = False
) -> bool:
    """False if the remote lacks one, and it `may_lack` that."""
    result = repository.here.holding(*holding).attempt(*FETCH, remote, *refspecs, timeout=PATIENCE)
    if result.returncode and not (may_lack and b"couldn't find remote ref" in result.stderr):
        raise Unreachable(remote, result.stderr)
    return not result.returncode


def tips(repository: Repository, remote: str, refs: Sequence[str]) -> dict[str, Sha]:
    """Those of these refs that the remote has, asked at this moment."""
    result = repository.here.attempt("ls-remote", "--", remote, *refs, timeout=PATIENCE)
    if result.returncode:
        raise Unreachable(remote, result.stderr)
    return {ref: Sha(sha) for sha, ref in map(str.split, decoded(result.stdout).splitlines()) if ref in refs}


def push(
    repository: Repository, remote: str, branch: str, old: Sha | None, new: Sha, lead: Callable[[], None] | None = None
) -> str | None:
    """Returns what the remote objected to, if anything. If no answer came, only a fetch can show whether it moved.

    With no `old`, the branch must not exist. `lead` raises unless this is still the controller.
    """
    ref = f"refs/heads/{branch}"
    leases, refs = [f"--force-with-lease={ref}:{old or ''}"], [f"{new}:{ref}"]
    with turn(repository) as lock:
        push_large_files(repository, remote, new)
        if lead:
            lease, refspec = _moving_the_fence(repository, remote, lead)
            leases, refs = [*leases, lease], [*refs, refspec]
        return _with_receipts(repository, remote, lock, leases, refs)


def fence_off(repository: Repository, remote: str, lead: Callable[[], None]) -> None:
    """After this, no push that an earlier controller has begun can succeed."""
    for _ in range(3):  # Such a push may get in first.
        lease, refspec = _moving_the_fence(repository, remote, lead)
        result = repository.here.attempt(*PUSH, lease, "--", remote, refspec, timeout=PATIENCE)
        if not (why := _objection(remote, result)):
            return
    raise Unreachable(remote, f"it refused {_FENCE}: {why}".encode())


def _moving_the_fence(repository: Repository, remote: str, lead: Callable[[], None]) -> tuple[str, str]:
    """The fence is read before `lead` is asked, so a controller that takes over after that makes the push fail."""
    seen = tips(repository, remote, [_FENCE]).get(_FENCE, "")
    new = repository.commit(repository.git.sha("mktree"), [], f"The fence of a controller, {os.urandom(16).hex()}")
    lead()
    return f"--force-with-lease={_FENCE}:{seen}", f"{new}:{_FENCE}"


def push_refs(repository: Repository, remote: str, refspecs: Sequence[str]) -> str | None:
    return _objection(remote, repository.here.attempt(*PUSH, "--", remote, *refspecs, timeout=PATIENCE))


def push_receipts(repository: Repository, remote: str) -> str | None:
    with turn(repository) as lock:
        return _with_receipts(repository, remote, lock, [], [])


def create(repository: Repository, remote: str, ref: str, commit: Sha) -> str | None:
    """Of any number who try, the remote lets one create it. Returns its objection to the others."""
    lease = f"--force-with-lease={ref}:"
    result = repository.here.attempt(*PUSH, lease, "--", remote, f"{commit}:{ref}", timeout=PATIENCE)
    return _objection(remote, result)


def _with_receipts(repository: Repository, remote: str, lock: Lock, leases: list[str], refs: list[str]) -> str | None:
    for _ in range(5):  # Someone may push receipts in between, for another branch.
        notes.fetch(repository, remote)
        notes.merge(repository, remote)
        words = (*PUSH, "--atomic", *leases, "--", remote, *refs, f"{notes.REF}:{notes.REF}")
        refused = _refused(result := repository.here.holding(lock).attempt(*words, timeout=PATIENCE))
        lost_the_race = f"cannot lock ref '{notes.REF}'" in decoded(result.stderr)
        if not (refused and (lost_the_race or all(notes.REF in line and "\t[rejected]" in line for line in refused))):
            break
    return _objection(remote, result)


def _refused(result: CompletedProcess[bytes]) -> list[str]:
    refused = [line for line in decoded(result.stdout).splitlines() if line.startswith("!")]
    return [line for line in refused if "atomic" not in line.rpartition("\t")[2]] or refused


def _objection(remote: str, result: CompletedProcess[bytes]) -> str | None:
    if not (refused := _refused(result)) and result.returncode:
        raise Unreachable(remote, result.stderr)
    said = [line.removeprefix("remote:") for line in decoded(result.stderr).splitlines() if line.startswith("remote:")]
    return one_line(" ".join([refused[0].partition(":")[2], *said]), 500) if refused else None


def push_large_files(repository: Repository, remote: str, commit: str) -> None:
    """Git LFS would do this from a hook, and we run none."""
    large_files.put_back(repository)
    uses_lfs = (
        repository.git.attempt("grep", "-q", "filter=lfs", commit, "--", ":(glob)**/.gitattributes").returncode == 0
    )
    if (
        uses_lfs
        and (result := repository.here.attempt("lfs", "push", remote, commit, timeout=12 * PATIENCE)).returncode
    ):
        raise Unreachable(remote, result.stderr)


def turn(repository: Repository) -> Lock:
    """Also waits out a push that an earlier process began."""
    return Lock.wait_for(repository.state / "remote.lock")
