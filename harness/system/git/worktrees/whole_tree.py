"""Our own git for the files of a worktree, which someone else may have written."""

from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess

from harness.model.base.ids import FORGE_LIMIT
from harness.system.git.command import Git
from harness.system.git.worktrees.pipes import watching_for_pipes


@dataclass(frozen=True)
class WholeTree(Git):
    """The common git folder is also the owner's checkout's, and holds their sparse-checkout patterns."""

    filters: tuple[str, ...] = ()
    exposed: tuple[Path, ...] = ()
    """The folders that someone else could write."""

    def attempt(self, *args: str, stdin: bytes = b"", timeout: float | None = None) -> CompletedProcess[bytes]:
        with watching_for_pipes(*self.exposed):
            return super().attempt(*args, stdin=stdin, timeout=timeout)

    def argv(self, *args: str) -> list[str]:
        own = ("core.sparseCheckout=false", "index.sparse=false", f"core.bigFileThreshold={FORGE_LIMIT}", *self.filters)
        return super().argv(*(word for setting in own for word in ("-c", setting)), *args)
