"""Finds the files that git merges with its `union` driver, and keeps that driver from bringing back removed lines.

The driver settles a conflict by keeping all of both sides. So a line that was added beside another task's would carry
that other line along, after its task had been cancelled.
"""

import re
import stat
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.model.base.ids import Sha
from harness.system.git.command import Git, join_names, split_names
from harness.system.git.repository import Repository

_MARKER_SIZE = 71
_CONFLICT = re.compile(
    rb"(?ms)^<{%d}[^\n]*\n(.*?)^\|{%d}[^\n]*\n(.*?)^={%d}\r?\n(.*?)^>{%d}[^\n]*\n" % ((_MARKER_SIZE,) * 4)
)


def select_unions(git: Git, paths: Iterable[str], *options: str) -> list[str]:
    """Return those of the paths that have the attribute `merge=union`."""
    fields = split_names(
        git.run("check-attr", *options, "-z", "--stdin", "merge", stdin=join_names(map(str.encode, paths)))
    )
    return [path for path, driver in zip(fields[::3], fields[2::3], strict=True) if driver == "union"]


def select_unions_at(repository: Repository, commit: Sha, paths: Iterable[str]) -> list[str]:
    """Return those of the paths that have that attribute in a commit."""
    with tempfile.TemporaryDirectory() as scratch:
        git = Git(repository.common_dir, index=Path(scratch, "index"))
        git.run("read-tree", commit)
        return select_unions(git, paths, "--cached")


def keep_lines_out(repository: Repository, git: Git, merged: Sha, sides: tuple[Sha, Sha, Sha]) -> Sha:
    """Return a merged tree without the lines that our side removed and the union driver brought back.

    `sides` are ours, the base and theirs. `git` is where the merge took its attributes from.
    """
    changed = repository.changed(sides[0], merged)
    for path in select_unions(git, changed) if changed else ():
        mode, content = repository.objects.entry(merged, path)
        versions = _read_versions(repository, path, sides) if stat.S_ISREG(mode) else []
        is_text = len(versions) == len(sides) and not any(b"\0" in each for each in versions)
        has_removed = is_text and Counter(versions[1].splitlines()) - Counter(versions[0].splitlines())
        if has_removed and (redone := _merge_additions(git, versions)) != content:
            merged = repository.with_files(merged, {path: redone}, f"{mode:o}")
    return merged


def _read_versions(repository: Repository, path: str, sides: tuple[Sha, Sha, Sha]) -> list[bytes]:
    """Return a file's content on each side that has it, under its old name where one side has renamed it."""
    ours, base, theirs = sides
    names = [path]
    for side in (ours, theirs) if repository.objects.file(base, path) is None else ():
        fields = split_names(repository.diff(base, side, "-z", "--name-status", "--diff-filter=R"))
        names += [old for old, new in zip(fields[1::3], fields[2::3], strict=True) if new == path]
    found = ([each for name in names if (each := repository.objects.file(side, name)) is not None] for side in sides)
    return [contents[0] for contents in found if contents]


def _merge_additions(git: Git, versions: Sequence[bytes]) -> bytes:
    """Merge three versions of a file. Each conflict becomes our side, and then only the lines that theirs added."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, name) for name in ("ours", "base", "theirs")]
        for file, content in zip(files, versions, strict=True):
            file.write_bytes(content)
        options = ("--stdout", "--diff3", f"--marker-size={_MARKER_SIZE}")
        marked = git.run("merge-file", *options, *map(str, files), ok=range(128))
    return _CONFLICT.sub(_settle_conflict, marked)


def _settle_conflict(conflict: re.Match[bytes]) -> bytes:
    ours, base, theirs = conflict.groups()
    unmatched, added = Counter(base.splitlines()), []
    for line in theirs.splitlines(keepends=True):
        unmatched[text := line.rstrip(b"\r\n")] -= 1
        added += [line] if unmatched[text] < 0 else []
    return b"".join([ours, *added])
