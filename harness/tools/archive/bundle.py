"""Reads and writes the files of a backup or an export, as one archive or as a folder.

Its git half holds the refs that keep work or receipts, with their commits and large files.
"""

import gzip
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.model.base.errors import BadInput, Refused
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, Sha, TaskId, digest_bytes
from harness.model.records.work import Work
from harness.system.git import large_files, notes, submodules
from harness.system.git.command import join_lines, make_git_error, summarize_stderr
from harness.system.git.repository import Repository
from harness.system.git.worktrees import registry
from harness.system.process.files import write_atomically

MANIFEST, EVENTS, WORK, KEY, ARTIFACTS = "manifest.json", "events.jsonl", "work.bundle", "key.pem", "artifacts"
LARGE = "lfs"
FORMAT = 1
_HARNESS_REFS = "refs/harness/"


class Manifest(Model):
    format: int = FORMAT
    harness: str
    events: int
    head: Digest
    artifacts: tuple[Digest, ...]
    refs: dict[str, Sha]
    target: Sha | None
    """The target's commit, which `work.bundle` holds unless a remote has it."""
    unsaved: dict[TaskId, Work] = {}
    """The files of claims and attempts that had not handed in."""


@contextmanager
def open_for_writing(destination: Path, *, archive: bool) -> Iterator[Path]:
    """Yield a private folder to fill. The destination appears whole, or not at all."""
    if destination.exists() and (archive or not destination.is_dir() or any(destination.iterdir())):
        raise BadInput("backup.exists", f"{destination} already exists.", "name another, or remove it")
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".harness-") as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir(mode=0o700)
        yield draft
        if archive:
            folder, draft = draft, Path(scratch, "draft.tar.gz")
            draft.touch(mode=0o600)
            with tarfile.open(draft, "w:gz", compresslevel=3, dereference=True) as packed:
                for file in sorted(path for path in folder.rglob("*") if path.is_file()):
                    packed.add(file, file.relative_to(folder))
            with draft.open("rb") as written:
                os.fsync(written.fileno())
        draft.replace(destination)


@contextmanager
def open_for_reading(source: Path, scratch: Path) -> Iterator[Path]:
    """Yield a folder with a backup's files. Only known names are extracted, so an archive cannot choose paths."""
    if source.is_dir():
        yield source
        return
    with tempfile.TemporaryDirectory(dir=scratch, prefix=".restoring-") as folder:
        for inner in (ARTIFACTS, LARGE):
            Path(folder, inner).mkdir()
        try:
            with tarfile.open(source) as packed:
                for member in packed:
                    name = member.name.removeprefix("./")
                    if _is_backup_file(name) and member.isfile() and (content := packed.extractfile(member)):
                        with Path(folder, name).open("wb") as file:
                            shutil.copyfileobj(content, file)
        except FileNotFoundError:
            raise BadInput("backup.missing", f"{source} does not exist.", "check the path") from None
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
            raise damaged_error(source, "it is not a whole archive") from None
        yield Path(folder)


def damaged_error(source: Path, why: str) -> BadInput:
    return BadInput("backup.damaged", f"{source} cannot be restored: {why}.", "nothing was changed; try another backup")


def _is_backup_file(name: str) -> bool:
    return name in (MANIFEST, EVENTS, WORK, KEY) or bool(re.fullmatch(rf"({ARTIFACTS}|{LARGE})/[0-9a-f]{{64}}", name))


def save_refs(repository: Repository, target: str | None, published: Sha | None, folder: Path) -> dict[str, Sha]:
    """Write harness's refs and the target to a git bundle, less the `published` history. Return the refs."""
    submodules.store_all_packs(repository)
    listed = repository.git.text(
        "for-each-ref", "--format=%(refname) %(objectname)", _HARNESS_REFS, notes.REF
    ).splitlines()
    refs = {ref: Sha(commit) for ref, commit in map(str.split, listed) if not ref.startswith(registry.REFS)}
    known = [f"^{published}"] if published else []
    if wanted := [*refs, *([target] if target else [])]:
        command = ("bundle", "create", "--quiet", str(folder / WORK), "--stdin")
        result = repository.git.attempt(*command, stdin=join_lines((*wanted, *known)))
        if result.returncode and b"empty bundle" not in result.stderr:
            raise make_git_error(command, result)
        (folder / LARGE).mkdir()
        for stored in large_files.list_used_objects(repository, [*wanted, *known]):
            shutil.copy(stored, folder / LARGE / stored.name)
    return refs


def restore_refs(repository: Repository, folder: Path, manifest: Manifest, source: Path) -> None:
    """Unpack a backup's git bundle and large files, and recreate its refs and receipts."""
    git, file = repository.git, folder / WORK
    if file.is_file() and (result := git.attempt("bundle", "unbundle", str(file.absolute()))).returncode:
        if b"prerequisite" in result.stderr:
            message = f"{source} builds on commits that this clone lacks."
            hint = "git fetch --all, in a whole clone of the same repository"
            raise Refused("restore.missing-history", message, hint)
        raise damaged_error(source, f"its work cannot be read: {summarize_stderr(result.stderr)}")
    if manifest.target and _is_unrelated(repository, manifest.target):
        message = f"{source} shares no history with this repository."
        raise Refused("restore.other-repository", message, "run it in a clone of the right one")
    for large in (folder / LARGE).glob("*"):
        if digest_bytes(content := large.read_bytes()) != large.name:
            raise damaged_error(source, f"the large file {large.name[:12]} was changed")
        write_atomically(large_files.get_object_path(repository, large.name), content)
    refs = {ref: commit for ref, commit in manifest.refs.items() if ref.startswith(_HARNESS_REFS)}
    refs |= {notes.get_fetched_ref("backup"): manifest.refs[notes.REF]} if notes.REF in manifest.refs else {}
    refs |= {f"refs/harness/restored/{manifest.target[:12]}": manifest.target} if manifest.target else {}
    updates = "".join(f"update {ref}\0{commit}\0\0" for ref, commit in refs.items())
    if (result := git.attempt("update-ref", "-z", "--stdin", stdin=updates.encode())).returncode:
        raise damaged_error(source, f"some of its work is missing: {summarize_stderr(result.stderr)}")
    for ref, commit in refs.items() if any((folder / LARGE).glob("*")) else ():
        if ref.startswith(f"{_HARNESS_REFS}tasks/"):
            large_files.hold(repository, ref.split("/")[3], [f"{commit}^!"])
    notes.merge(repository, "backup")


def _is_unrelated(repository: Repository, target: Sha) -> bool:
    branches = repository.git.text("for-each-ref", "--format=%(objectname)", "--count=200", "refs/heads").split()
    can_tell = branches and repository.objects.find(f"{target}^{{commit}}")
    return bool(can_tell) and not repository.merge_base(target, *map(Sha, branches))
