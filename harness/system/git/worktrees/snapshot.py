"""Reads back what someone left in a worktree: a tree of the work, and the names of what is not in it."""

import os
import posixpath
import shutil
import stat
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.ids import Sha
from harness.model.gate import leftovers
from harness.model.gate.leftovers import RequestedFiles
from harness.model.records.caveats import Kind
from harness.system.git import submodules
from harness.system.git.command import Git, decode_output, join_names, make_git_error
from harness.system.git.submodules import Submodule
from harness.system.git.worktrees import untrusted
from harness.system.git.worktrees.whole_tree import find_old_spellings
from harness.system.git.worktrees.worktree import Worktree

_MAX_SOURCE_BYTES = 2**20
_MAX_SOURCES = 1000
"""In one ignored folder. More than that were generated."""
_NOTHING = RequestedFiles()


@dataclass
class Snapshot:
    """A worktree's files as a tree, with the names of those that were left out."""

    tree: Sha
    left_out: dict[Kind, list[str]] = field(default_factory=dict)
    with_ignored: Sha | None = None
    """The same tree, with the ignored files that may be work."""


def take_snapshot(worktree: Worktree, base: Sha, named: RequestedFiles) -> Snapshot:
    """Store the files as they are now, committed or not. `base` is the commit that the work started from."""
    return _Reader(worktree, base, named).read()


def snapshot_with_set_up(worktree: Worktree) -> Sha:
    """Store the files as they are now, with what set-up changed."""
    return _Reader(worktree, worktree.head, with_set_up=True).read().tree


class _Reader:
    """One snapshot of one worktree, as it is being taken."""

    def __init__(
        self, worktree: Worktree, base: Sha, named: RequestedFiles = _NOTHING, *, with_set_up: bool = False
    ) -> None:
        self.worktree, self.base, self.named, self.with_set_up = worktree, base, named, with_set_up
        self.top = worktree.path
        self.stamps = {name: stamp for name, stamp in worktree.stamps().items() if stamp == "always" or not with_set_up}
        self.provided_folders = tuple(name for name in self.stamps if name.endswith("/"))
        self.handed_over_at = worktree.handed_over_at
        self.left_out: dict[Kind, list[str]] = defaultdict(list)
        self.exists = cache(lambda name: os.path.lexists(f"{self.top}/{name}"))
        self.is_folder = cache(worktree.is_folder)

    def read(self) -> Snapshot:
        self.worktree.repair_git()
        with self.worktree.read_git() as self.git_copy:
            return self._read()

    def _read(self) -> Snapshot:
        worktree = self.worktree
        delivered = (os.fsencode(path) for path in self.named.deliverables if self.exists(path))
        found = dict.fromkeys([*worktree.differing(), *self._list_staged_ignored(), *delivered])
        names = [name for name in found if self.stamps.get(os.fsdecode(name)) not in ("always", worktree.stamp(name))]
        pins = self._find_pins()
        inside = tuple(os.fsencode(f"{path}/") for path, commit in pins.items() if commit)
        names = [name for name in names if not (name + b"/").startswith(inside)]
        for path in (os.fsencode(path) for path, commit in pins.items() if not commit):
            names += [path, *worktree.list_inner_files(path)]
        ignored = self._find_passed_over({*found, *names}, inside)
        names = self._drop_leftovers(names)
        with tempfile.TemporaryDirectory(dir=worktree.state) as scratch:
            index = Path(shutil.copy2(worktree.index, scratch))
            git = replace(worktree.git, index=index)
            gone = {name for name in names if self._is_gone(name) or os.fsdecode(name) in pins}
            if worktree.repository.ignores_case:
                gone |= find_old_spellings(worktree.git, self.top, names)
            if gone:
                git.run("update-index", "--force-remove", "-z", "--stdin", stdin=join_names(gone))
            self._add(git, [name for name in names if name not in gone])
            pinned = [os.fsencode(f"160000 {commit} 0\t{path}") for path, commit in pins.items() if commit]
            if entries := [*self._list_sparse_entries(), *pinned]:
                git.run("update-index", "-z", "--index-info", stdin=join_names(entries))
            snapshot = Snapshot(git.sha("write-tree"), self.left_out)
            if ignored:
                self._add(git, ignored)
                snapshot.with_ignored = git.sha("write-tree")
        return snapshot

    def _add(self, git: Git, names: list[bytes]) -> None:
        """Add files to the index, and note any that git passes over with only a warning, such as `git~1`."""
        command = ("-c", "core.ignoreCase=false", "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        if (result := git.attempt(*command, stdin=join_names(names))).returncode:
            raise make_git_error(command, result)
        if b"Ignoring path " in result.stderr:
            held = set(git.run("ls-files", "-z").split(b"\0"))
            self._note("refused", (name for name in names if name not in held))

    def _note(self, kind: Kind, names: Iterable[bytes | str]) -> None:
        self.left_out[kind] += (decode_output(os.fsencode(name)) for name in names)

    def _drop_leftovers(self, names: list[bytes]) -> list[bytes]:
        """Take out a tool's output and a sandbox's placeholders, unless they are tracked, named or staged."""
        outputs, placeholders = defaultdict(list), []
        for path in map(os.fsdecode, names):
            if output := leftovers.find_output(path, self.exists):
                outputs[output].append(path)
            elif self._is_placeholder(path) and path not in self.named.deliverables:
                placeholders.append(path)
        dropped = {path for path in placeholders if path not in self._indexed}
        self._note("placeholder", sorted(dropped))
        for output, paths in outputs.items():
            unwanted = set(paths) - self._indexed - self.named.among(output, paths)
            if unwanted and not self._tracked.includes(output):
                dropped |= unwanted
                self._note("output", sorted(unwanted) if len(unwanted) < max(len(paths), 2) else [f"{output.root}/"])
        return [name for name in names if os.fsdecode(name) not in dropped]

    def _is_placeholder(self, path: str) -> bool:
        with suppress(OSError):
            status = os.lstat(f"{self.top}/{path}")
            return stat.S_ISREG(status.st_mode) and leftovers.is_placeholder(path, status.st_size, status.st_mode)
        return False

    @cached_property
    def _indexed(self) -> set[str]:
        """The files that were handed over, and those that have been staged since."""
        listed = self.worktree.git.run("ls-files", "-z")
        listed += self.git_copy.attempt("ls-files", "-z").stdout
        return set(map(os.fsdecode, listed.split(b"\0")))

    @cached_property
    def _tracked(self) -> leftovers.Tracked:
        return leftovers.Tracked(self.worktree.repository.paths(self.base))

    def _find_passed_over(self, seen: Collection[bytes], submodules: tuple[bytes, ...]) -> list[bytes]:
        """Note the new files that git does not list. Returns those that are ignored and are to be kept."""
        caches = set(self.worktree.caches())
        listed = self.worktree.git.records("ls-files", "-z", "--others", "--directory")
        tops = [os.fsdecode(name).removesuffix("/") for name in listed if not name.startswith(submodules)]
        unseen = {name: top for top in tops for name in self._walk(top, caches, seen) if name not in seen}
        if not unseen:
            return []
        folders = {name: posixpath.dirname(name) for name in unseen if self.exists(os.fsdecode(name))}
        ignored = self.worktree.ignores({*folders, *filter(None, folders.values())})
        ignored |= {name for name, top in unseen.items() if name not in folders and os.fsencode(top) in ignored}
        self._note("refused", (name for name in unseen if name not in ignored and not self._has_new_spelling(name)))
        by_top, cached = defaultdict(list), self.worktree.find_cached(map(os.fsdecode, folders))
        for name in (name for name in folders if name in ignored and os.fsdecode(name) not in cached):
            by_top[unseen[name]].append(os.fsdecode(name))
        in_folder = {os.fsdecode(name) for name, folder in folders.items() if folder in ignored}
        return [
            os.fsencode(path) for top in by_top for path in self._classify_ignored(top, by_top[top], in_folder, seen)
        ]

    def _classify_ignored(self, top: str, paths: list[str], in_folder: set[str], seen: Collection[bytes]) -> list[str]:
        """Note the ignored files under one untracked path, and return those to keep."""
        work = sorted(path for path in paths if leftovers.may_be_work(path) and not self._is_program(path))
        if len(work) > _MAX_SOURCES:
            self._note("output", [f"{top}/"])
            return []
        kept = [path for path in work if leftovers.is_safe_to_keep(path) and self._is_small_file(path)]
        is_all_text = len(kept) == len(paths) and not any(map(self._is_binary, kept))
        others = chain(self._tracked.paths, map(os.fsdecode, seen))
        written = leftovers.find_written(top, in_folder.intersection(kept), others, is_all_text=is_all_text)
        self._note("source", sorted(written))
        self._note("ignored", (path for path in kept if path not in written))
        self._note("unkept", sorted(set(work).difference(kept)))
        return kept

    def _has_new_spelling(self, name: bytes) -> bool:
        """Tell whether this is a tracked file in a folder that was renamed only in case.

        Where case is ignored, git lists such a folder as new, and not the files in it.
        """
        return self.worktree.repository.ignores_case and os.fsdecode(name) in self._indexed

    def _walk(self, top: str, caches: Collection[str], seen: Collection[bytes]) -> Iterator[bytes]:
        """List the files under an untracked path, less a tool's and set-up's. What cannot be entered is listed too."""
        pending = [top]
        while pending:
            path = pending.pop()
            if os.fsencode(path) in seen or path in caches or f"{path}/" in caches:
                continue
            try:
                status = os.lstat(f"{self.top}/{path}")
                is_folder = stat.S_ISDIR(status.st_mode) and not path.endswith("/.git")
                if self.stamps.get(path) == "always" or leftovers.find_output(path + "/" * is_folder, self.exists):
                    continue
                if is_folder and not leftovers.is_generated(path):
                    pending += (f"{path}/{entry.name}" for entry in os.scandir(f"{self.top}/{path}"))
                elif not is_folder and not self._is_from_set_up(path, status):
                    yield os.fsencode(path)
            except FileNotFoundError:
                continue
            except OSError:
                yield os.fsencode(path)

    def _is_from_set_up(self, path: str, status: os.stat_result) -> bool:
        """Tell whether a file is from before the hand-over. Within one clock tick, that goes by who made its folder."""
        age = self.handed_over_at - status.st_ctime_ns
        return age > 0 or (age == 0 and path.startswith(self.provided_folders))

    def _is_small_file(self, path: str) -> bool:
        with suppress(OSError):
            status = (self.top / path).lstat()
            is_small = stat.S_ISREG(status.st_mode) and status.st_size <= _MAX_SOURCE_BYTES
            return is_small and os.access(self.top / path, os.R_OK)
        return False

    def _is_program(self, path: str) -> bool:
        """Tell whether a compiler made this file: it is executable, and no script."""
        return os.access(self.top / path, os.X_OK) and self._is_binary(path)

    def _is_binary(self, path: str) -> bool:
        with suppress(OSError):
            if stat.S_ISREG((self.top / path).lstat().st_mode):
                with (self.top / path).open("rb") as file:
                    return b"\0" in file.read(8000)  # As git decides it.
        return False

    def _find_pins(self) -> dict[str, Sha | None]:
        """Return the commit that each submodule now stands at, or None where one has become a plain folder."""
        worktree, filled = self.worktree, self.worktree.submodules()
        if not worktree.had_submodules and not (self.top / submodules.FILE).is_file():
            return {}
        staged = handed = submodules.read_gitlinks(worktree.git)
        with suppress(Broken):
            staged = submodules.read_gitlinks(self.git_copy) if (self.git_copy.git_dir / "index").exists() else handed
        declared = submodules.read_declared(worktree.repository, self.top / submodules.FILE)
        pins: dict[str, Sha | None] = {}
        for path in filter(self.is_folder, handed | staged):
            if path in declared and path in staged:
                pins[path] = self._pin(declared[path], filled.get(path), handed.get(path), staged[path])
            elif path in handed and path not in staged:
                pins[path] = None
        return pins

    def _pin(self, submodule: Submodule, filled: Worktree | None, handed: Sha | None, staged: Sha) -> Sha:
        """Keep the commit that a submodule stands at, with its edits. It is `filled` if it was handed over."""
        with ExitStack() as copies:
            source = head = None
            if git_folder := self.worktree.find_git_folder(submodule.path):
                submodule.make_repository(like=staged)
                source = copies.enter_context(
                    untrusted.copy_to_read(submodule.repository, git_folder, self.worktree.state)
                )
                head = untrusted.find_commit(source, "HEAD")
            moved = None if head in (handed, self.stamps.get(submodule.path)) else head
            commit, folder = moved or staged, self.top / submodule.path
            if moved:
                submodule.keep(moved, source, git_folder)
            if filled and handed and any(folder.iterdir()):
                commit = self._commit_edits(submodule, filled, moved or handed) or commit
            elif head:  # The builder added it, moved it or filled it.
                if not moved:
                    submodule.keep(head, source, git_folder)
                state = Path(copies.enter_context(tempfile.TemporaryDirectory(dir=self.worktree.state)))
                inner = Worktree(submodule.repository, folder, state=state, git_folder=git_folder, outer=self.worktree)
                inner.git.attempt("read-tree", head)
                commit = self._commit_edits(submodule, inner, head) or commit
            if commit not in (moved, handed):
                submodule.keep(commit, source, git_folder)
        return commit

    def _commit_edits(self, submodule: Submodule, inner: Worktree, head: Sha) -> Sha | None:
        """Commit what is not committed in a submodule, unless git is set to overlook that."""
        repository = inner.repository
        if (ignore := submodule.setting("ignore")) in ("dirty", "all"):
            return None
        if not repository.objects.find(f"{head}^{{commit}}"):
            return None
        snapshot = _Reader(inner, head, with_set_up=self.with_set_up).read()
        for kind, names in snapshot.left_out.items():
            reported_as: Kind = "unkept" if kind in ("source", "ignored") else kind
            self.left_out[reported_as] += (f"{submodule.path}/{name}" for name in names)
        if not repository.changed(head, snapshot.tree, *(["--diff-filter=a"] if ignore == "untracked" else [])):
            return None
        return repository.commit(snapshot.tree, [head], "Uncommitted changes")

    def _list_staged_ignored(self) -> list[bytes]:
        """List the ignored files that were staged, since `git add -f` and `git mv` say that a file is work.

        The worktree's own index is asked only for such names.
        """
        git = replace(self.worktree.git, index=self.git_copy.git_dir / "index")
        listed = git.attempt("ls-files", "-z", "--cached", "--ignored", "--exclude-standard").stdout
        names = (name for name in listed.split(b"\0")[:-1] if not os.fsdecode(name).startswith(self.provided_folders))
        return [name for name in names if not self._is_gone(name)]

    def _list_sparse_entries(self) -> list[bytes]:
        """List the index entries of files that are absent only because someone made this checkout sparse."""
        if not (self.git_copy.git_dir / "info/sparse-checkout").exists():
            return []
        listed = self.git_copy.attempt("ls-files", "-z", "--stage", "-t").stdout.split(b"\0")
        hidden = [each[2:] for each in listed if each.startswith(b"S ") and self._is_gone(each.partition(b"\t")[2])]
        blobs = (entry.split()[1] for entry in hidden if not entry.startswith(b"160000"))
        untrusted.take_blobs(self.worktree.repository, self.git_copy, blobs)
        return hidden

    def _is_gone(self, name: bytes) -> bool:
        """Tell whether a file is deleted, or now a plain folder, or behind a link that took its folder's place."""
        path = os.fsdecode(name)
        try:
            if not self.is_folder(posixpath.dirname(path)):
                return True
            mode = os.lstat(f"{self.top}/{path}").st_mode
        except (FileNotFoundError, NotADirectoryError):
            return True
        except OSError:  # Its path is too long from the root, though git reaches it from the worktree.
            return False
        return not (stat.S_ISLNK(mode) or stat.S_ISREG(mode) or self.exists(f"{path}/.git"))
