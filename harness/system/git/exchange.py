"""Passes commits between machines that share a ledger, through the remote, under the refs that keep them."""

import time
from collections.abc import Collection

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.system.git import module_packs
from harness.system.git import remote as remotes
from harness.system.git.command import REMOTE_TIMEOUT
from harness.system.git.repository import Repository

KEPT = tuple(f"refs/harness/{kind}/*" for kind in ("tasks", "checked", "preview", "pulls", "modules"))


def share(repository: Repository, remote: str, *refs: str) -> None:
    """Push these refs and their large files to the remote, trying up to three times."""
    for pause in (0.2, 1, None):  # Another machine may be pushing the very same ref.
        try:
            for ref in (ref for ref in refs if "*" not in ref):
                remotes.push_large_files(repository, remote, ref)
            if not (why := remotes.push_refs(repository, remote, [f"+{ref}:{ref}" for ref in refs])):
                return
            raise Broken("git.refused", f"{remote} refused {refs[0]}: {why}.", "let it take refs under refs/harness/")
        except Broken:
            if pause is None:
                raise
            time.sleep(pause)


def obtain(repository: Repository, remote: str, target: str, commits: Collection[Sha]) -> None:
    """Fetch those of these commits that are missing here.

    One that the remote lacks too is left for whatever needs it to report.
    """

    def missing() -> list[Sha]:
        return [commit for commit in commits if not repository.objects.find(f"{commit}^{{commit}}")]

    if not missing():
        return
    with remotes.lock_remote(repository) as lock:
        if not (wanted := [f"refs/harness/*/{commit[:12]}" for commit in missing()]):
            return
        wanted.append(f"{module_packs.REFS}/*")  # They may pin commits of submodules that are nowhere else.
        refspecs = [f"+refs/heads/{target}:{remotes.get_tracking_ref(remote, target)}", *(f"+{r}:{r}" for r in wanted)]
        remotes.fetch_refs(repository, remote, *refspecs, holding=[lock])


def check_remote_access(repository: Repository, remote: str, target: str) -> None:
    """Raise unless this machine can both fetch from the remote and push to it."""
    tip = remotes.fetch(repository, remote, target)
    result = repository.here.attempt(
        "push", "--dry-run", "--", remote, f"{tip}:refs/harness/probe", timeout=REMOTE_TIMEOUT
    )
    if tip and result.returncode:
        raise remotes.Unreachable(remote, result.stderr)


def obtain_all(repository: Repository, remote: str) -> None:
    """Fetch every ref that machines share."""
    with remotes.lock_remote(repository) as lock:
        remotes.fetch_refs(repository, remote, *(f"+{ref}:{ref}" for ref in KEPT), holding=[lock])
