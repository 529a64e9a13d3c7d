"""Merges commits in memory, without changing any checkout."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.model.base.ids import Sha
from harness.system.git import unions
from harness.system.git.command import Git, make_git_error, split_names
from harness.system.git.repository import Repository
from harness.system.git.worktrees import pool

_MARKERS = r"^(<{7,}|>{7,}) "


@dataclass(frozen=True)
class Merged:
    """The result of a merge."""

    tree: Sha
    """With conflict markers in it, if there were conflicts."""
    conflicts: tuple[str, ...] = ()
    regenerated: tuple[str, ...] = ()
    note: str | None = None


class Merger:
    """A merger of commits onto trees, under the attributes of one base commit."""

    def __init__(self, repository: Repository, worktrees: Path, base: Sha, leases: ExitStack) -> None:
        self._repository, self._worktrees, self._base, self._leases = repository, worktrees, base, leases

    def apply(self, tree: Sha, commit: Sha, started_from: Sha) -> Merged:
        """Return `tree`, plus what `commit` changed since `started_from`.

        The merge base is pinned by wrapping the tree in a commit on `started_from`. Left to find its own, git would
        bring back commits that the owner has since dropped from the target.
        """
        objects = self._repository.objects
        if tree == objects.tree(started_from):
            return Merged(objects.tree(commit))
        if union := objects.union(started_from, tree, commit):
            return Merged(union)
        ours = self._repository.commit(tree, [started_from], "The target, for one merge")
        command = ("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", ours, commit)
        result = self._at_base.attempt(*command)
        if not result.stdout:
            raise make_git_error(command, result)
        merged, *conflicts = split_names(result.stdout)
        return Merged(
            unions.keep_lines_out(self._repository, self._at_base, Sha(merged), (tree, started_from, commit)),
            tuple(conflicts or ["a renamed folder"]) if result.returncode else (),
        )

    @cached_property
    def _at_base(self) -> Git:
        """Git in a worktree at the base, since `merge-tree` takes attributes and merge drivers from its folder."""
        worktree, _ = self._leases.enter_context(pool.lease(self._repository, self._worktrees, "merge"))
        worktree.reset(self._base)
        return worktree.git


@contextmanager
def open_merger(repository: Repository, worktrees: Path, base: Sha) -> Iterator[Merger]:
    """Yield a merger, and afterwards release the worktree that it may have needed."""
    with ExitStack() as leases:
        yield Merger(repository, worktrees, base, leases)


def find_new_markers(repository: Repository, old: Sha, new: Sha, changed: Sequence[str]) -> list[str]:
    """Return the files that gained conflict markers."""
    if repository.objects.certainly_lack(new, changed, (b"<" * 7, b">" * 7)):
        return []

    def markers(tree: Sha, path: str) -> int:
        return repository.git.run("grep", "-ahE", _MARKERS, tree, "--", f":(literal){path}", ok=(0, 1)).count(b"\n")

    touched = repository.changed(old, new, f"-G{_MARKERS}", "--no-textconv")
    return [path for path in touched if markers(new, path) > markers(old, path)]
