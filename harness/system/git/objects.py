"""Reads and writes git objects: in process where libgit2 can, and through git where it cannot."""

import stat
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from harness.model.base.ids import Sha
from harness.system.git.command import Git, decode_output, join_lines

if TYPE_CHECKING:
    from harness.system.git.libgit2 import Libgit2

T = TypeVar("T")
_NAME, _EMAIL = "harness", "harness@localhost"
ANONYMOUS = ("-c", f"user.name={_NAME}", "-c", f"user.email={_EMAIL}")
FIXED_DATE = 946684800
"""For a commit whose name must depend only on its content."""
_MAX_PATHS = 50


def make_anonymous_headers(at: float | None = None) -> bytes:
    """Return the author and committer lines of a commit that is no person's."""
    who = f"{_NAME} <{_EMAIL}> {int(at or time.time())} +0000"
    return f"author {who}\ncommitter {who}\n".encode()


class Objects:
    """A repository's objects, for the look-ups and commits that every turn needs."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._library: Libgit2 | None = None
        self._lock = threading.Lock()
        self._peeled: dict[Sha, Sha | None] = {}

    def warm(self) -> None:
        """Load libgit2. Only a long-lived process should, since that costs as much as dozens of git calls."""
        from harness.system.git.libgit2 import Libgit2

        with suppress(Exception):  # Such as a reftable or SHA-256 repository.
            self._library = self._library or Libgit2(self._git.git_dir)

    def _try_in_process(self, in_process: Callable[["Libgit2"], T], otherwise: Callable[[], T]) -> T:
        """Return libgit2's answer if it is loaded and does not raise, or else call `otherwise`."""
        if self._library:
            with self._lock, suppress(Exception):
                return in_process(self._library)
        return otherwise()

    def find(self, name: str) -> Sha | None:
        """Return the object that a revision names, such as `refs/heads/main` or `COMMIT:PATH`, or None."""
        return self._try_in_process(lambda library: library.find(name), lambda: self._git.find(name))

    def peel(self, names: Collection[Sha]) -> dict[Sha, Sha | None]:
        """Return the commit that each object is or tags, if any.

        Answers are remembered until they are not asked for.
        """
        known = self._peeled

        def by_git() -> list[Sha | None]:
            asked = join_lines(f"{name}^{{commit}}" for name in new)
            lines = self._git.attempt("cat-file", "--batch-check=%(objectname)", stdin=asked).stdout.splitlines()
            return [None if b" " in line else Sha(line.decode()) for line in lines]

        if new := [name for name in names if not known.get(name)]:
            answers = self._try_in_process(lambda library: [library.peel(name) for name in new], by_git)
            known = known | dict(zip(new, answers, strict=False))
        self._peeled = found = {name: known.get(name) for name in names}
        return found

    def tree(self, commit: Sha) -> Sha:
        return self.find(f"{commit}^{{tree}}") or self._git.sha("rev-parse", "--verify", f"{commit}^{{tree}}")

    def blobs(self, commits: Sequence[Sha], paths: Iterable[str]) -> dict[str, list[str | None]]:
        """Return each path's blob in each of the commits, or None where it is no file, with one call to git."""
        if not (wanted := sorted(set(paths))):
            return {}
        asked = join_lines(f"{commit}:{path}" for path in wanted for commit in commits)
        lines = self._git.run("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked).splitlines()
        found = iter(line.split()[0].decode() if line.endswith(b" blob") else None for line in lines)
        return {path: [next(found) for _ in commits] for path in wanted}

    def file(self, commit: str, path: str) -> bytes | None:
        """Return a file's content in a commit, following links that stay inside it, or None if there is none."""

        def by_git() -> bytes | None:
            reply = self._git.run("cat-file", "--batch", "--follow-symlinks", stdin=f"{commit}:{path}\n".encode())
            header, _, content = reply.partition(b"\n")
            return content[:-1] if header.split()[-2:-1] == [b"blob"] else None

        return self._try_in_process(lambda library: library.file(commit, path), by_git)

    def entry(self, commit: Sha, path: str) -> tuple[int, bytes | None]:
        """Return a path's mode, or 0 if it is absent, and its content if it is a plain file."""

        def by_git() -> tuple[int, bytes | None]:
            fields = self._git.text("ls-tree", commit, "--", path).split()
            mode = int(fields[0], 8) if fields else 0
            return mode, self._git.run("cat-file", "blob", fields[2]) if stat.S_ISREG(mode) else None

        return self._try_in_process(lambda library: library.entry(commit, path), by_git)

    def read_commits(self, base: Sha, tip: Sha) -> dict[Sha, bytes]:
        """Return the stored text of each commit that `tip` has and `base` lacks."""

        def by_git() -> dict[Sha, bytes]:
            names = self._git.text("rev-list", f"{base}..{tip}").split()
            return dict(zip(map(Sha, names), self._git.read_objects(names), strict=True))

        return self._try_in_process(lambda library: library.read_commits(base, tip), by_git)

    def certainly_lack(self, tree: Sha, paths: Sequence[str], needles: Sequence[bytes]) -> bool:
        """Return True only if each path is a plain file that holds no needle, and that is cheap to know."""
        return len(paths) <= _MAX_PATHS and self._try_in_process(
            lambda library: library.lacks(tree, paths, needles), lambda: False
        )

    def sizes(self, commit: Sha, paths: Sequence[str]) -> dict[str, int]:
        """Return the size in bytes of each of these files that the commit has, without reading them."""

        def by_git() -> dict[str, int]:
            listed = (decode_output(each).partition("\t") for each in self._git.records("ls-tree", "-rlz", commit))
            found = {path: about.rpartition(" ")[2] for about, _, path in listed}
            return {path: int(found[path]) for path in paths if found.get(path, "").isdigit()}

        def by_name() -> dict[str, int]:
            asked = join_lines(f"{commit}:{path}" for path in paths)
            sizes = self._git.text("cat-file", "--batch-check=%(objectsize)", stdin=asked).split("\n")
            return {path: int(size) for path, size in zip(paths, sizes, strict=False) if size.isdigit()}

        if len(paths) > 20 * _MAX_PATHS or any(not path.isprintable() or "\\" in path for path in paths):
            return by_git()
        return self._try_in_process(lambda library: library.sizes(commit, paths), by_name)

    def is_certainly_whole(self, commit: Sha) -> bool:
        """Return True only if all that a commit adds to its first parent is on disk, and that is cheap to know."""
        return self._try_in_process(lambda library: library.is_all_loose(commit), lambda: False)

    def changed(self, old: Sha, new: Sha) -> list[str] | None:
        """Return the paths that differ, or None where that is not cheap to know."""
        return self._try_in_process(lambda library: library.changed(old, new), lambda: None)

    def union(self, base: Sha, ours: Sha, theirs: Sha) -> Sha | None:
        """Return the merged tree if the two sides plainly have nothing to do with each other, or else None."""
        return self._try_in_process(lambda library: library.union(base, ours, theirs), lambda: None)

    def commit(self, tree: Sha, parents: Sequence[Sha], headers: bytes, message: bytes) -> Sha:
        """Store a commit. `headers` are its author and committer, as whole lines."""
        lines = [f"tree {tree}\n", *(f"parent {parent}\n" for parent in parents)]
        text = "".join(lines).encode() + headers + b"\n" + message
        store = ("hash-object", "-t", "commit", "-w", "--stdin")
        return self._try_in_process(
            lambda library: library.store_commit(text), lambda: self._git.sha(*store, stdin=text)
        )

    def point(self, ref: str, commit: Sha) -> None:
        """Set a ref to a commit."""

        def by_git() -> None:
            self._git.run("update-ref", ref, commit)

        self._try_in_process(lambda library: library.point(ref, commit), by_git)
