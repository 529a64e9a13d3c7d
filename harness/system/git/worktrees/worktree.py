"""Resets one worktree of ours, and tells what has changed in it since.

Whoever works in it has a git folder of their own, and may do anything to that. Our own git never uses it: it runs with
the repository's folder, and with an index that is kept beside the worktree. Each submodule in it is a worktree in turn.
"""

import json
import logging
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha, digest
from harness.system.git import large_files, submodules
from harness.system.git.command import Git, join_lines, join_names, split_names
from harness.system.git.refs import SYMBOLIC, read_public_refs
from harness.system.git.repository import Repository
from harness.system.git.submodules import Submodule, rebase_patterns
from harness.system.git.worktrees import linked, private, registry, untrusted
from harness.system.git.worktrees.project_link import get_state_folder, is_stale
from harness.system.git.worktrees.settings import move_filters
from harness.system.git.worktrees.whole_tree import WholeTree, find_respelled
from harness.system.process.files import remove, write_atomically
from harness.system.process.lock import Lock

_LOG = logging.getLogger(__name__)
_CHECKOUT_SLOTS = threading.Semaphore(max(os.cpu_count() or 0, 2))
"""New worktrees are filled a few at a time. Together they would take as long, and all be ready only at the end."""


class Worktree:
    """A folder in which an agent or a check works, with harness's state for it kept alongside."""

    def __init__(
        self,
        repository: Repository,
        path: Path,
        *leases: Lock,
        state: Path | None = None,
        git_folder: Path | None = None,
        outer: "Worktree | None" = None,
    ) -> None:
        """Name a worktree, without creating it. A submodule's has an `outer` one, and its own state and git folders."""
        self.repository, self.path, self._leases = repository, path, leases
        self._outermost: Worktree = outer._outermost if outer else self
        self.state = state or get_state_folder(path)
        self.git_folder = git_folder or self.state / "git"
        """Its user's, with its submodules' inside. Read it only through `read_git`."""
        self.index = self.state / "index"
        self._commits_file = self.state / "given"
        self._stamps_file = self.state / "provided.json"
        self._caches_file = self.state / "caches.json"
        self._keep_file = self.state / "keep.json"
        self._submodules_file = self.state / "submodules.json"

    @property
    def git(self) -> Git:
        """Our own git for these files, with the index as it was when they were handed over."""
        filters, watched = move_filters(self.repository), (self.path, self._outermost.state)
        return WholeTree(self.repository.common_dir, self.path, self.index, filters=filters, watched=watched)

    @property
    def borrowed(self) -> list[Path]:
        """The folders that must be readable for git to work here: stores of objects and of large files."""
        stores = (store for each in (self, *self.list_nested()) for store in private.list_stores(each.repository))
        return list(dict.fromkeys(stores))

    @property
    def had_submodules(self) -> bool:
        return self._submodules_file.exists()

    @property
    def handed_over_at(self) -> int:
        """When it was handed over, in nanoseconds by the file system's clock."""
        return self._stamps_file.stat().st_mtime_ns if self._stamps_file.exists() else 0

    @property
    def exists(self) -> bool:
        return self.index.exists() and self.path.is_dir() and not self.path.is_symlink()

    @property
    def head(self) -> Sha:
        """The commit that it was handed over at."""
        return self.given()[0]

    def given(self) -> list[Sha]:
        """Return the commit that it was handed over at, and then the objects that its refs named."""
        return list(map(Sha, self._commits_file.read_text().split()))

    def reset(self, commit: Sha, keep: Sequence[str] = ()) -> None:
        """Make it hold `commit` and nothing else, but for the caches that match `keep`, with a fresh git folder.

        A cache is ignored by git, or was made by set-up. A new source file that happens to match is not one.
        """
        large_files.put_back(self.repository)
        linked.unlink(self)
        if self.exists:
            try:
                if not self._find_respelled():  # Git would not undo a rename that is only in case.
                    return self._reset(commit, keep)
            except (Broken, PermissionError) as error:  # Git cannot empty a read-only folder, but starting anew can.
                _LOG.info("making %s anew, since it could not be reset: %s", self.path, error)
        remove(self.index)
        remove(self.path)
        self.path.mkdir(parents=True)
        return self._reset(commit, keep)

    def _reset(self, commit: Sha, keep: Sequence[str]) -> None:
        git = self.git.holding(*self._leases)
        for inner in self.list_nested():  # Git would leave the link in a folder that is no longer a submodule.
            remove(inner.path / ".git")
        self.hand_over_git(commit)
        remove(self.index.with_suffix(".lock"))
        with nullcontext() if self.index.exists() else _CHECKOUT_SLOTS:
            failed = git.attempt("read-tree", "--reset", "-u", commit).returncode
        if failed:
            remove(self.index)  # A crash may have cut it short. Without one, git only takes longer.
            git.run("read-tree", "--reset", "-u", commit)
        if keep:
            git.run("clean", "-ffdq", *(f"--exclude={pattern}" for pattern in self._make_cache_patterns()))
        git.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))
        shutil.copy2(self.index, self.git_folder / "index")
        remove(self._stamps_file)
        self._fill_submodules(commit, keep)

    def hand_over_git(self, commit: Sha) -> None:
        """Replace its git folder with one that stands at `commit`. The owner's `git gc` spares what that names."""
        refs = read_public_refs(self.repository.git)
        if self._outermost is self:
            registry.register(self.repository, self.path)
            registry.hold(self.repository, self.path, commit, refs)
        named = {value for value in refs.values() if not value.startswith(SYMBOLIC)}
        write_atomically(self._commits_file, b"\n".join([commit.encode(), *named]))
        private.make_private_git(self.repository, self.git_folder, self.path, commit, refs)

    def repair_git(self) -> None:
        """Make its git work again if the repository has been moved, or if an earlier version made it."""
        linked.unlink(self)
        if self._outermost is self and is_stale(self.path):
            for each in (self, *self.list_nested()):
                untrusted.repoint_alternates(each.repository, each.git_folder)
            registry.register(self.repository, self.path)

    def read_git(self) -> AbstractContextManager[Git]:
        """Make a copy of its git folder that is safe to run git in."""
        return untrusted.copy_to_read(self.repository, self.git_folder, self.state)

    def exclude(self, names: Iterable[str]) -> None:
        """Have its user's git ignore those of these names that are absent. Snapshots still see them."""
        if absent := [name for name in names if not os.path.lexists(self.path / name)]:
            untrusted.append(self.git_folder, "info/exclude", join_lines(f"\n/{name}" for name in absent))

    def find_git_folder(self, name: str) -> Path | None:
        """Find the git folder of a repository inside it, unless that is somewhere its user cannot write."""
        return untrusted.find_git_folder(self.path / name, [self._outermost.path, self._outermost.git_folder])

    def copy_added_files(self, commit: Sha) -> None:
        """Write the files that `commit` adds to its parent, except where something is in the way."""
        listed = self.repository.diff(Sha(f"{commit}^"), commit, "-z", "--name-only", "--no-renames", "--diff-filter=A")
        scratch = self.state / "index-copied"
        remove(scratch.with_suffix(".lock"))
        git = replace(self.git, index=scratch)
        git.run("read-tree", commit)
        git.attempt("checkout-index", "--quiet", "-z", "--stdin", stdin=listed)
        remove(scratch)

    def mark_provided(self, always: Iterable[bytes], keep: Sequence[str], *, is_clean: bool = False) -> None:
        """Record what is not work, so that snapshots leave it out.

        That is `always` and the caches, and what else set-up wrote for as long as it is untouched. If the worktree
        `is_clean`, nothing untracked but `always` can be there.
        """
        write_atomically(self._caches_file, json.dumps(match_paths(keep, self.untracked()) if keep else []).encode())
        if keep or self._keep_file.exists():
            write_atomically(self._keep_file, json.dumps(keep).encode())
        stamps = {os.fsdecode(name): self.stamp(name) for name in self.differing()}
        ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        always = [*always, *([] if is_clean else self.git.records(*ignored))]
        stamps |= {os.fsdecode(name): "always" for name in always}
        for path, inner in self.submodules().items():
            inner.mark_provided((), rebase_patterns(path, keep))
            if path in stamps:
                with inner.read_git() as copy:
                    stamps[path] = untrusted.find_commit(copy, "HEAD") or stamps[path]
        write_atomically(self._stamps_file, json.dumps(stamps).encode())

    def modified(self) -> list[str]:
        """List the tracked files that have changed since it was handed over."""
        inside = [f"{path}/{name}" for path, inner in self.submodules().items() for name in inner.modified()]
        return [*split_names(self.git.run("ls-files", "-z", "--modified")), *inside]

    def untracked(self) -> list[str]:
        """List the untracked files, ignored or not, with each wholly untracked folder as one name."""
        inside = [f"{path}/{name}" for path, inner in self.submodules().items() for name in inner.untracked()]
        return [*split_names(self.git.run("ls-files", "-z", "--others", "--directory")), *inside]

    def ignores(self, names: Iterable[bytes]) -> set[bytes]:
        """Return those of these names that its ignore rules match, tracked or not."""
        command = ("check-ignore", "--no-index", "-z", "--stdin")
        plain = join_names(b"./" + name for name in names)  # So that none is taken for pathspec magic.
        return {name.removeprefix(b"./") for name in self.git.records(*command, stdin=plain, ok=(0, 1))}

    def remove(self, but: Path | None = None) -> None:
        """Delete the worktree and its state. `but` is a lock to spare, which someone may be about to take."""
        linked.unlink(self)
        remove(self.path)
        for entry in set(self.state.iterdir()) - {but} if but else [self.state]:
            remove(entry)
        registry.unregister(self.repository, self.path)

    def _fill_submodules(self, commit: Sha, keep: Sequence[str]) -> None:
        remove(self._submodules_file)
        if not (self.path / submodules.FILE).is_file():
            return
        declared, filled = submodules.read_declared(self.repository, commit), {}
        for path, pinned in submodules.read_gitlinks(self.git).items():
            if (submodule := declared.get(path)) and submodule.setting("update") != "none":
                filled[path] = submodule.name
                write_atomically(self._submodules_file, json.dumps(filled).encode())
                submodule.provide(pinned)
                self._make_inner(submodule).reset(pinned, rebase_patterns(path, keep))
            elif self.is_folder(path):
                remove(self.path / path)
                (self.path / path).mkdir()
        private.activate(self.git_folder, filled.values())

    def _make_inner(self, submodule: Submodule) -> "Worktree":
        state = self.state / "submodules" / digest([submodule.name, submodule.path])[:16]
        path, git_folder = self.path / submodule.path, self.git_folder / "modules" / submodule.name
        return Worktree(submodule.repository, path, *self._leases, state=state, git_folder=git_folder, outer=self)

    def submodules(self) -> dict[str, "Worktree"]:
        """Return the submodules that were handed over and whose folders are still there, by path."""
        filled = json.loads(self._submodules_file.read_bytes()) if self._submodules_file.exists() else {}
        present = (Submodule(self.repository, name, path) for path, name in filled.items() if self.is_folder(path))
        return {submodule.path: self._make_inner(submodule) for submodule in present}

    def list_nested(self) -> list["Worktree"]:
        """List its submodules and theirs."""
        return [each for inner in self.submodules().values() for each in (inner, *inner.list_nested())]

    def is_folder(self, name: str) -> bool:
        """Tell whether this is a real folder, reached through no link."""
        return (self.path / name).is_dir() and (self.path / name).resolve() == self.path.resolve() / name

    def differing(self) -> Iterator[bytes]:
        """List the files that are changed, gone or new since it was handed over, less the ignored and the caches."""
        ignoring = ("--exclude-standard", *(f"--exclude={pattern}" for pattern in self._make_cache_patterns()))
        for name in self.git.records("ls-files", "-z", "--modified", "--others", *ignoring):
            yield from self.list_inner_files(name) if name.endswith(b"/") else [name]
        yield from self._find_respelled()

    def _find_respelled(self) -> list[bytes]:
        return find_respelled(self.git) if self.repository.ignores_case else []

    def caches(self) -> list[str]:
        """List the untracked paths that were recorded as caches at the hand-over."""
        return list(json.loads(self._caches_file.read_bytes())) if self._caches_file.exists() else []

    def find_cached(self, paths: Iterable[str]) -> set[str]:
        """Find those of these ignored paths that the policy calls a cache, whoever made them."""
        return set(match_paths(json.loads(self._keep_file.read_bytes()), paths)) if self._keep_file.exists() else set()

    def _make_cache_patterns(self) -> list[str]:
        """Return a pattern for each cache, which matches nothing else."""
        return ["/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in self.caches()]

    def list_inner_files(self, folder: bytes) -> list[bytes]:
        """List the files of a repository that someone made here. Git will not look into it, but they are work too."""
        names = []
        for parent, folders, files in os.walk(self.path / os.fsdecode(folder)):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            folders[:] = [name for name in folders if name != ".git"]
            inside = Path(parent).relative_to(self.path)
            names += [os.fsencode(inside / name) for name in (*files, *links) if name != ".git"]
        ignored = self.ignores(names)
        return [name for name in names if name not in ignored]

    def stamps(self) -> dict[str, str]:
        """Return the stamp of each path that `mark_provided` recorded."""
        return dict(json.loads(self._stamps_file.read_bytes())) if self._stamps_file.exists() else {}

    def stamp(self, name: bytes) -> str:
        """Return a file's time, size and mode, by which a later change shows."""
        try:
            status = (self.path / os.fsdecode(name)).lstat()
        except OSError:
            return "absent"
        return f"{status.st_mtime_ns}/{status.st_size}/{status.st_mode}"


def list_worktrees(repository: Repository) -> list[Worktree]:
    paths = dict.fromkeys((*registry.list_paths(repository), *linked.list_linked(repository)))
    return [worktree for path in paths if (worktree := Worktree(repository, path)).exists]
