"""Finds the commits and stashes in a worktree's git folder that its files do not show, and brings them over."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.model.base.errors import BadInput
from harness.model.base.ids import Sha
from harness.system.git import submodules
from harness.system.git.command import Git, decode_output, join_lines
from harness.system.git.objects import Objects
from harness.system.git.worktrees import untrusted
from harness.system.git.worktrees.worktree import Worktree

_LEFT_BEHIND = re.compile(r"checkout: moving from ([0-9a-f]{40,64}) to")


@dataclass(frozen=True)
class SetAside:
    """A commit or stash that a worktree's files do not show."""

    name: str
    """What its maker knows it by, such as `stash@{0}` or a branch."""
    commit: Sha
    is_whole: bool
    """Whether the repository now has it. If not, its objects were damaged or forged."""


def take_set_aside(worktree: Worktree, tree: Sha | None, saved: Sequence[str] = ()) -> list[SetAside]:
    """Fetch the commits and stashes that `tree` does not show, under no ref.

    Without a tree, what HEAD leads to counts as saved, as does `saved`.
    """
    if not untrusted.has_objects(worktree.git_folder):
        return []
    given, found = set(worktree.given()), []
    with worktree.read_git() as copy:
        head = untrusted.find_commit(copy, "HEAD")
        tips: dict[Sha, str] = {}
        known = [*given, *saved, *([head] if head and not tree else [])]
        for name, tip in _list_tips(copy):
            if name.startswith("remotes/"):  # What was fetched is no one's work here.
                known += [] if tip in given else [tip]
            elif tip not in given:
                tips.setdefault(tip, name)
        commits = {commit or tip: tips[tip] for tip, commit in Objects(copy).peel(tips).items()}
        beneath = {parent for parents in (_list_new(copy, commits, known) or {}).values() for parent in parents}
        for commit, name in commits.items():
            if commit in beneath and not name.startswith("stash@"):
                continue
            if (new := _list_new(copy, [commit], known)) == {}:
                continue
            if not (tree and new and _is_shown(copy, commit, new, tree, is_head=commit == head)):
                found.append(SetAside(name, commit, _take(worktree, copy, commit)))
    return found


def take_revision(worktree: Worktree, revision: str, *, only_new: bool = False) -> Sha | None:
    """Fetch the commit that a revision names in the worktree's git, under no ref, or return None.

    With `only_new`, a commit that the worktree was given counts as none.
    """
    if not worktree.git_folder.is_dir():
        return None
    with worktree.read_git() as copy:
        if not (commit := untrusted.find_commit(copy, revision)) or (only_new and commit in worktree.given()):
            return None
        if not _take(worktree, copy, commit):
            message = f'"{revision}" cannot be read from {worktree.path}: some of its objects are damaged.'
            raise BadInput("git.unknown-revision", message, "run `git fsck` there")
        for inner in worktree.submodules().values():
            _take_pinned(inner, worktree, commit)
    return commit


def _take(worktree: Worktree, copy: Git, commit: Sha) -> bool:
    if is_whole := untrusted.take_commit(worktree.repository, copy, commit):
        untrusted.take_large_files(worktree.repository, worktree.git_folder, [commit, f"^{worktree.head}"])
    return is_whole


def _take_pinned(inner: Worktree, outer: Worktree, commit: Sha) -> None:
    """Keep the commit of a submodule that `commit` pins, which may have been made in it."""
    pinned = submodules.find_gitlink(outer.repository, commit, str(inner.path.relative_to(outer.path)))
    if pinned and pinned not in inner.given():
        with inner.read_git() as copy:
            if _take(inner, copy, pinned):
                inner.repository.keep(pinned, "kept")
                submodules.store_pack(inner.repository, pinned)


def _list_tips(copy: Git) -> Iterator[tuple[str, Sha]]:
    """List the stashes, the refs, HEAD, and each detached commit that a checkout left behind."""

    def lines(*command: str) -> list[str]:
        return decode_output(copy.attempt(*command).stdout).splitlines()

    for number, commit in enumerate(lines("rev-list", "--walk-reflogs", "refs/stash", "--")):
        yield f"stash@{{{number}}}", Sha(commit)
    for name, _, tip in (line.partition(" ") for line in lines("for-each-ref", "--format=%(refname) %(objectname)")):
        yield name.removeprefix("refs/").removeprefix("heads/"), Sha(tip)
    yield from (("HEAD", Sha(tip)) for tip in lines("rev-parse", "--verify", "--quiet", "HEAD"))
    for line in lines("log", "--walk-reflogs", "--format=%gs", "HEAD", "--"):
        if left := _LEFT_BEHIND.match(line):
            yield "a detached HEAD", Sha(left[1])


def _list_new(copy: Git, commits: Iterable[Sha], known: Sequence[str]) -> dict[str, list[str]] | None:
    """List their history down to what is known, each commit with its parents. None if that cannot be read."""
    stdin = join_lines(f"^{each}" for each in known)
    result = copy.attempt("rev-list", "--parents", *commits, "--ignore-missing", "--stdin", "--", stdin=stdin)
    lines = map(str.split, decode_output(result.stdout).splitlines())
    return None if result.returncode else {commit: parents for commit, *parents in lines}


def _is_shown(copy: Git, commit: Sha, new: Iterable[str], tree: Sha, *, is_head: bool) -> bool:
    """Tell whether `tree` has every version of a file that the new commits made.

    Only HEAD may have been built on since.
    """
    if not is_head and copy.attempt("diff-tree", "--quiet", "-r", commit, tree).returncode:
        return False
    stdin = join_lines(new)
    made = copy.attempt("diff-tree", "--stdin", "-r", "-c", "--root", "--no-renames", "--no-abbrev", stdin=stdin)
    blobs = set(re.findall(rb"(?m)^:.* (?!0+ )([0-9a-f]{40,64}) [A-Z]+\t", made.stdout))
    held = re.findall(rb"(?m)^\d+ \w+ (\w+)\t", copy.attempt("ls-tree", "-r", tree).stdout)
    return not made.returncode and blobs.issubset(held)
