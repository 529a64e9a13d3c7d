"""Stores prompts, raw output, logs and diffs under the hash of their content."""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from harness.model.base.errors import BadInput, Broken
from harness.model.base.ids import Digest, digest_bytes
from harness.model.base.secrets import Secrets
from harness.system.process.files import TEMPORARY, write_atomically

_DIGEST = "[0-9a-f]{64}"
_LONGEST_WRITE = 600


class Stored(NamedTuple):
    """An artifact's size, and when it was last written."""

    size: int
    used_at: float


class Store(ABC):
    """Where artifacts' bytes are kept, by digest."""

    @abstractmethod
    def read(self, digest: Digest) -> bytes | None:
        """Return an artifact's bytes as they are, even if damaged, or None if it is absent."""

    @abstractmethod
    def write(self, digest: Digest, data: bytes) -> None:
        """Store an artifact. Its age counts from now, even if it was there already."""

    @abstractmethod
    def remove(self, digest: Digest) -> None: ...

    @abstractmethod
    def listing(self, prefix: str = "") -> Iterator[tuple[Digest, Stored]]:
        """Yield each artifact whose digest has this prefix, without holding them all in memory."""

    def remove_unfinished(self) -> None:  # noqa: B027
        """Remove what processes that were killed in mid-write left behind."""


class FileStore(Store):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, digest: Digest) -> bytes | None:
        with suppress(FileNotFoundError, IsADirectoryError):
            return self._path(digest).read_bytes()
        return None

    def write(self, digest: Digest, data: bytes) -> None:
        if self.read(digest) == data:
            self._path(digest).touch()
        else:
            write_atomically(self._path(digest), data, durable=True)

    def remove(self, digest: Digest) -> None:
        self._path(digest).unlink(missing_ok=True)

    def listing(self, prefix: str = "") -> Iterator[tuple[Digest, Stored]]:
        for folder in (each for each in self._folder.glob("??/") if each.name.startswith(prefix[:2])):
            for file in os.listdir(folder):  # noqa: PTH208  A Path for each takes several times as long.
                with suppress(FileNotFoundError):
                    if (name := folder.name + file).startswith(prefix) and re.fullmatch(_DIGEST, name):
                        status = os.stat(f"{folder}/{file}")  # noqa: PTH116
                        yield Digest(name), Stored(status.st_size, status.st_mtime)

    def remove_unfinished(self) -> None:
        for path in self._folder.glob(f"??/{TEMPORARY}*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _LONGEST_WRITE:
                    path.unlink()

    def _path(self, digest: Digest) -> Path:
        return self._folder / digest[:2] / digest[2:]


class Artifacts:
    """A ledger's artifacts, redacted when they are stored and verified when they are read."""

    def __init__(self, store: Store, secrets: Secrets) -> None:
        self.store, self._secrets = store, secrets

    def put(self, data: bytes) -> Digest:
        """Redact and store the data, and return its digest."""
        return self.put_exactly(self._secrets.redact(data))

    def put_exactly(self, data: bytes) -> Digest:
        """Store the data without redacting it, and return its digest."""
        self.store.write(digest := digest_bytes(data), data)
        return digest

    def get(self, digest: Digest) -> bytes:
        """Return an artifact, or raise if it is missing or changed."""
        if (data := self._read_if_intact(digest)) is None:
            raise Broken("ledger.artifact", f"artifact {digest} is missing or changed.", "harness ledger check")
        return data

    def is_intact(self, digest: Digest) -> bool:
        return self._read_if_intact(digest) is not None

    def __iter__(self) -> Iterator[Digest]:
        return (digest for digest, _ in self.store.listing())

    def complete(self, prefix: str, also: Iterable[Digest] = ()) -> Digest:
        """Return the one digest with this prefix, among those stored and `also`, or raise."""
        if re.fullmatch(_DIGEST, prefix) and self.is_intact(Digest(prefix)):
            return Digest(prefix)
        stored = (digest for digest, _ in self.store.listing(prefix))
        found = {digest for digest in chain(stored, also) if digest.startswith(prefix)} if prefix else set()
        if len(found) != 1:
            message = f'{"several artifacts start" if found else "no artifact starts"} with "{prefix}".'
            raise BadInput("ledger.unknown-artifact", message, "`harness show TASK` names a task's artifacts")
        return found.pop()

    def _read_if_intact(self, digest: Digest) -> bytes | None:
        data = self.store.read(digest)
        return data if data is not None and digest_bytes(data) == digest else None
