"""Reads and writes a remote ref in which each machine has its own folder, so that no two edit the same file."""

from collections.abc import Mapping

from harness.model.base.errors import Refused
from harness.model.base.ids import Sha
from harness.system.git.command import REMOTE_TIMEOUT, decode_output, summarise_stderr
from harness.system.git.remote import PUSH, fetch_refs
from harness.system.git.repository import Repository
from harness.system.process.lock import Lock


class MachineRef:
    def __init__(self, repository: Repository, remote: str, ref: str) -> None:
        self._repository, self._remote, self._ref = repository, remote, ref

    def fetch(self) -> Sha | None:
        """Fetch the ref and return its commit, or None if nothing has been put there yet."""
        with Lock.wait_for(self._repository.state / "shelf.lock"):
            exists = fetch_refs(self._repository, self._remote, f"+{self._ref}:{self._ref}", may_lack=True)
            return self._repository.objects.find(self._ref) if exists else None

    def sizes(self, commit: Sha) -> dict[str, int]:
        entries = self._repository.git.run("ls-tree", "-r", "-l", "-z", commit).split(b"\0")[:-1]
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
            result = repository.here.attempt(*PUSH, "--", self._remote, f"{commit}:{self._ref}", timeout=REMOTE_TIMEOUT)
            if not result.returncode:
                return True
            if self.fetch() == tip:
                break
        said = summarise_stderr(result.stdout + result.stderr)
        raise Refused("git.push-refused", f"{self._remote} did not take {self._ref}: {said}.", "try again")
