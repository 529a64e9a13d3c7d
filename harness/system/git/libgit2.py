"""Does in process what libgit2 can be trusted with. A method that raises has changed nothing, and git is asked."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pygit2

from harness.model.base.ids import Sha
from harness.system.git import trees
from harness.system.git.command import decode_output

_UNHEEDED = ("core.sharedRepository", "core.fsync", "core.fsyncObjectFiles")
"""Settings for how files are written, which libgit2 would not obey as git does."""
_MOST_READ = 8 * 2**20

pygit2.settings.cache_max_size(8 * 2**20)  # Or a long run keeps up to 256 MB of trees that it is done with.


class Libgit2:
    """The in-process side of `Objects`, which documents its methods."""

    def __init__(self, git_dir: Path) -> None:
        self._reading = pygit2.Repository(git_dir)
        self._may_write = not any(setting in self._reading.config for setting in _UNHEEDED)

    @property
    def _writing(self) -> pygit2.Repository:
        if not self._may_write:
            raise trees.NeedsGit
        return self._reading

    def find(self, name: str) -> Sha | None:
        revision, _, path = name.partition(":")
        found = self._reading.revparse_single(revision)
        entry = trees.find_entry(found, path) if path else found
        return None if entry is None else Sha(str(entry.id))

    def peel(self, name: Sha) -> Sha | None:
        with suppress(KeyError, ValueError):
            return Sha(str(self._reading[name].peel(pygit2.Commit).id))
        return None

    def file(self, commit: str, path: str) -> bytes | None:
        entry = trees.find_entry(self._read_tree(commit), path)
        return None if entry is None else trees.read_content(entry)

    def entry(self, commit: Sha, path: str) -> tuple[int, bytes | None]:
        entry = trees.find_entry(self._read_tree(commit), path)
        return (0, None) if entry is None else (entry.filemode or 0, trees.read_content(entry))

    def lacks(self, tree: Sha, paths: Sequence[str], needles: Sequence[bytes]) -> bool:
        if sum(self.sizes(tree, paths).values()) > _MOST_READ:
            raise trees.NeedsGit
        contents = (trees.read_content(trees.find_entry(self._read_tree(tree), path)) for path in paths)
        return not any(needle in content for content in contents for needle in needles)

    def sizes(self, commit: Sha, paths: Sequence[str]) -> dict[str, int]:
        entries = {path: trees.find_entry(self._read_tree(commit), path) for path in paths}
        files = {path: each for path, each in entries.items() if isinstance(each, pygit2.Blob)}
        return {path: self._reading.odb.read_header(each.id)[1] for path, each in files.items()}

    def changed(self, old: Sha, new: Sha) -> list[str]:
        return [decode_output(path) for path in sorted(trees.diff_paths(self._read_tree(old), self._read_tree(new)))]

    def is_all_loose(self, commit: Sha) -> bool:
        """Tell whether all that a commit adds to its first parent is on disk as loose objects.

        The disk itself is asked, since libgit2 may remember an object that has been deleted.
        """
        found = self._reading.revparse_single(commit).peel(pygit2.Commit)
        ids = (str(id) for id in (found.id, *trees.list_added_objects(found.parents[0].tree, found.tree)))
        return all(Path(self._reading.path, "objects", id[:2], id[2:]).exists() for id in ids)

    def union(self, base: Sha, ours: Sha, theirs: Sha) -> Sha:
        return Sha(str(trees.union(self._writing, *map(self._read_tree, (base, ours, theirs)))))

    def store_commit(self, text: bytes) -> Sha:
        return Sha(str(self._writing.odb.write(pygit2.enums.ObjectType.COMMIT, text)))

    def point(self, ref: str, commit: Sha) -> None:
        self._writing.references.create(ref, pygit2.Oid(hex=commit), force=True)

    def _read_tree(self, revision: str) -> pygit2.Tree:
        return self._reading.revparse_single(revision).peel(pygit2.Tree)
