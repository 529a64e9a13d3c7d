"""One detached worktree of ours: making it clean, and telling what has changed in it since.

Whoever works in it may stage, commit, switch branches or damage its git link. None of that is trusted: the
worktree's git folder is remembered beside it, with a private copy of the index as it was handed over.
Each submodule in it is a worktree in turn.
"""

import json
import os
import re
import shutil
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path
from unicodedata import normalize

from harness.core.errors import Broken
from harness.core.ids import FORGE_LIMIT, Sha, digest
from harness.core.model import matching
from harness.git import large_files, submodules
from harness.git.command import Git, joined, split
from harness.git.repository import Repository, git_dir_of
from harness.git.submodules import Submodule, patterns_inside
from harness.process.files import remove, write_atomically
from harness.process.lock import Lock

_LEFTOVERS = (
    *("index", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG", "logs/HEAD"),
    *("rebase-merge", "rebase-apply", "sequencer", "modules", "info/sparse-checkout"),
)
_NO_REFLOG = ("-c", "core.logAllRefUpdates=false")
"""`git gc` follows a worktree's reflog, and fails on a commit there that has lost an object."""
_FILLING = threading.Semaphore(max(os.cpu_count() or 0, 2))
"""New worktrees are filled a few at a time. Together they would take as long, and all be ready only at the end."""


class WholeTree(Git):
    """The common git folder is also the owner's checkout's, and holds their sparse-checkout patterns."""

    def argv(self, *args: str) -> list[str]:
        streamed = ("-c", f"core.bigFileThreshold={FORGE_LIMIT}")
        return super().argv("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", *streamed, *args)


class Worktree:
    def __init__(
        self, repository: Repository, path: Path, *leases: Lock, notes: Path | None = None, git_dir: Path | None = None
    ) -> None:
        """`git_dir` is for one that we did not make, and only read."""
        self.repository, self.path, self._leases, self._git_dir = repository, path, leases, git_dir
        self.notes = notes or path.with_name(f"{path.name}.state")
        self._link = self.notes / "git-dir"
        self.index = self.notes / "index"
        self._provided = self.notes / "provided.json"
        self._kept = self.notes / "caches.json"
        self._keep = self.notes / "keep.json"
        self._filled = self.notes / "submodules.json"
        self.handed_over = WholeTree(repository.common_dir, path, self.index)

    @property
    def git(self) -> Git:
        """Its git folder is found by name, since the repository may have been moved."""
        git_dir = self._git_dir or self.repository.common_dir / "worktrees" / self._noted_git_dir().name
        return Git(git_dir, self.path, locks=self._leases)

    @property
    def borrowed(self) -> list[Path]:
        """The folders that must be readable for git to work here."""
        return [self.repository.common_dir]

    @property
    def own_git(self) -> list[Path]:
        """The folders outside the worktree that an agent must be able to write in order to commit."""
        return []

    @property
    def had_submodules(self) -> bool:
        return self._filled.exists()

    @property
    def handed_over_at(self) -> int:
        """In nanoseconds, by the file system's clock."""
        return self._provided.stat().st_mtime_ns if self._provided.exists() else 0

    @property
    def exists(self) -> bool:
        return self._link.exists() and self.path.is_dir() and not self.path.is_symlink()

    def reset(self, commit: Sha, keep: Sequence[str] = ()) -> None:
        """Make it hold `commit` and nothing else, but for the caches that match `keep`.

        A cache is ignored by git, or was made by set-up. A new source file that happens to match is not one.
        """
        large_files.put_back(self.repository)
        if self.is_registered():
            with suppress(Broken):  # Such as for a read-only folder, which git cannot empty. Starting anew can.
                if not self._respelled():  # Git would not undo those either.
                    return self._reset(commit, keep)
        self._add(commit)
        return self._reset(commit, keep)

    def _reset(self, commit: Sha, keep: Sequence[str]) -> None:
        git = self.git
        self._write_link()
        for leftover in _LEFTOVERS:
            remove(git.git_dir / leftover)
        self._unlock()
        if self.index.exists():
            shutil.copy2(self.index, git.git_dir / "index")
        if not self._detached_at():  # Or the reset would move the branch that it is on.
            git.run("update-ref", "--no-deref", "HEAD", commit)
        with nullcontext() if self.index.exists() else _FILLING:
            failed = git.attempt(*_NO_REFLOG, "reset", "--hard", "--quiet", commit, "--").returncode
        if failed:
            remove(git.git_dir / "index")  # A crash may have cut our copy short. Without one, git only takes longer.
            git.run(*_NO_REFLOG, "reset", "--hard", "--quiet", commit, "--")
        for path in self.submodules():  # Git would leave the link in a folder that is no longer a submodule.
            remove(self.path / path / ".git")
        if keep:
            git.run("clean", "-ffdq", *(f"--exclude={pattern}" for pattern in self._cache_patterns()))
        git.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))
        remove(self.index.with_suffix(".lock"))
        shutil.copy2(git.git_dir / "index", self.index)
        remove(self._provided)
        self._fill_submodules(commit, keep)

    def relink(self) -> None:
        """Point it at its repository again, if that has been moved."""
        if self.is_registered() and not self._noted_git_dir().exists():
            self._write_link()
            write_atomically(self._link, os.fsencode(self.git.git_dir))
            for inner in self.submodules().values():
                inner.relink()

    def _write_link(self) -> None:
        remove(self.path / ".git")
        (self.path / ".git").write_bytes(b"gitdir: " + os.fsencode(self.git.git_dir) + b"\n")

    def _noted_git_dir(self) -> Path:
        return Path(os.fsdecode(self._link.read_bytes()))

    def copy_added_files(self, commit: Sha) -> None:
        """Write the files that `commit` adds to its parent, except where something is in the way."""
        listed = self.repository.diff(Sha(f"{commit}^"), commit, "-z", "--name-only", "--no-renames", "--diff-filter=A")
        scratch = self.notes / "index-copied"
        remove(scratch.with_suffix(".lock"))
        git = WholeTree(self.repository.common_dir, self.path, scratch)
        git.run("read-tree", commit)
        git.attempt("checkout-index", "--quiet", "-z", "--stdin", stdin=listed)
        remove(scratch)

    @property
    def head(self) -> Sha:
        return self._detached_at() or self.git.sha("rev-parse", "HEAD")

    def leave_branch(self) -> None:
        """Left on a branch, it would keep the owner from checking that branch out, and the lane from moving it."""
        for inner in self.submodules().values():
            inner.leave_branch()
        if self.is_registered() and not self._detached_at():
            self._unlock()
            self.git.attempt("update-ref", "--no-deref", "HEAD", "HEAD")

    def mark_provided(self, always: Iterable[bytes], keep: Sequence[str], *, is_clean: bool = False) -> None:
        """Keep `always` and the caches out of snapshots, and what else set-up wrote for as long as it is untouched.

        If it `is_clean`, nothing untracked but `always` can be there.
        """
        write_atomically(self._kept, json.dumps(matching(keep, self.untracked()) if keep else []).encode())
        if keep or self._keep.exists():
            write_atomically(self._keep, json.dumps(keep).encode())
        stamps = {os.fsdecode(name): self.stamp(name) for name in self.differing()}
        ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        always = [*always, *([] if is_clean else self.handed_over.run(*ignored).split(b"\0")[:-1])]
        stamps |= {os.fsdecode(name): "always" for name in always}
        for path, inner in self.submodules().items():
            inner.mark_provided((), patterns_inside(path, keep))
            if path in stamps and (moved := submodules.checked_out(inner.path)):
                stamps[path] = moved[1]
        write_atomically(self._provided, json.dumps(stamps).encode())

    def modified(self) -> list[str]:
        """The tracked files that have changed since it was handed over."""
        inside = [f"{path}/{name}" for path, inner in self.submodules().items() for name in inner.modified()]
        return [*split(self.handed_over.run("ls-files", "-z", "--modified")), *inside]

    def untracked(self) -> list[str]:
        """Ignored or not, with each wholly untracked folder as one name."""
        inside = [f"{path}/{name}" for path, inner in self.submodules().items() for name in inner.untracked()]
        return [*split(self.handed_over.run("ls-files", "-z", "--others", "--directory")), *inside]

    def ignores(self, names: Iterable[bytes]) -> set[bytes]:
        """Those that its ignore rules match, tracked or not."""
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        listed = self.handed_over.run(*ask, stdin=joined(b"./" + name for name in names), ok=(0, 1))  # Not as magic.
        return {name.removeprefix(b"./") for name in listed.split(b"\0")[:-1]}

    def remove(self, but: Path | None = None) -> None:
        """`but` is a lock in its notes, which someone may be about to take."""
        for inner in self.submodules().values():
            inner.remove()
        with self._registry():
            if self.is_registered():
                remove(self.git.git_dir)
            remove(self.path)
            for note in set(self.notes.iterdir()) - {but} if but else [self.notes]:
                remove(note)

    def _fill_submodules(self, commit: Sha, keep: Sequence[str]) -> None:
        remove(self._filled)
        if not (self.path / submodules.FILE).is_file():
            return
        declared, filled = submodules.declared(self.repository, commit), {}
        for path, pinned in submodules.links(self.handed_over).items():
            if (submodule := declared.get(path)) and submodule.setting("update") != "none":
                filled[path] = submodule.name
                write_atomically(self._filled, json.dumps(filled).encode())
                submodule.provide(pinned)
                self._inner(submodule).reset(pinned, patterns_inside(path, keep))
            elif self.is_folder(path):
                remove(self.path / path)
                (self.path / path).mkdir()

    def _inner(self, submodule: Submodule) -> "Worktree":
        notes = self.notes / "submodules" / digest([submodule.name, submodule.path])[:16]
        return Worktree(submodule.repository, self.path / submodule.path, *self._leases, notes=notes)

    def submodules(self) -> dict[str, "Worktree"]:
        """Those that were handed over, and whose folders are still there."""
        filled = json.loads(self._filled.read_bytes()) if self._filled.exists() else {}
        present = (Submodule(self.repository, name, path) for path, name in filled.items() if self.is_folder(path))
        return {submodule.path: self._inner(submodule) for submodule in present}

    def _detached_at(self) -> Sha | None:
        """None too where git must be asked, as with reftables."""
        head = self.git.git_dir / "HEAD"
        found = not head.is_symlink() and head.is_file() and re.fullmatch(rb"([0-9a-f]{40,64})\n", head.read_bytes())
        return Sha(found[1].decode()) if found else None

    def is_folder(self, name: str) -> bool:
        """A real one, reached through no link."""
        return (self.path / name).is_dir() and (self.path / name).resolve() == self.path.resolve() / name

    def _unlock(self) -> None:
        """Whoever worked here has left, so any lock in its own git folder is a killed git's."""
        for lock in list(self.git.git_dir.rglob("*.lock")):
            remove(lock)

    def _registry(self) -> Lock:
        """Concurrent `git worktree add` calls trip over each other's half-made folders."""
        return Lock.wait_for(self.repository.state / "worktrees.lock")

    def is_registered(self) -> bool:
        if not self.exists or not (back := self.git.git_dir / "gitdir").is_file():
            return False
        linked = back.parent / os.fsdecode(back.read_bytes()).strip()
        return linked.parent == self.path or linked.parent.resolve() == self.path.resolve()

    def _add(self, commit: Sha) -> None:
        remove(self.path)
        remove(self.index)
        with self._registry() as registry:
            add = ("worktree", "add", "--quiet", "--force", "--force", "--detach", "--no-checkout", "--lock")
            self.repository.git.holding(registry, *self._leases).run(
                *add, "--reason", "used by harness", str(self.path), commit
            )
        write_atomically(self._link, os.fsencode(git_dir_of(self.path)))

    def differing(self) -> Iterator[bytes]:
        """List the files that are changed, gone or new since it was handed over, less the ignored and the caches."""
        ignoring = ("--exclude-standard", *(f"--exclude={pattern}" for pattern in self._cache_patterns()))
        listed = self.handed_over.run("ls-files", "-z", "--modified", "--others", *ignoring)
        for name in listed.split(b"\0")[:-1]:
            yield from self.inside_repository(name) if name.endswith(b"/") else [name]
        yield from self._respelled()

    def _respelled(self) -> list[bytes]:
        """The new names that differ from a tracked one only in case, which git overlooks under `core.ignoreCase`."""
        if not self.repository.ignores_case:
            return []
        tracked = set(map(_folded, self.handed_over.run("ls-files", "-z").split(b"\0")[:-1]))
        others = self.handed_over.run("-c", "core.ignoreCase=false", "ls-files", "-z", "--others").split(b"\0")[:-1]
        return [name for name in others if _folded(name) in tracked]

    def find_old_spellings(self, names: Collection[bytes]) -> set[bytes]:
        """Find the tracked files that now go by one of these names, and that such a file system still finds."""
        if not self.repository.ignores_case:
            return set()
        new, entries = set(map(_folded, names)), cache(_entries_of)
        tracked = (name for name in self.handed_over.run("ls-files", "-z").split(b"\0")[:-1] if _folded(name) in new)

        def is_spelled_so(name: bytes) -> bool:
            path = Path(os.fsdecode(name))
            return all(
                normalize("NFC", step.name) in entries(self.path / step.parent) for step in (path, *path.parents[:-1])
            )

        return {name for name in tracked if not is_spelled_so(name)}

    def caches(self) -> list[str]:
        return list(json.loads(self._kept.read_bytes())) if self._kept.exists() else []

    def find_cached(self, paths: Iterable[str]) -> set[str]:
        """Find those of these ignored paths that the policy calls a cache, whoever made them."""
        return set(matching(json.loads(self._keep.read_bytes()), paths)) if self._keep.exists() else set()

    def _cache_patterns(self) -> list[str]:
        """A pattern for each, which matches nothing else."""
        return ["/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in self.caches()]

    def inside_repository(self, folder: bytes) -> list[bytes]:
        """Git will not look into a repository that someone made here, but its files are work too."""
        names = []
        for parent, folders, files in os.walk(self.path / os.fsdecode(folder)):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            folders[:] = [name for name in folders if name != ".git"]
            inside = Path(parent).relative_to(self.path)
            names += [os.fsencode(inside / name) for name in (*files, *links) if name != ".git"]
        ignored = self.ignores(names)
        return [name for name in names if name not in ignored]

    def stamps(self) -> dict[str, str]:
        """What `mark_provided` recorded."""
        return dict(json.loads(self._provided.read_bytes())) if self._provided.exists() else {}

    def stamp(self, name: bytes) -> str:
        try:
            status = (self.path / os.fsdecode(name)).lstat()
        except OSError:
            return "absent"
        return f"{status.st_mtime_ns}/{status.st_size}/{status.st_mode}"


def registered_worktrees(repository: Repository) -> list[Worktree]:
    """List ours from git's own register, which still names them after the repository or the home has changed."""
    found = []
    for back in sorted(repository.common_dir.glob("worktrees/*/gitdir")):
        with suppress(FileNotFoundError):
            path = (back.parent / os.fsdecode(back.read_bytes()).strip()).resolve().parent
            found.append(Worktree(repository, path))
    return [worktree for worktree in found if worktree.exists]


def _folded(name: bytes) -> str:
    return os.fsdecode(name).casefold()


def _entries_of(folder: Path) -> set[str]:
    return {normalize("NFC", entry.name) for entry in folder.iterdir()} if folder.is_dir() else set()
