"""One detached worktree of ours: making it clean, and reading back what someone left in it.

Whoever works in it may stage, commit, switch branches or damage its git link. None of that is trusted: the
worktree's git folder is remembered beside it, with a private copy of the index as it was handed over.
"""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.core.ids import Sha
from harness.core.model import matching
from harness.git.command import Git, split
from harness.git.repository import Repository, git_dir_of
from harness.process.files import remove, write_atomically
from harness.process.lock import Lock

_LEFTOVERS = (
    *("index", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG"),
    *("rebase-merge", "rebase-apply", "sequencer", "info/sparse-checkout"),
)


class _WholeTree(Git):
    """The common git folder is also the owner's checkout's, and holds their sparse-checkout patterns."""

    def argv(self, *args: str) -> list[str]:
        return super().argv("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", *args)


class Worktree:
    def __init__(self, repository: Repository, path: Path, *leases: Lock) -> None:
        self.repository, self.path, self._leases = repository, path, leases
        self.notes = path.with_name(f"{path.name}.state")
        self._link = self.notes / "git-dir"
        self._index = self.notes / "index"
        self._provided = self.notes / "provided.json"
        self._kept = self.notes / "caches.json"
        self._handed_over = _WholeTree(repository.common_dir, path, self._index)

    @property
    def git(self) -> Git:
        return Git(Path(os.fsdecode(self._link.read_bytes())), self.path, locks=self._leases)

    @property
    def exists(self) -> bool:
        return self._link.exists() and self.path.is_dir() and not self.path.is_symlink()

    def reset(self, commit: Sha, keep: Sequence[str] = ()) -> None:
        """Make it hold `commit` and nothing else, but for the caches that match `keep`.

        A cache is ignored by git, or was made by set-up. A new source file that happens to match is not one.
        """
        if not self._is_registered():
            self._add(commit)
        git = self.git
        remove(self.path / ".git")
        (self.path / ".git").write_bytes(b"gitdir: " + os.fsencode(git.git_dir) + b"\n")
        for leftover in _LEFTOVERS:
            remove(git.git_dir / leftover)
        self._unlock()
        if self._index.exists():
            shutil.copy2(self._index, git.git_dir / "index")
        git.run("update-ref", "--no-deref", "HEAD", commit)  # Or the reset would move a branch that it is on.
        if git.attempt("reset", "--hard", "--quiet").returncode:
            remove(git.git_dir / "index")  # A crash may have cut our copy short. Without one, git only takes longer.
            git.run("reset", "--hard", "--quiet")
        if keep:
            git.run("clean", "-ffdq", *(f"--exclude={pattern}" for pattern in self._caches()))
        git.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))
        remove(self._index.with_suffix(".lock"))
        shutil.copy2(git.git_dir / "index", self._index)
        remove(self._provided)

    def leave_branch(self) -> None:
        """Left on a branch, it would keep the owner from checking that branch out, and the lane from moving it."""
        if self._is_registered() and (self.git.git_dir / "HEAD").read_bytes().startswith(b"ref:"):
            self._unlock()
            self.git.attempt("update-ref", "--no-deref", "HEAD", "HEAD")

    def mark_provided(self, always: Iterable[bytes], keep: Sequence[str]) -> None:
        """Keep `always` and the caches out of snapshots, and what else set-up wrote for as long as it is untouched."""
        write_atomically(self._kept, json.dumps(matching(keep, self.untracked()) if keep else []).encode())
        stamps = {os.fsdecode(name): self._stamp(name) for name in self._differing()}
        ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        always = [*always, *self._handed_over.run(*ignored).split(b"\0")[:-1]]
        stamps |= {os.fsdecode(name): "always" for name in always}
        write_atomically(self._provided, json.dumps(stamps).encode())

    def snapshot(self, *, with_set_up: bool = False) -> Sha:
        """The tree of the files as they are now, committed or not, less the provided and the ignored."""
        stamps = {name: stamp for name, stamp in self._stamps().items() if stamp == "always" or not with_set_up}
        found = dict.fromkeys([*self._differing(), *self._staged_though_ignored(stamps)])
        names = [name for name in found if stamps.get(os.fsdecode(name)) not in ("always", self._stamp(name))]
        scratch = self.notes / f"index-{os.getpid()}"
        remove(scratch.with_suffix(".lock"))
        shutil.copy2(self._index, scratch)
        git = _WholeTree(self.repository.common_dir, self.path, scratch)
        try:
            gone = {name for name in names if self._is_gone(name)}
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(gone))
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            git.run(*update, stdin=_joined(name for name in names if name not in gone))
            if entries := self._outside_its_cone():
                git.run("update-index", "-z", "--index-info", stdin=_joined(entries))
            return git.sha("write-tree")
        finally:
            remove(scratch)

    def modified(self) -> list[str]:
        """The tracked files that have changed since it was handed over."""
        return split(self._handed_over.run("ls-files", "-z", "--modified"))

    def untracked(self) -> list[str]:
        """Ignored or not, with each wholly untracked folder as one name."""
        return split(self._handed_over.run("ls-files", "-z", "--others", "--directory"))

    def remove(self) -> None:
        with self._registry():
            if self._is_registered():
                remove(self.git.git_dir)
            remove(self.path)
            remove(self.notes)

    def _unlock(self) -> None:
        """Whoever worked here has left, so any lock in its own git folder is a killed git's."""
        for lock in list(self.git.git_dir.rglob("*.lock")):
            remove(lock)

    def _registry(self) -> Lock:
        """Concurrent `git worktree add` calls trip over each other's half-made folders."""
        return Lock.wait_for(self.repository.state / "worktrees.lock")

    def _is_registered(self) -> bool:
        if not self.exists or not (back := self.git.git_dir / "gitdir").is_file():
            return False
        linked = back.parent / os.fsdecode(back.read_bytes()).strip()
        return linked.parent.resolve() == self.path.resolve()

    def _add(self, commit: Sha) -> None:
        remove(self.path)
        remove(self._index)
        with self._registry() as registry:
            add = ("worktree", "add", "--quiet", "--force", "--force", "--detach", "--no-checkout", "--lock")
            self.repository.git.holding(registry, *self._leases).run(
                *add, "--reason", "used by harness", str(self.path), commit
            )
        write_atomically(self._link, os.fsencode(git_dir_of(self.path)))

    def _differing(self) -> Iterator[bytes]:
        ignoring = ("--exclude-standard", *(f"--exclude={pattern}" for pattern in self._caches()))
        listed = self._handed_over.run("ls-files", "-z", "--modified", "--others", *ignoring)
        for name in listed.split(b"\0")[:-1]:
            yield from self._inside_repository(name) if name.endswith(b"/") else [name]

    def _staged_though_ignored(self, stamps: dict[str, str]) -> list[bytes]:
        """`git add -f` and `git mv` say that a file is work. Its index is asked only for such names."""
        if not self._is_registered():
            return []
        listed = self.git.attempt("ls-files", "-z", "--cached", "--ignored", "--exclude-standard").stdout
        provided_folders = tuple(os.fsencode(name) for name in stamps if name.endswith("/"))
        names = (name for name in listed.split(b"\0")[:-1] if not name.startswith(provided_folders))
        return [name for name in names if not self._is_gone(name)]

    def _outside_its_cone(self) -> list[bytes]:
        """The index entries of files that are absent only because someone made this checkout sparse."""
        if not self._is_registered() or not (self.git.git_dir / "info/sparse-checkout").exists():
            return []
        listed = self.git.attempt("ls-files", "-z", "--stage", "-t").stdout.split(b"\0")
        return [entry[2:] for entry in listed if entry.startswith(b"S ") and self._is_gone(entry.partition(b"\t")[2])]

    def _caches(self) -> list[str]:
        """A pattern for each, which matches nothing else."""
        names = json.loads(self._kept.read_bytes()) if self._kept.exists() else []
        return ["/" + re.sub(r"([][*?\\ ])", r"\\\1", name) for name in names]

    def _inside_repository(self, folder: bytes) -> list[bytes]:
        """Git will not look into a repository that someone made here, but its files are work too."""
        names = []
        for parent, folders, files in os.walk(self.path / os.fsdecode(folder)):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            folders[:] = [name for name in folders if name != ".git"]
            inside = Path(parent).relative_to(self.path)
            names += [os.fsencode(inside / name) for name in (*files, *links) if name != ".git"]
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        ignored = set(self._handed_over.run(*ask, stdin=_joined(names), ok=(0, 1)).split(b"\0"))
        return [name for name in names if name not in ignored]

    def _is_gone(self, name: bytes) -> bool:
        """Deleted, or now a plain folder, or behind a link that took its folder's place."""
        path = self.path / os.fsdecode(name)
        if path.parent.resolve() != self.path.resolve() / path.parent.relative_to(self.path):
            return True
        return not (path.is_symlink() or path.is_file() or (path / ".git").exists())

    def _stamps(self) -> dict[str, str]:
        return dict(json.loads(self._provided.read_bytes())) if self._provided.exists() else {}

    def _stamp(self, name: bytes) -> str:
        try:
            status = (self.path / os.fsdecode(name)).lstat()
        except OSError:
            return "absent"
        return f"{status.st_mtime_ns}/{status.st_size}/{status.st_mode}"


def _joined(names: Iterable[bytes]) -> bytes:
    return b"".join(name + b"\0" for name in names)
