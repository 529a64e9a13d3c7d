"""Passes commits and files between machines, through refs on the remote."""

import logging
import time
from collections.abc import Collection, Mapping

from harness.model.base.errors import Broken, Refused
from harness.model.base.ids import Sha
from harness.system.git import remote as remotes
from harness.system.git.command import REMOTE_TIMEOUT, decode_output, summarize_stderr
from harness.system.git.refs import MODULE_REFS
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock

_LOG = logging.getLogger(__name__)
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
        except Broken as error:
            if pause is None:
                raise
            _LOG.info("pushing %s again: %s", refs[0], error.message)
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
        wanted.append(f"{MODULE_REFS}/*")  # They may pin commits of submodules that are nowhere else.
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


class MachineRef:
    """A remote ref in which each machine has its own folder, so that no two edit the same file."""

    def __init__(self, repository: Repository, remote: str, ref: str) -> None:
        self._repository, self._remote, self._ref = repository, remote, ref

    def fetch(self) -> Sha | None:
        """Fetch the ref and return its commit, or None if nothing has been put there yet."""
        with Lock.wait_for(self._repository.state / "shelf.lock"):
            exists = remotes.fetch_refs(self._repository, self._remote, f"+{self._ref}:{self._ref}", may_lack=True)
            return self._repository.objects.find(self._ref) if exists else None

    def sizes(self, commit: Sha) -> dict[str, int]:
        entries = self._repository.git.records("ls-tree", "-r", "-l", "-z", commit)
        described = (decode_output(entry).partition("\t") for entry in entries)
        return {path: int(about.split()[3]) for about, _, path in described if about.startswith("100")}

    def put(self, files: Mapping[str, bytes], message: str) -> bool:
        """Commit and push these files, and return whether that changed anything.

        Losing a race only means adding the same files to a newer commit.
        """
        repository = self._repository
        for _ in range(10):
            tip = self.fetch()
            old = repository.objects.tree(tip) if tip else repository.git.sha("mktree")
            if (tree := repository.with_files(old, files)) == old:
                return False
            commit = repository.commit(tree, [tip] if tip else [], message)
            result = repository.here.attempt(
                *remotes.PUSH, "--", self._remote, f"{commit}:{self._ref}", timeout=REMOTE_TIMEOUT
            )
            if not result.returncode:
                return True
            if self.fetch() == tip:
                break
        output = summarize_stderr(result.stdout + result.stderr)
        raise Refused("git.push-refused", f"{self._remote} did not take {self._ref}: {output}.", "try again")
