"""Does in process what libgit2 can be trusted with. A method that raises has changed nothing, and git is asked.

Trees are compared and merged by descending only into folders that differ, so a repository's size hardly counts.
"""

import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import pygit2

from harness.model.base.ids import Sha
from harness.system.git.command import decode_output

_UNSUPPORTED = ("core.sharedRepository", "core.fsync", "core.fsyncObjectFiles")
"""Settings for how files are written, which libgit2 would not obey as git does."""
_MAX_SEARCH_BYTES, _MAX_COMMITS = 8 * 2**20, 100

pygit2.settings.cache_max_size(8 * 2**20)  # Or a long run keeps up to 256 MB of trees that it is done with.
_MAX_TREE_ENTRIES = 2000
"""Entries in one folder. Past that, starting git is quicker."""


class Libgit2:
    """The in-process side of `Objects`, which documents its methods."""

    def __init__(self, git_dir: Path) -> None:
        self._reading = pygit2.Repository(git_dir)
        self._may_write = not any(setting in self._reading.config for setting in _UNSUPPORTED)

    @property
    def _writing(self) -> pygit2.Repository:
        if not self._may_write:
            raise _NeedsGit
        return self._reading

    def find(self, name: str) -> Sha | None:
        revision, _, path = name.partition(":")
        found = self._reading.revparse_single(revision)
        entry = _find_entry(found, path) if path else found
        return None if entry is None else Sha(str(entry.id))

    def peel(self, name: Sha) -> Sha | None:
        with suppress(KeyError, ValueError):
            return Sha(str(self._reading[name].peel(pygit2.Commit).id))
        return None

    def file(self, commit: str, path: str) -> bytes | None:
        entry = _find_entry(self._read_tree(commit), path)
        return None if entry is None else _read_content(entry)

    def entry(self, commit: Sha, path: str) -> tuple[int, bytes | None]:
        entry = _find_entry(self._read_tree(commit), path)
        return (0, None) if entry is None else (entry.filemode or 0, _read_content(entry))

    def read_commits(self, base: Sha, tip: Sha) -> dict[Sha, bytes]:
        """Read a short line of commits that has no merge, and stands on `base` itself."""
        found: dict[Sha, bytes] = {}
        while tip != base:
            commit = self._reading[tip].peel(pygit2.Commit)
            if len(commit.parent_ids) != 1 or len(found) > _MAX_COMMITS:
                raise _NeedsGit
            found[tip], tip = commit.read_raw(), Sha(str(commit.parent_ids[0]))
        return found

    def lacks(self, tree: Sha, paths: Sequence[str], needles: Sequence[bytes]) -> bool:
        if sum(self.sizes(tree, paths).values()) > _MAX_SEARCH_BYTES:
            raise _NeedsGit
        contents = (_read_content(_find_entry(self._read_tree(tree), path)) for path in paths)
        return not any(needle in content for content in contents for needle in needles)

    def sizes(self, commit: Sha, paths: Sequence[str]) -> dict[str, int]:
        entries = {path: _find_entry(self._read_tree(commit), path) for path in paths}
        files = {path: each for path, each in entries.items() if isinstance(each, pygit2.Blob)}
        return {path: self._reading.odb.read_header(each.id)[1] for path, each in files.items()}

    def changed(self, old: Sha, new: Sha) -> list[str]:
        return [decode_output(path) for path in sorted(_diff_paths(self._read_tree(old), self._read_tree(new)))]

    def is_all_loose(self, commit: Sha) -> bool:
        """Tell whether all that a commit adds to its first parent is on disk as loose objects.

        The disk itself is asked, since libgit2 may remember an object that has been deleted.
        """
        found = self._reading.revparse_single(commit).peel(pygit2.Commit)
        ids = (str(id) for id in (found.id, *_list_added_objects(found.parents[0].tree, found.tree)))
        return all(Path(self._reading.path, "objects", id[:2], id[2:]).exists() for id in ids)

    def union(self, base: Sha, ours: Sha, theirs: Sha) -> Sha:
        return Sha(str(_union(self._writing, *map(self._read_tree, (base, ours, theirs)))))

    def store_commit(self, text: bytes) -> Sha:
        return Sha(str(self._writing.odb.write(pygit2.enums.ObjectType.COMMIT, text)))

    def point(self, ref: str, commit: Sha) -> None:
        self._writing.references.create(ref, pygit2.Oid(hex=commit), force=True)

    def _read_tree(self, revision: str) -> pygit2.Tree:
        return self._reading.revparse_single(revision).peel(pygit2.Tree)


class _NeedsGit(Exception):
    """The answer cannot be trusted in process, so git must be asked."""


def _find_entry(root: pygit2.Object, path: str) -> pygit2.Object | None:
    """Return the entry at a path, or None only if it is certainly absent.

    It raises for a link on the way, or an object that a partial clone lacks.
    """
    for name in path.split("/"):
        if name in ("", ".", ".."):
            raise _NeedsGit
        tree = root.peel(pygit2.Tree)
        if name not in tree:
            return None
        root = tree[name]
    return root


def _read_content(file: pygit2.Object | None) -> bytes:
    if file is None or not stat.S_ISREG(file.filemode or 0):
        raise _NeedsGit
    return file.read_raw()


def _diff_paths(old: pygit2.Tree | None, new: pygit2.Tree | None) -> Iterator[bytes]:
    """Yield the paths that differ, other than folders, in no order."""
    before, after = _read_entries(old), _read_entries(new)
    for name in before.keys() | after.keys():
        sides = before.get(name), after.get(name)
        if not _is_same(*sides):
            folders = [side if isinstance(side, pygit2.Tree) else None for side in sides]
            if any(side is not folder for side, folder in zip(sides, folders, strict=True)):
                yield name
            yield from (name + b"/" + path for path in _diff_paths(*folders))


def _list_added_objects(old: pygit2.Tree | None, new: pygit2.Tree) -> Iterator[pygit2.Oid]:
    """Yield `new` itself, and each folder and file beneath it that `old` does not have in the same place."""
    yield new.id
    before = _read_entries(old)
    for name, after in _read_entries(new).items():
        if not _is_same(was := before.get(name), after):
            if isinstance(after, pygit2.Tree):
                yield from _list_added_objects(was if isinstance(was, pygit2.Tree) else None, after)
            else:
                yield after.id


def _union(library: pygit2.Repository, base: pygit2.Tree, ours: pygit2.Tree, theirs: pygit2.Tree) -> pygit2.Oid:
    """Merge both sides' changes, if no file and no whole folder is changed by both.

    No rename or merge driver can then matter.
    """
    before, mine, yours = _read_entries(base), _read_entries(ours), _read_entries(theirs)
    merged = library.TreeBuilder(ours)
    for name in before.keys() | yours.keys():
        was, one, other = before.get(name), mine.get(name), yours.get(name)
        if _is_same(was, other):
            continue
        if not _is_same(was, one):
            if not (isinstance(was, pygit2.Tree) and isinstance(one, pygit2.Tree) and isinstance(other, pygit2.Tree)):
                raise _NeedsGit
            merged.insert(name.decode(), _union(library, was, one, other), pygit2.enums.FileMode.TREE)
        elif other is None:
            merged.remove(name.decode())
        else:
            merged.insert(name.decode(), other.id, other.filemode or 0)
    if not len(merged):
        raise _NeedsGit
    return merged.write()


def _read_entries(tree: pygit2.Tree | None) -> dict[bytes, pygit2.Object]:
    if tree is not None and len(tree) > _MAX_TREE_ENTRIES:
        raise _NeedsGit
    return {each.raw_name or b"": each for each in tree or ()}


def _is_same(one: pygit2.Object | None, other: pygit2.Object | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.id == other.id and one.filemode == other.filemode
