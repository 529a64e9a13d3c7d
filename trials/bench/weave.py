"""Gives a file's content for any set of features, and is the scripted builder that writes it.

A weave lists every line that a file ever had, in order, each with the features that added and removed it. The content
for a set of features therefore does not depend on the order in which they are applied, and where two of them conflict
as text, their lines stand as the project's history left them.

As a program, `weave.py FOLDER SECONDS` builds the task of `$HARNESS_BRIEF` from the weaves in FOLDER. It imports
little, so that it takes next to no processor time from the run that is measured.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

ENCODING = "latin-1"
"""Maps each byte to one character, so that any file can be held as text."""
_LINK = "120000"


class Line(NamedTuple):
    text: str
    added_by: str | None = None
    """None for a line of the starting commit."""
    removed_by: str | None = None


class Weave(NamedTuple):
    modes: list[Line]
    """The modes that the file has had, as git writes them. It exists while one of them stands."""
    lines: list[Line]

    def read(self, features: Collection[str]) -> tuple[str, bytes] | None:
        """Return the file's mode and content with these features applied, or None if it does not exist then."""
        modes = _select_standing(self.modes, features)
        return (modes[-1], "".join(_select_standing(self.lines, features)).encode(ENCODING)) if modes else None


def _select_standing(lines: Iterable[Line], features: Collection[str]) -> list[str]:
    return [text for text, added, removed in lines if (not added or added in features) and removed not in features]


def _write_file(path: Path, version: tuple[str, bytes] | None) -> None:
    path.unlink(missing_ok=True)
    if version:
        mode, content = version
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(int(mode[-3:], 8))


def _build(folder: Path, seconds: float) -> None:
    """Half-way through its time, write the task's files for its own feature and those that its base holds.

    A repair does the same, which replaces the earlier work and any conflict markers.
    """
    began, task = time.monotonic(), os.environ["HARNESS_TASK"]
    base = json.loads(Path(os.environ["HARNESS_BRIEF"]).read_bytes())["base"]
    log = ["git", "log", "--format=%(trailers:key=Harness-Task,valueonly)", base]
    features = {task, *subprocess.check_output(log, text=True).split()}
    time.sleep(seconds / 2)
    for path, weave in json.loads((folder / f"{task}.json").read_bytes()).items():
        _write_file(Path(path), Weave(*weave).read(features))
    time.sleep(max(began + seconds - time.monotonic(), 0))


if __name__ == "__main__":
    _build(Path(sys.argv[1]), float(sys.argv[2]))
