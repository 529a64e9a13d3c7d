"""Writes a job's capped log, and follows it from another process, past the cap too.

Past the cap, a watched job's output goes to numbered parts beside the log, of which the last two are kept. Writer and
reader share nothing but these files, so no reader can hold the job up: one that falls behind misses some output.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from harness.system.process.job import LOG_LIMIT

_CHUNK = 2**16
LEFT_OUT = re.compile(rb"\n\[(\d{1,18}) bytes are left out\]\n")
"""Stands between the start and the end of a log that went over its cap."""


def _split_limit(limit: int) -> tuple[int, int]:
    """Return how much of a stream's start is kept, and how much of its end. The latter is also the size of a part."""
    return limit - limit // 8, limit // 8


def _name_part(log: Path, number: int | str) -> Path:
    return log.with_name(f"{log.name}.part-{number}")


def _list_parts(log: Path) -> list[int]:
    with suppress(FileNotFoundError):
        return sorted(int(part.name.rpartition("-")[2]) for part in log.parent.glob(_name_part(log, "*").name))
    return []


def read_past_cap(log: Path) -> bytes:
    """Return the latest output of a watched job whose log has reached its cap."""
    data = b""
    for number in _list_parts(log):
        with suppress(FileNotFoundError):
            data += _name_part(log, number).read_bytes()
    return data


class CappedLog:
    """A capped log, with the start of a stream on disk and its end, where a result is, in bounded memory."""

    def __init__(self, path: Path, limit: int, *, is_watched: bool) -> None:
        self._path, self._file, self._is_watched = path, path.open("wb"), is_watched
        self._remaining, self._tail_limit = _split_limit(limit)
        self._tail, self._dropped = bytearray(), 0

    def write(self, data: bytes) -> None:
        head, rest = data[: self._remaining], data[self._remaining :]
        self._file.write(head)
        self._file.flush()  # An unbuffered write would drop what does not fit, with no error.
        self._remaining -= len(head)
        if self._is_watched:
            try:
                self._write_parts(rest, self._dropped + len(self._tail))
            except OSError:  # The job matters more than its watchers.
                self._is_watched = False
        self._tail += rest
        if (excess := len(self._tail) - self._tail_limit) > 0:
            del self._tail[:excess]
            self._dropped += excess

    def _write_parts(self, data: bytes, past_cap: int) -> None:
        while data:
            number, used = divmod(past_cap, self._tail_limit)
            if not used:
                _name_part(self._path, number - 2).unlink(missing_ok=True)
            with _name_part(self._path, number).open("ab") as part:
                written = part.write(data[: self._tail_limit - used])
            data, past_cap = data[written:], past_cap + written

    def close(self) -> None:
        if self._dropped:
            self._file.write(f"\n[{self._dropped} bytes are left out]\n".encode())
        self._file.write(self._tail)
        self._file.close()


class LogFollower:
    """A reader of a log as it grows. It keeps the file open, and so can finish after the job's folder is removed."""

    def __init__(self, path: Path, file: BinaryIO, limit: int = LOG_LIMIT) -> None:
        self._path, self._file = path, file
        self._head, self._part = _split_limit(limit)
        self._position = 0
        """In the stream, of which the log may hold only some."""

    def skip_to_last(self, size: int) -> int:
        """Go on from about `size` bytes before the end. Return how many bytes that skips."""
        end = min(os.fstat(self._file.fileno()).st_size, self._head)
        for number in _list_parts(self._path):
            with suppress(FileNotFoundError):
                end = self._head + number * self._part + _name_part(self._path, number).stat().st_size
        before, self._position = self._position, max(end - size, self._position)
        return self._position - before

    def read(self) -> tuple[bytes, int]:
        """Return the next bytes, which are none if no more have come, and how many were missed before them."""
        if self._position < self._head:
            start, data = self._position, self._read_log(self._position, min(_CHUNK, self._head - self._position))
        else:
            start, data = self._read_part() or self._read_kept_end()
        missed, self._position = start - self._position, start + len(data)
        return data, missed

    def _read_log(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def _read_part(self) -> tuple[int, bytes] | None:
        for number in _list_parts(self._path):
            begins = self._head + number * self._part
            with suppress(FileNotFoundError), _name_part(self._path, number).open("rb") as part:
                start = max(begins, self._position)
                if data := os.pread(part.fileno(), _CHUNK, start - begins):
                    return start, data
        return None

    def _read_kept_end(self) -> tuple[int, bytes]:
        """Read from the end of the stream, which is added to the log when the job ends."""
        mark = LEFT_OUT.match(self._read_log(self._head, 64))
        dropped, mark_size = (int(mark[1]), mark.end()) if mark else (0, 0)
        start = max(self._position, self._head + dropped)
        return start, self._read_log(start - dropped + mark_size, _CHUNK)
