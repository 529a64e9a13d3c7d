"""Reads history: commits with their trailers, the files of a commit that hold some text, and the parts of a diff."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from harness.model.base.ids import RECEIPT_TRAILER, TASK_TRAILER, Sha
from harness.model.base.text import one_line
from harness.system.git.command import decode_output, join_lines
from harness.system.git.repository import Author, Repository

_PARENTS_FIRST = ("--reverse", "--topo-order")


@dataclass(frozen=True)
class Commit:
    sha: Sha
    tree: Sha
    parent: Sha | None
    subject: str
    receipts: tuple[str, ...]
    tasks: tuple[str, ...]


@dataclass(frozen=True)
class AuthoredCommit(Commit):
    """A commit with who wrote it and all that they said, so that a copy of it can keep both."""

    author: Author
    message: str


def log(repository: Repository, *selection: str) -> list[Commit]:
    """Return the commits that `git rev-list` selects, oldest first."""
    return [commit for commit, _ in _read_commits(repository, (*_PARENTS_FIRST, *selection))]


def list_latest(repository: Repository, most: int, *selection: str) -> list[Commit]:
    """Return the newest of the commits that `git rev-list` selects, newest first.

    It stops when it has enough, whereas `log` reads all that is selected in order to sort it.
    """
    return [commit for commit, _ in _read_commits(repository, (f"--max-count={most}", *selection))]


def log_with_authors(repository: Repository, *selection: str) -> list[AuthoredCommit]:
    """Return what `log` does, with each commit's author and message, in UTF-8 however they were stored."""
    options = (*_PARENTS_FIRST, "--encoding=UTF-8", "--date=raw")
    found = _read_commits(repository, (*options, *selection), ("%an", "%ae", "%ad", "%B"))
    return [AuthoredCommit(**vars(commit), author=Author(*more[:3]), message=more[3]) for commit, more in found]


def _read_commits(
    repository: Repository, selection: Sequence[str], more_fields: Sequence[str] = ()
) -> Iterator[tuple[Commit, list[str]]]:
    trailers = [f"%(trailers:key={key},valueonly)" for key in (RECEIPT_TRAILER, TASK_TRAILER)]
    fields = [*more_fields, "%H", "%T", "%P", "%s", *trailers]
    form = "--format=%x00" + "".join(f"{field}%x00" for field in fields)
    output = repository.git.records("rev-list", "--no-commit-header", form, *selection)
    values = list(map(decode_output, output))
    for start in range(1, len(values), len(fields) + 1):  # Between two commits is a line's end.
        *more, sha, tree, parents, subject, receipts, tasks = values[start : start + len(fields)]
        parent = Sha(parents.split()[0]) if parents else None
        yield Commit(Sha(sha), Sha(tree), parent, subject.strip(), tuple(receipts.split()), tuple(tasks.split())), more


def list_subjects(repository: Repository, commit: Sha, most: int) -> tuple[str, ...]:
    """Return the subjects of the newest commits that are not merges, newest first. People's own set the style."""
    recent = list_latest(repository, 20 * most, "--no-merges", commit)
    return tuple(one_line(each.subject) for each in ([each for each in recent if not each.tasks] or recent)[:most])


def is_linear(repository: Repository, commit: Sha, most: int = 30) -> bool:
    """Tell whether none of the newest commits is a merge."""
    lines = repository.git.text("rev-list", "--first-parent", "--parents", f"--max-count={most}", commit).splitlines()
    return all(len(line.split()) <= 2 for line in lines)


def find_missing_from(repository: Repository, ref: str, commits: list[Sha]) -> set[Sha]:
    """Return those of the commits that are not in the history of `ref`, or no longer exist."""
    if not commits:
        return set()
    listed = join_lines(commits)
    beyond = set(repository.git.text("rev-list", "--ignore-missing", "--stdin", f"^{ref}", "--", stdin=listed).split())
    missing = set(repository.git.text("cat-file", "--batch-check", stdin=listed).splitlines())
    return {commit for commit in commits if commit in beyond or f"{commit} missing" in missing}


_MAX_PATHS = 500
"""With more, the whole tree is searched, since they might not fit on a command line."""


def find_files_holding(
    repository: Repository, commit: Sha, texts: Collection[bytes], paths: Sequence[str] | None = None
) -> list[str]:
    """Return the files of a commit that hold any of these one-line texts.

    The texts go by stdin, where no other user can see them.
    """
    if not texts or (paths is not None and repository.objects.certainly_lack(commit, paths, list(texts))):
        return []
    is_narrow = paths and len(paths) <= _MAX_PATHS and not any("\\x" in path for path in paths)
    only = [f":(literal){path}" for path in paths or ()] if is_narrow else []
    search = ("grep", "--no-color", "--full-name", "-z", "-l", "-a", "-F", "-f", "-", commit, "--", *only)
    names = repository.git.records(*search, stdin=b"\n".join(texts), ok=(0, 1))
    found = [decode_output(name).removeprefix(f"{commit}:") for name in names]
    if paths is None:
        return found
    listed = repository.git.run("ls-tree", "-r", "-z", commit, *only)
    for blob, name in re.findall(rb"(?:^|\0)120000 blob (\w+)\t([^\0]*)", listed):  # Git's search passes over links.
        leads_to = repository.git.run("cat-file", "blob", blob.decode()) if decode_output(name) in paths else b""
        found += [decode_output(name)] if any(text in leads_to for text in texts) else []
    return sorted(set(found) & set(paths))


_MAX_DIFF_BYTES = 32 * 2**20


def split_diff(diff: bytes) -> dict[str, str]:
    """Split a diff into each file's patch. A file that changes its type has two, which are kept together."""
    patches: dict[str, str] = {}
    for patch in map(decode_output, filter(None, re.split(rb"(?m)^(?=diff --git )", diff))):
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
    over = (size for size, total in zip(ascending, accumulate(ascending), strict=True) if total > _MAX_DIFF_BYTES)
    largest = next(over, _MAX_DIFF_BYTES + 1) - 1
    text = repository.diff(old, new, "--patch", *options, largest=largest)
    return Diff(text, split_diff(text), {path: after.get(path, 0) for path in paths if sizes[path] > largest})
