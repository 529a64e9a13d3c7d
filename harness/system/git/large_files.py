"""Protects the content that Git LFS keeps outside git's own objects.

`git lfs prune` spares only what branches and checkouts need. So the content of unlanded work has a second link, in a
folder of ours, from which it is put back.
"""

import glob
import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.system.git.command import join_lines
from harness.system.git.repository import Repository
from harness.system.process.files import remove


def get_object_path(repository: Repository, oid: str) -> Path:
    return repository.lfs_objects / oid[:2] / oid[2:4] / oid


def list_used_objects(repository: Repository, revisions: Sequence[str]) -> list[Path]:
    """Return the LFS files that these commits point to, and that this clone has."""
    if not repository.lfs_objects.parent.is_dir():
        return []
    put_back(repository)
    places = (get_object_path(repository, oid) for oid in list_pointer_ids(repository, revisions))
    return [place for place in places if place.is_file()]


def list_pointer_ids(repository: Repository, revisions: Sequence[str]) -> list[str]:
    """List the ids that the LFS pointers in these commits hold."""
    small = ("--objects", "--no-object-names", "--filter=blob:limit=1k", "--filter=object:type=blob", "--stdin")
    names = repository.git.run("rev-list", *small, stdin=join_lines(revisions))
    oids = re.findall(rb"(?m)^oid sha256:([0-9a-f]{64})$", repository.git.run("cat-file", "--batch", stdin=names))
    return sorted({each.decode() for each in oids})


def hold(repository: Repository, holder: str, revisions: Sequence[str]) -> None:
    """Keep the content that these commits point to until `holder` releases it."""
    for stored in list_used_objects(repository, revisions):
        _link(stored, _get_hold_folder(repository) / holder / stored.name)


def list_holders(repository: Repository) -> list[str]:
    return [folder.name for folder in _get_hold_folder(repository).glob("*")]


def release(repository: Repository, holder: str) -> None:
    put_back(repository)
    remove(_get_hold_folder(repository) / holder)


def put_back(repository: Repository) -> None:
    """Return to LFS whatever it has pruned of the content that is held."""
    folder = _get_hold_folder(repository)
    for name in glob.glob("*/*", root_dir=folder):  # noqa: PTH207  `Path.glob` fails if a folder goes meanwhile.
        with suppress(FileNotFoundError):  # It has just been released.
            _link(folder / name, get_object_path(repository, Path(name).name))


def _get_hold_folder(repository: Repository) -> Path:
    return repository.state / "lfs"


def _link(source: Path, destination: Path) -> None:
    if destination.exists():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    draft = destination.with_name(f".linking-{os.urandom(8).hex()}")
    try:
        try:
            draft.hardlink_to(source)
        except OSError:  # `lfs.storage` may be on another disk.
            shutil.copy(source, draft)
        draft.replace(destination)
    finally:
        draft.unlink(missing_ok=True)
