"""A target on a remote: fetching it, and moving it from one exact commit to another together with its receipts."""

from harness.core.errors import Broken
from harness.core.ids import Sha
from harness.core.text import one_line
from harness.git import notes
from harness.git.command import FETCH, PATIENCE, complaint, decoded
from harness.git.repository import Repository
from harness.process.lock import Lock


class Unreachable(Broken):
    def __init__(self, remote: str, stderr: bytes) -> None:
        message = f"{remote} cannot be reached: {complaint(stderr).rstrip('.')}."
        super().__init__("git.unreachable", message, f"try `git fetch {remote}`")


def tracking_ref(remote: str, branch: str) -> str:
    return f"refs/remotes/{remote}/{branch}"


def fetch(repository: Repository, remote: str, branch: str) -> Sha | None:
    """None if the remote has no such branch."""
    with _turn(repository) as lock:
        refspec = f"+refs/heads/{branch}:{tracking_ref(remote, branch)}"
        result = repository.here.holding(lock).attempt(*FETCH, remote, refspec, timeout=PATIENCE)
    if b"couldn't find remote ref" in result.stderr:
        return None
    if result.returncode:
        raise Unreachable(remote, result.stderr)
    return repository.objects.find(tracking_ref(remote, branch))


def push(repository: Repository, remote: str, branch: str, old: Sha, new: Sha) -> str | None:
    """Returns what the remote objected to, if anything. If no answer came, only a fetch can show whether it moved."""
    ref = f"refs/heads/{branch}"
    options = (
        "--porcelain",
        "--atomic",
        "--no-follow-tags",
        "--no-recurse-submodules",
        f"--force-with-lease={ref}:{old}",
    )
    with _turn(repository) as lock:
        git = repository.here.holding(lock)
        _push_large_files(repository, remote, new)
        for _ in range(5):  # Someone may push receipts in between, for another branch.
            notes.fetch(repository, remote)
            notes.merge(repository, remote)
            result = git.attempt(
                "push", *options, "--", remote, f"{new}:{ref}", f"{notes.REF}:{notes.REF}", timeout=PATIENCE
            )
            refused = [line for line in decoded(result.stdout).splitlines() if line.startswith("!")]
            refused = [line for line in refused if "atomic" not in line.rpartition("\t")[2]] or refused
            if not refused or not all(notes.REF in line and "\t[rejected]" in line for line in refused):
                break
    if result.returncode and not refused:
        raise Unreachable(remote, result.stderr)
    said = [line.removeprefix("remote:") for line in decoded(result.stderr).splitlines() if line.startswith("remote:")]
    return one_line(" ".join([refused[0].partition(":")[2], *said]), 500) if refused else None


def _push_large_files(repository: Repository, remote: str, commit: Sha) -> None:
    """Git LFS would do this from a hook, and we run none."""
    uses_lfs = (
        repository.git.attempt("grep", "-q", "filter=lfs", commit, "--", ":(glob)**/.gitattributes").returncode == 0
    )
    if (
        uses_lfs
        and (result := repository.here.attempt("lfs", "push", remote, commit, timeout=12 * PATIENCE)).returncode
    ):
        raise Unreachable(remote, result.stderr)


def _turn(repository: Repository) -> Lock:
    """Also waits out a push that an earlier process began."""
    return Lock.wait_for(repository.state / "remote.lock")
