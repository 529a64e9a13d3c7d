"""Reads and merges trees in process. It descends only into folders that differ, so a repository's size hardly counts.

Each function raises where it cannot be sure of git's own answer, and git is then asked.
"""

import stat
from collections.abc import Iterator

import pygit2

_WIDEST = 2000
"""Entries in one folder. Past that, starting git is quicker."""


class NeedsGit(Exception):
    """The answer cannot be trusted in process, so git must be asked."""


def find_entry(root: pygit2.Object, path: str) -> pygit2.Object | None:
    """Return the entry at a path, or None only if it is certainly absent.

    It raises for a link on the way, or an object that a partial clone lacks.
    """
    for name in path.split("/"):
        if name in ("", ".", ".."):
            raise NeedsGit
        tree = root.peel(pygit2.Tree)
        if name not in tree:
            return None
        root = tree[name]
    return root


def read_content(file: pygit2.Object | None) -> bytes:
    if file is None or not stat.S_ISREG(file.filemode or 0):
        raise NeedsGit
    return file.read_raw()


def diff_paths(old: pygit2.Tree | None, new: pygit2.Tree | None) -> Iterator[bytes]:
    """Yield the paths that differ, other than folders, in no order."""
    before, after = _read_entries(old), _read_entries(new)
    for name in before.keys() | after.keys():
        sides = before.get(name), after.get(name)
        if not _is_same(*sides):
            folders = [side if isinstance(side, pygit2.Tree) else None for side in sides]
            if any(side is not folder for side, folder in zip(sides, folders, strict=True)):
                yield name
            yield from (name + b"/" + path for path in diff_paths(*folders))


def list_added_objects(old: pygit2.Tree | None, new: pygit2.Tree) -> Iterator[pygit2.Oid]:
    """Yield `new` itself, and each folder and file beneath it that `old` does not have in the same place."""
    yield new.id
    before = _read_entries(old)
    for name, after in _read_entries(new).items():
        if not _is_same(was := before.get(name), after):
            if isinstance(after, pygit2.Tree):
                yield from list_added_objects(was if isinstance(was, pygit2.Tree) else None, after)
            else:
                yield after.id


def union(library: pygit2.Repository, base: pygit2.Tree, ours: pygit2.Tree, theirs: pygit2.Tree) -> pygit2.Oid:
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
                raise NeedsGit
            merged.insert(name.decode(), union(library, was, one, other), pygit2.enums.FileMode.TREE)
        elif other is None:
            merged.remove(name.decode())
        else:
            merged.insert(name.decode(), other.id, other.filemode or 0)
    if not len(merged):
        raise NeedsGit
    return merged.write()


def _read_entries(tree: pygit2.Tree | None) -> dict[bytes, pygit2.Object]:
    if tree is not None and len(tree) > _WIDEST:
        raise NeedsGit
    return {each.raw_name or b"": each for each in tree or ()}


def _is_same(one: pygit2.Object | None, other: pygit2.Object | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.id == other.id and one.filemode == other.filemode
