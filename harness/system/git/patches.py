"""Reads a diff, and takes it apart."""

import re
from dataclasses import dataclass
from itertools import accumulate

from harness.model.base.ids import Sha
from harness.system.git.command import decoded
from harness.system.git.repository import Repository

_MOST_READ = 32 * 2**20


def by_file(diff: bytes) -> dict[str, str]:
    """A file that changes its type has two patches, which are kept together."""
    patches: dict[str, str] = {}
    for patch in map(decoded, filter(None, re.split(rb"(?m)^(?=diff --git )", diff))):
        path = re.split(r' "?b/', patch.partition("\n")[0])[-1].removesuffix('"')
        path = re.sub(r'\\(["\\])', r"\1", path)
        header = patch.partition("\n@@")[0]
        if named := re.search(r"(?m)^(?:rename to |\+\+\+ b/|--- a/(?=.*\n\+\+\+ /dev/null))(.*?)\t?$", header):
            path = named[1]
        patches[path] = patches.get(path, "") + patch
    return patches


@dataclass(frozen=True)
class Diff:
    text: bytes
    patches: dict[str, str]
    unread: dict[str, int]
    """Each file that was too large to read, with its new size. Its patch is that of a binary file."""


def read_diff(repository: Repository, old: Sha, new: Sha, *options: str) -> Diff:
    """Read a diff in bounded memory: files are read from the smallest up, for as long as they fit."""
    paths = repository.changed(old, new)
    before, after = (repository.objects.sizes(commit, paths) for commit in (old, new))
    sizes = {path: max(before.get(path, 0), after.get(path, 0)) for path in paths}
    ascending = sorted(sizes.values())
    over = (size for size, total in zip(ascending, accumulate(ascending), strict=True) if total > _MOST_READ)
    largest = next(over, _MOST_READ + 1) - 1
    text = repository.diff(old, new, "--patch", *options, largest=largest)
    return Diff(text, by_file(text), {path: after.get(path, 0) for path in paths if sizes[path] > largest})
