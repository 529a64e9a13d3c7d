"""Reads and writes the files of a backup or an export, as one archive or as a folder."""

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

from harness.model.base.errors import BadInput
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, Sha, TaskId
from harness.model.records.work import Work

MANIFEST, EVENTS, WORK, KEY, ARTIFACTS = "manifest.json", "events.jsonl", "work.bundle", "key.pem", "artifacts"
LARGE = "lfs"
FORMAT = 1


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
