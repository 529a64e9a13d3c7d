"""The content that Git LFS keeps outside git's own objects."""

import re
from collections.abc import Sequence
from pathlib import Path

from harness.git.repository import Repository


def place_of(repository: Repository, oid: str) -> Path:
    storage = repository.common_dir / (repository.config("lfs.storage") or "lfs")
    return storage / "objects" / oid[:2] / oid[2:4] / oid


def used_by(repository: Repository, revisions: Sequence[str]) -> list[Path]:
    """Those that this clone has, of the ones that these commits point to."""
    folder = place_of(repository, "0" * 64).parents[2]
    if not folder.is_dir():
        return []
    small = ("--objects", "--no-object-names", "--filter=blob:limit=1k", "--filter=object:type=blob", "--stdin")
    names = repository.git.run("rev-list", *small, stdin="".join(f"{each}\n" for each in revisions).encode())
    oids = re.findall(rb"(?m)^oid sha256:([0-9a-f]{64})$", repository.git.run("cat-file", "--batch", stdin=names))
    places = (folder / oid[:2] / oid[2:4] / oid for oid in sorted({each.decode() for each in oids}))
    return [place for place in places if place.is_file()]
