"""Finds a repository, and runs the git commands that need no worktree."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, Self

from harness.model.base.errors import BadInput
from harness.model.base.ids import FORGE_LIMIT, Sha
from harness.model.base.text import one_line
from harness.system.git.command import (
    Git,
    decode_output,
    execute,
    join_lines,
    join_names,
    make_git_environment,
    split_names,
)
from harness.system.git.objects import FIXED_DATE, Objects, make_anonymous_headers
from harness.system.git.pruning import Pruned, is_whole, wait_for_gc
from harness.system.git.refs import clear_if_stale, has_reftable
from harness.system.git.worktrees.project_link import follow_project_link
from harness.system.process.lock import Lock


@dataclass(frozen=True)
class Checkout:
    """One of git's own worktrees, with its branch if it is on one."""

    path: Path
    branch: str | None
    git_dir: Path


@dataclass(frozen=True)
class Author:
    name: str
    email: str
    date: str
    """As git stores it: seconds, and then the zone."""

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


class Committer(Protocol):
    def __call__(self, tree: Sha, parents: Sequence[Sha], message: str, author: Author | None = None) -> Sha: ...


def find_git_dir(work_tree: Path) -> Path:
    link = work_tree / ".git"
    if link.is_dir():
        return link
    return (work_tree / os.fsdecode(link.read_bytes()).removeprefix("gitdir:").strip()).resolve()


def _limit_file_size(size: int) -> tuple[str, str]:
    return "-c", f"core.bigFileThreshold={size}"


class Repository:
    """A git repository, and the folder in it that holds harness's state."""

    def __init__(self, common_dir: Path, here: Git, outer: "Repository | None" = None) -> None:
        """Open a repository. For a submodule, `outer` is the repository that contains it."""
        self.common_dir = common_dir
        self.outermost: Repository = outer.outermost if outer else self
        self.state = common_dir / "harness"
        self.git = Git(common_dir)
        self.here = here
        """The worktree that the command was typed in, which decides what HEAD means."""
        self.current_worktree: Path | None = None
        """The worktree of ours that the command was typed in, if any. Then `here` is the owner's checkout."""
        self._trees = Git(common_dir, index=self.state / "no-index")
        """For diffs. With no index it finds no `.gitattributes`, which could mark text as not to be shown."""
        self.objects = Objects(self.git)
        self.shareable: Callable[[Sha, Sha], Sha] = lambda commit, base: commit
        """Given work and its base, the commit that may be kept where other machines can get it."""
        self.may_share: Callable[[Sha, Sha], bool] = lambda commit, base: True
        """Whether other machines may get a commit just as it is, with its history since the base."""
        self.after_keeping: Callable[[str], None] = lambda ref: None

    @classmethod
    def at(cls, folder: Path) -> Self:
        """Open the repository that holds this folder. A worktree of ours leads to its project."""
        worktree, folder = follow_project_link(folder) or (None, folder)
        command = ["git", "rev-parse", "--path-format=absolute", "--git-common-dir", "--git-dir", "--show-toplevel"]
        result = execute(command, folder, make_git_environment())
        places = [Path(os.fsdecode(line)) for line in result.stdout.splitlines()]
        if len(places) < 2:
            error = one_line(decode_output(result.stderr))
            hint = "run it in a repository, or name one with -C DIR" if "not a git repo" in error else error
            raise BadInput("git.no-repository", f"{folder} is not in a usable git repository.", hint)
        if not places[0].is_absolute():
            raise BadInput("git.too-old", "this git is too old.", "install git 2.39 or later")
        repository = cls(places[0], Git(places[1], places[2] if len(places) > 2 else None))
        repository.current_worktree = worktree
        return repository

    @cached_property
    def main_checkout(self) -> Path | None:
        """The owner's own checkout. A bare repository has none."""
        if self.here.git_dir == self.common_dir and self.here.work_tree:
            return self.here.work_tree
        return self.common_dir.parent if self.common_dir.name == ".git" else self.here.work_tree

    @cached_property
    def ignores_case(self) -> bool:
        return self.config("core.ignoreCase", "bool") == "true"

    @cached_property
    def lfs_objects(self) -> Path:
        return self.common_dir / (self.config("lfs.storage") or "lfs") / "objects"

    @property
    def top(self) -> Path:
        """The owner's checkout or, for a bare repository, the git folder."""
        return self.main_checkout or self.common_dir

    def checkouts(self) -> list[Checkout]:
        found: list[Checkout] = []
        listed = self.git.run("worktree", "list", "--porcelain", "-z")
        for record in listed.split(b"\0\0")[:-1]:
            fields = dict(os.fsdecode(line).partition(" ")[::2] for line in record.split(b"\0"))
            path = Path(fields["worktree"])
            if "bare" not in fields and not found and not (path / ".git").exists():
                path = self.main_checkout or path  # Git misreports it when the git folder is kept elsewhere.
            if "bare" not in fields:
                with suppress(OSError):  # It is gone.
                    branch = fields.get("branch", "").removeprefix("refs/heads/") or None
                    found.append(Checkout(path, branch, find_git_dir(path)))
        return found

    def config(self, key: str, kind: str | None = None) -> str:
        return self.git.text("config", *([f"--type={kind}"] if kind else []), "--get", key, ok=(0, 1))

    def has_identity(self) -> bool:
        return all(self.git.attempt("var", f"GIT_{who}_IDENT").returncode == 0 for who in ("AUTHOR", "COMMITTER"))

    def current_branch(self) -> str | None:
        return self.read_symbolic_ref("HEAD").removeprefix("refs/heads/") or None

    def read_symbolic_ref(self, name: str) -> str:
        return self.here.text("symbolic-ref", "--quiet", name, ok=(0, 1, 128))

    def remotes(self) -> list[str]:
        return sorted(self.git.text("remote").split(), key=lambda name: name != "origin")

    def default_remote(self) -> str | None:
        return next(iter(self.remotes()), None)

    def list_default_branches(self) -> list[str]:
        """Return the names that the main line of work may go by, likeliest first."""
        heads = (self.read_symbolic_ref(f"refs/remotes/{remote}/HEAD") for remote in self.remotes())
        return [*(head.split("/", 3)[-1] for head in heads if head), "main", "master", "trunk"]

    def branch(self, name: str) -> Sha | None:
        return self.objects.find(f"refs/heads/{name}")

    def resolve(self, revision: str) -> Sha:
        """Return the commit that a person means by a revision, or raise if it names none."""
        if found := self.here.find(f"{revision}^{{commit}}"):
            return found
        raise BadInput("git.unknown-revision", f'"{revision}" names no commit.', "git log --oneline --all")

    def merge_base(self, one: Sha, *others: Sha) -> Sha | None:
        return Sha(self.git.text("merge-base", one, *others, ok=(0, 1))) or None

    def contains(self, tip: Sha, commit: Sha) -> bool:
        """Tell whether `commit` is in the history of `tip`."""
        return self.git.attempt("merge-base", "--is-ancestor", commit, tip).returncode == 0

    def commit(self, tree: Sha, parents: Sequence[Sha], message: str) -> Sha:
        """Make an unsigned commit in harness's own name, for its internal use."""
        return self.objects.commit(tree, parents, make_anonymous_headers(), message.encode())

    def make_committer(self) -> Committer:
        """Return a function that commits as the owner, and signs if the repository asks for that."""
        if self.config("commit.gpgSign", "bool") == "true":
            return partial(self._commit_by_git, "-S")
        owner, committer = (self.git.run("var", f"GIT_{who}_IDENT") for who in ("AUTHOR", "COMMITTER"))
        if (owner + committer).decode(errors="ignore").encode() != owner + committer:  # Git fixes what is not UTF-8.
            return partial(self._commit_by_git, "--no-gpg-sign")

        def commit(tree: Sha, parents: Sequence[Sha], message: str, author: Author | None = None) -> Sha:
            written_by = f"{author} {author.date}\n".encode() if author else owner
            people = b"author " + written_by + b"committer " + committer
            return self.objects.commit(tree, parents, people, message.encode())

        return commit

    def _commit_by_git(
        self, signing: str, tree: Sha, parents: Sequence[Sha], message: str, author: Author | None = None
    ) -> Sha:
        args = ["commit-tree", signing, *(word for each in parents for word in ("-p", each)), tree]
        variables = {f"GIT_AUTHOR_{key.upper()}": value for key, value in asdict(author).items()} if author else {}
        git = replace(self.git, variables=tuple(variables.items()))
        return git.sha("-c", "i18n.commitEncoding=UTF-8", *args, stdin=message.encode())

    def commit_reproducibly(self, tree: Sha, parent: Sha, message: str) -> Sha:
        """Make a commit with a fixed date, so that its name depends only on the arguments and can be hashed."""
        return self.objects.commit(tree, [parent], make_anonymous_headers(at=FIXED_DATE), f"{message}\n".encode())

    def recommit(self, commit: Sha, tree: Sha, parent: Sha) -> Sha:
        """Copy a commit onto another tree and parent, with the same people and message, and no signature."""
        headers, _, message = self.git.run("cat-file", "commit", commit).partition(b"\n\n")
        kept = (line for line in headers.split(b"\n") if line.startswith((b"author ", b"committer ", b"encoding ")))
        return self.objects.commit(tree, [parent], b"".join(line + b"\n" for line in kept), message)

    def graft(self, tree: Sha, source: Sha, paths: Collection[str]) -> Sha:
        """Return `tree`, with these paths as `source` has them."""
        wanted = {path.encode() for path in paths}
        entries = [each for each in self.files(source) if each.partition(b"\t")[2] in wanted]
        return self._edit_tree(tree, wanted, entries)

    def with_files(self, tree: Sha, files: Mapping[str, bytes | None], mode: str = "100644") -> Sha:
        """Return `tree`, with these contents. None removes a file."""
        store = ("hash-object", "-w", "--no-filters", "--stdin")
        blobs = {path: self.git.sha(*store, stdin=data) for path, data in files.items() if data is not None}
        entries = [f"{mode} {blob}\t{path}".encode() for path, blob in blobs.items()]
        return self._edit_tree(tree, [path.encode() for path in files], entries)

    def _edit_tree(self, tree: Sha, without: Iterable[bytes], entries: list[bytes]) -> Sha:
        gone = [b"0 " + b"0" * len(tree) + b"\t" + path for path in without]
        with tempfile.TemporaryDirectory() as scratch:
            git = Git(self.common_dir, index=Path(scratch, "index"))
            git.run("read-tree", tree)
            git.run("update-index", "-z", "--index-info", stdin=join_names(gone + entries))
            return git.sha("write-tree")

    def keep(self, commit: Sha, name: str) -> str:
        """Protect a commit that the ledger is about to name, and let other machines have it."""
        self.after_keeping(ref := self.protect(commit, name))
        return ref

    def protect(self, commit: Sha, name: str, base: Sha | None = None) -> str:
        """Put a commit beyond the reach of `git gc`, and return the ref that does so.

        Raises `Pruned`, and leaves no ref, if gc got to part of it first: of all since `base`, if that is given.
        """
        ref = f"refs/harness/{name}/{commit[:12]}"
        with self.prepare_ref_write(ref):
            self.objects.point(ref, commit)
        wait_for_gc(self.common_dir)
        is_plainly_whole = not base and self.objects.is_certainly_whole(commit)
        if not (is_plainly_whole or is_whole(self.git, [commit], base or f"{commit}^@")):
            self.drop_refs([ref])
            raise Pruned(ref)
        return ref

    @contextmanager
    def prepare_ref_write(self, ref: str) -> Iterator[None]:
        """Clear a stale lock on a ref of ours or, with a reftable, wait for any landing to end.

        A reftable has one lock for all refs: it may be the owner's, and a landing holds it long.
        """
        if has_reftable(self.common_dir):
            with self.lock_mover():
                yield
        else:
            clear_if_stale(self.common_dir / f"{ref}.lock")
            yield

    def lock_mover(self) -> Lock:
        """Take the lock for moving a branch, which waits out a move that an earlier process began."""
        return Lock.wait_for(self.state / "mover.lock")

    def drop_refs(self, refs: Iterable[str]) -> None:
        self.git.run("update-ref", "--stdin", stdin=join_lines(f"delete {ref}" for ref in refs))

    def changed(self, old: Sha, new: Sha, *filters: str) -> list[str]:
        """List the paths that differ. Both ends of a rename are listed, since both are changed."""
        if not filters and (paths := self.objects.changed(old, new)) is not None:
            return paths
        options = ("-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none", *filters)
        return split_names(self._trees.run(*_limit_file_size(FORGE_LIMIT), "diff-tree", *options, old, new))

    def diff(self, old: Sha, new: Sha, *options: str, largest: int = FORGE_LIMIT) -> bytes:
        """Return a diff. A file of more than `largest` bytes is not read, and is listed as a binary one is."""
        command = ("diff-tree", "-r", "-M", "--no-ext-diff", "--no-textconv", *options, old, new)
        return self._trees.run(*_limit_file_size(largest), *command)

    def files(self, commit: Sha) -> list[bytes]:
        """List a commit's files, each as `MODE TYPE OBJECT<tab>PATH`."""
        return self.git.records("ls-tree", "-r", "-z", commit)

    def paths(self, commit: Sha) -> list[str]:
        return split_names(self.git.run("ls-tree", "-r", "-z", "--name-only", commit))
