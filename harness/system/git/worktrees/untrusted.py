"""Reads a git folder that an agent could write, without ever giving it to git.

Git gets a copy with a config of ours, and with only the plain files that hold refs, objects and the index. So there is
no hook, filter, link, pipe or borrowed store of the agent's in it. Objects leave the copy only by way of a pack, which
names each one anew by its content.
"""

import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harness.model.base.ids import Sha
from harness.system.git import large_files
from harness.system.git.command import FETCH, Git, make_config_options, make_git_error
from harness.system.git.pruning import is_whole
from harness.system.git.repository import Repository
from harness.system.git.worktrees import settings
from harness.system.git.worktrees.private import describe_format, list_alternates, make_skeleton

_OBJECTS = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w.-]+\.(pack|idx))")
_COPIED_FILES = re.compile(
    r"(ORIG_|FETCH_)?HEAD|index|sharedindex\.\w+|packed-refs|shallow|info/sparse-checkout"
    rf"|(refs|logs|reftable)/.+(?<!\.lock)|{_OBJECTS.pattern}"
)
_SKIPPED_FOLDERS = ("modules", "lfs", "worktrees", "hooks")
_DISK_ERROR = re.compile(rb"No space left|quota exceeded|Read-only file system|insufficient permission|File too large")
_TRIES = 3
"""The owner's `git gc --prune=now` may take objects as they arrive."""


def find_git_folder(work_tree: Path, within: Sequence[Path]) -> Path | None:
    """Find the folder that a `.git` is or names, unless that is outside all of these."""
    found = work_tree / ".git"
    with suppress(OSError, RuntimeError, ValueError):
        if not found.is_dir():
            with _open_plain(found) as file:
                found = work_tree / os.fsdecode(file.read(8192)).removeprefix("gitdir:").strip()
        if (found := found.resolve()).is_dir() and any(found.is_relative_to(_resolve_parent(each)) for each in within):
            return found
    return None


def has_objects(folder: Path) -> bool:
    """Tell whether anything has been stored in this git folder, as by a commit or a stash."""
    return any(_OBJECTS.fullmatch(name) for name, _ in _walk(folder))


@contextmanager
def copy_to_read(repository: Repository, folder: Path, scratch: Path) -> Iterator[Git]:
    """Yield git on a safe, temporary copy of a git folder, made under `scratch` and borrowing from `repository`."""
    with tempfile.TemporaryDirectory(dir=scratch) as made:
        make_skeleton(repository, copy := Path(made))
        for name, parent in _walk(folder):
            if _COPIED_FILES.fullmatch(name):
                _link_plain(name.rpartition("/")[2], parent, copy / name)
        for name, parent in _walk(folder, "worktrees"):
            if added := re.fullmatch(r"worktrees/([^/]+)/HEAD", name):  # What a worktree that it added stands at.
                with suppress(OSError):
                    _link_plain("HEAD", parent, copy / "refs/worktrees" / added[1])
        config = [*describe_format(repository), ("core.bare", "true")]
        if (copy / "reftable/tables.list").exists():
            config += [("core.repositoryformatversion", "1"), ("extensions.refstorage", "reftable")]
        (copy / "config").write_bytes(settings.render(config))
        if not re.match(rb"ref: refs/|[0-9a-f]{40}", _read_head(copy)):  # Or git would not take it for a repository.
            (copy / "HEAD").unlink(missing_ok=True)
            (copy / "HEAD").write_text("ref: refs/heads/none\n")
        yield Git(copy)


def find_commit(copy: Git, revision: str) -> Sha | None:
    found = copy.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    return None if found.returncode else Sha(found.stdout.decode().strip())


def take_commit(repository: Repository, copy: Git, commit: Sha) -> bool:
    """Fetch a commit and its history, under no ref. Returns False if an object is absent, forged or malformed."""
    checked = make_config_options("protocol.file.allow=always", "protocol.version=2", "fetch.fsckObjects=true")
    command = (*checked, *FETCH, str(copy.git_dir), commit)
    for _ in range(_TRIES):
        if not (result := repository.git.attempt(*command)).returncode:
            if is_whole(repository.git, [commit], "--branches", "--remotes"):
                return True
        elif _DISK_ERROR.search(result.stderr):
            raise make_git_error(command, result)
    return False


def take_blobs(repository: Repository, copy: Git, blobs: Iterable[bytes]) -> None:
    """Bring into the repository those of these blobs that are stored only in the copy."""
    pack = copy.attempt("pack-objects", "-q", "--local", "--stdout", stdin=b"".join(each + b"\n" for each in blobs))
    if not pack.returncode:
        repository.git.attempt("unpack-objects", "-q", stdin=pack.stdout)


def take_large_files(repository: Repository, folder: Path, revisions: Sequence[str]) -> None:
    """Bring over the content that LFS stored in `folder` for these commits, where it matches its name."""
    stored = {name.rpartition("/")[2] for name, _ in _walk(folder, "lfs")}
    wanted = set(large_files.list_pointer_ids(repository, revisions)) & stored if stored else set()
    for name, parent in _walk(folder, "lfs") if wanted else ():
        oid = name.rpartition("/")[2]
        if oid in wanted and not (place := large_files.get_object_path(repository, oid)).exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            with _open_plain(oid, parent) as source, tempfile.TemporaryDirectory(dir=place.parent) as scratch:
                with (draft := Path(scratch, oid)).open("w+b") as file:
                    shutil.copyfileobj(source, file)
                    file.seek(0)
                    is_intact = hashlib.file_digest(file, "sha256").hexdigest() == oid
                if is_intact:
                    draft.replace(place)


def repoint_alternates(repository: Repository, folder: Path) -> None:
    """Point a git folder at the repository's objects, which have been moved."""
    for name, parent in _walk(folder):
        if name == "objects/info/alternates":
            os.unlink("alternates", dir_fd=parent)
            descriptor = os.open("alternates", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
            with os.fdopen(descriptor, "wb") as file:
                file.write(list_alternates(repository, folder))


def append(folder: Path, wanted: str, data: bytes) -> None:
    """Append to one file of a git folder, if that is still a plain file."""
    for name, parent in _walk(folder):
        if name == wanted:
            flags = os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW | os.O_NONBLOCK
            with suppress(OSError), os.fdopen(os.open(name.rpartition("/")[2], flags, dir_fd=parent), "ab") as file:
                file.write(data)


def _resolve_parent(folder: Path) -> Path:
    """Resolve all of a path but its last part, since a link may have been put in the folder's place."""
    return folder.parent.resolve() / folder.name


def _walk(folder: Path, only: str | None = None) -> Iterator[tuple[str, int]]:
    """List the plain files, each with its open folder. No link is followed, even one that appears meanwhile."""
    if folder.is_symlink() or not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        return
    for path, folders, files, parent in os.fwalk(folder):
        if not (inside := path[len(str(folder)) + 1 :]):
            folders[:] = [name for name in folders if (name == only if only else name not in _SKIPPED_FOLDERS)]
        for name in files if inside or not only else ():
            with suppress(FileNotFoundError, PermissionError):
                if stat.S_ISREG(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                    yield f"{inside}/{name}".lstrip("/"), parent


def _link_plain(name: str, parent: int, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(name, destination, src_dir_fd=parent, follow_symlinks=False)
    except OSError:  # Not every file system has hard links.
        with (
            suppress(FileNotFoundError, PermissionError, IsADirectoryError),
            _open_plain(name, parent) as source,
            destination.open("wb") as file,
        ):
            shutil.copyfileobj(source, file)
        return
    if not stat.S_ISREG(destination.lstat().st_mode):
        destination.unlink()


def _open_plain(name: str | Path, parent: int | None = None) -> BinaryIO:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise FileNotFoundError(name)
    return os.fdopen(descriptor, "rb")


def _read_head(copy: Path) -> bytes:
    with suppress(OSError), _open_plain(copy / "HEAD") as file:
        return file.read(100)
    return b""
