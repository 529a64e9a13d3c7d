"""One detached worktree of ours: making it clean, and reading back what someone left in it.

Whoever works in it may stage, commit, switch branches or damage its git link. None of that is trusted: the
worktree's git folder is remembered beside it, with a private copy of the index as it was handed over.
Each submodule in it is a worktree in turn.
"""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

from harness.core.errors import Broken
from harness.core.ids import Sha, digest
from harness.core.model import matching
from harness.git import submodules
from harness.git.command import Git, split
from harness.git.repository import Repository, git_dir_of
from harness.git.submodules import Submodule, patterns_inside
from harness.process.files import remove, write_atomically
from harness.process.lock import Lock

_LEFTOVERS = (
    *("index", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_LOG"),
    *("rebase-merge", "rebase-apply", "sequencer", "modules", "info/sparse-checkout"),
)
_FILLING = threading.Semaphore(max(os.cpu_count() or 0, 2))
"""New worktrees are filled a few at a time. Together they would take as long, and all be ready only at the end."""


class _WholeTree(Git):
    """The common git folder is also the owner's checkout's, and holds their sparse-checkout patterns."""

    def argv(self, *args: str) -> list[str]:
        return super().argv("-c", "core.sparseCheckout=false", "-c", "index.sparse=false", *args)


class Worktree:
    def __init__(self, repository: Repository, path: Path, *leases: Lock, notes: Path | None = None) -> None:
        self.repository, self.path, self._leases = repository, path, leases
        self.notes = notes or path.with_name(f"{path.name}.state")
        self._link = self.notes / "git-dir"
        self._index = self.notes / "index"
        self._provided = self.notes / "provided.json"
        self._kept = self.notes / "caches.json"
        self._filled = self.notes / "submodules.json"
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
        if self._is_registered():
            with suppress(Broken):  # Such as for a read-only folder, which git cannot empty. Starting anew can.
                return self._reset(commit, keep)
        self._add(commit)
        return self._reset(commit, keep)

    def _reset(self, commit: Sha, keep: Sequence[str]) -> None:
        git = self.git
        remove(self.path / ".git")
        (self.path / ".git").write_bytes(b"gitdir: " + os.fsencode(git.git_dir) + b"\n")
        for leftover in _LEFTOVERS:
            remove(git.git_dir / leftover)
        self._unlock()
        if self._index.exists():
            shutil.copy2(self._index, git.git_dir / "index")
        if not self._detached_at():  # Or the reset would move the branch that it is on.
            git.run("update-ref", "--no-deref", "HEAD", commit)
        with nullcontext() if self._index.exists() else _FILLING:
            failed = git.attempt("reset", "--hard", "--quiet", commit, "--").returncode
        if failed:
            remove(git.git_dir / "index")  # A crash may have cut our copy short. Without one, git only takes longer.
            git.run("reset", "--hard", "--quiet", commit, "--")
        for path in self._submodules():  # Git would leave the link in a folder that is no longer a submodule.
            remove(self.path / path / ".git")
        if keep:
            git.run("clean", "-ffdq", *(f"--exclude={pattern}" for pattern in self._caches()))
        git.run("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))
        remove(self._index.with_suffix(".lock"))
        shutil.copy2(git.git_dir / "index", self._index)
        remove(self._provided)
        self._fill_submodules(commit, keep)

    @property
    def head(self) -> Sha:
        return self._detached_at() or self.git.sha("rev-parse", "HEAD")

    def leave_branch(self) -> None:
        """Left on a branch, it would keep the owner from checking that branch out, and the lane from moving it."""
        for inner in self._submodules().values():
            inner.leave_branch()
        if self._is_registered() and not self._detached_at():
            self._unlock()
            self.git.attempt("update-ref", "--no-deref", "HEAD", "HEAD")

    def mark_provided(self, always: Iterable[bytes], keep: Sequence[str], *, is_clean: bool = False) -> None:
        """Keep `always` and the caches out of snapshots, and what else set-up wrote for as long as it is untouched.

        If it `is_clean`, nothing untracked but `always` can be there.
        """
        write_atomically(self._kept, json.dumps(matching(keep, self.untracked()) if keep else []).encode())
        stamps = {os.fsdecode(name): self._stamp(name) for name in self._differing()}
        ignored = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        always = [*always, *([] if is_clean else self._handed_over.run(*ignored).split(b"\0")[:-1])]
        stamps |= {os.fsdecode(name): "always" for name in always}
        for path, inner in self._submodules().items():
            inner.mark_provided((), patterns_inside(path, keep))
            if path in stamps and (moved := submodules.checked_out(inner.path)):
                stamps[path] = moved[1]
        write_atomically(self._provided, json.dumps(stamps).encode())

    def snapshot(self, *, with_set_up: bool = False) -> Sha:
        """The tree of the files as they are now, committed or not, less the provided and the ignored."""
        stamps = {name: stamp for name, stamp in self._stamps().items() if stamp == "always" or not with_set_up}
        found = dict.fromkeys([*self._differing(), *self._staged_though_ignored(stamps)])
        names = [name for name in found if stamps.get(os.fsdecode(name)) not in ("always", self._stamp(name))]
        pins = self._pins(stamps, with_set_up)
        inside = tuple(os.fsencode(f"{path}/") for path, commit in pins.items() if commit)
        names = [name for name in names if not (name + b"/").startswith(inside)]
        for path in (os.fsencode(path) for path, commit in pins.items() if not commit):
            names += [path, *self._inside_repository(path)]
        scratch = self.notes / f"index-{os.getpid()}"
        remove(scratch.with_suffix(".lock"))
        shutil.copy2(self._index, scratch)
        git = _WholeTree(self.repository.common_dir, self.path, scratch)
        try:
            gone = {name for name in names if self._is_gone(name) or os.fsdecode(name) in pins}
            if gone:
                git.run("update-index", "--force-remove", "-z", "--stdin", stdin=_joined(gone))
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            git.run(*update, stdin=_joined(name for name in names if name not in gone))
            pinned = [os.fsencode(f"160000 {commit} 0\t{path}") for path, commit in pins.items() if commit]
            if entries := [*self._outside_its_cone(), *pinned]:
                git.run("update-index", "-z", "--index-info", stdin=_joined(entries))
            return git.sha("write-tree")
        finally:
            remove(scratch)

    def modified(self) -> list[str]:
        """The tracked files that have changed since it was handed over."""
        inside = [f"{path}/{name}" for path, inner in self._submodules().items() for name in inner.modified()]
        return [*split(self._handed_over.run("ls-files", "-z", "--modified")), *inside]

    def untracked(self) -> list[str]:
        """Ignored or not, with each wholly untracked folder as one name."""
        inside = [f"{path}/{name}" for path, inner in self._submodules().items() for name in inner.untracked()]
        return [*split(self._handed_over.run("ls-files", "-z", "--others", "--directory")), *inside]

    def ignores(self, names: Iterable[bytes]) -> set[bytes]:
        """Those that its ignore rules match, tracked or not."""
        ask = ("check-ignore", "--no-index", "-z", "--stdin")
        return set(self._handed_over.run(*ask, stdin=_joined(names), ok=(0, 1)).split(b"\0")[:-1])

    def remove(self, but: Path | None = None) -> None:
        """`but` is a lock in its notes, which someone may be about to take."""
        for inner in self._submodules().values():
            inner.remove()
        with self._registry():
            if self._is_registered():
                remove(self.git.git_dir)
            remove(self.path)
            for note in set(self.notes.iterdir()) - {but} if but else [self.notes]:
                remove(note)

    def _fill_submodules(self, commit: Sha, keep: Sequence[str]) -> None:
        remove(self._filled)
        if not (self.path / submodules.FILE).is_file():
            return
        declared, filled = submodules.declared(self.repository, commit), {}
        for path, pinned in submodules.links(self._handed_over).items():
            if (submodule := declared.get(path)) and submodule.setting("update") != "none":
                filled[path] = submodule.name
                write_atomically(self._filled, json.dumps(filled).encode())
                submodule.provide(pinned)
                self._inner(submodule).reset(pinned, patterns_inside(path, keep))
            elif self._is_folder(path):
                remove(self.path / path)
                (self.path / path).mkdir()

    def _inner(self, submodule: Submodule) -> "Worktree":
        notes = self.notes / "submodules" / digest([submodule.name, submodule.path])[:16]
        return Worktree(submodule.repository, self.path / submodule.path, *self._leases, notes=notes)

    def _submodules(self) -> dict[str, "Worktree"]:
        """Those that were handed over, and whose folders are still there."""
        filled = json.loads(self._filled.read_bytes()) if self._filled.exists() else {}
        present = (Submodule(self.repository, name, path) for path, name in filled.items() if self._is_folder(path))
        return {submodule.path: self._inner(submodule) for submodule in present}

    def _pins(self, stamps: dict[str, str], with_set_up: bool) -> dict[str, Sha | None]:
        """The commit that each submodule now stands at, or None where one has become a plain folder."""
        if not self._filled.exists() and not (self.path / submodules.FILE).is_file():
            return {}
        staged = handed = submodules.links(self._handed_over)
        with suppress(Broken):
            staged = submodules.links(self.git) if (self.git.git_dir / "index").exists() else handed
        declared, filled = submodules.declared(self.repository, self.path / submodules.FILE), self._submodules()
        pins: dict[str, Sha | None] = {}
        for path in filter(self._is_folder, handed | staged):
            if path in declared and path in staged:
                source, head = submodules.checked_out(self.path / path) or (None, None)
                moved = None if head in (handed.get(path), stamps.get(path)) else head
                commit = moved or staged[path]
                if moved:
                    declared[path].keep(moved, source)
                if path in filled and path in handed and any((self.path / path).iterdir()):
                    commit = filled[path]._with_edits(declared[path], moved or handed[path], with_set_up) or commit
                if commit not in (moved, handed.get(path)):
                    declared[path].keep(commit, source)
                pins[path] = commit
            elif path in handed and path not in staged:
                pins[path] = None
        return pins

    def _with_edits(self, submodule: Submodule, head: Sha, with_set_up: bool) -> Sha | None:
        """A commit of what is not committed in this submodule, unless git is set to overlook that."""
        if (ignore := submodule.setting("ignore")) in ("dirty", "all"):
            return None
        tree, only = self.snapshot(with_set_up=with_set_up), ["--diff-filter=a"] if ignore == "untracked" else []
        if not self.repository.objects.find(f"{head}^{{commit}}") or not self.repository.changed(head, tree, *only):
            return None
        return self.repository.commit(tree, [head], "Uncommitted changes")

    def _detached_at(self) -> Sha | None:
        """None too where git must be asked, as with reftables."""
        head = self.git.git_dir / "HEAD"
        found = not head.is_symlink() and head.is_file() and re.fullmatch(rb"([0-9a-f]{40,64})\n", head.read_bytes())
        return Sha(found[1].decode()) if found else None

    def _is_folder(self, name: str) -> bool:
        """A real one, reached through no link."""
        return (self.path / name).is_dir() and (self.path / name).resolve() == self.path.resolve() / name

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
        return linked.parent == self.path or linked.parent.resolve() == self.path.resolve()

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
        ignored = self.ignores(names)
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
