"""Gives a file's content for any set of features.

A weave lists every line that a file ever had, in order, each with the features that added and removed it. The content
for a set of features therefore does not depend on the order in which they are applied, and where two of them conflict
as text, their lines stand as the project's history left them.

Scripted builders use this, so it imports next to nothing.
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

ENCODING = "latin-1"
"""Maps each byte to one character, so that any file can be held as text."""
_LINK = "120000"
Version = tuple[str, bytes]
"""A file's mode, as git writes it, and its content."""
Edits = Mapping[int, str | None]
"""Departures from history, by a line's place in its weave: other text for it, or None if it is not to be removed."""


class Line(NamedTuple):
    text: str
    added_by: str | None = None
    """None for a line of the starting commit."""
    removed_by: str | None = None


class Weave(NamedTuple):
    modes: list[Line]
    """The modes that the file has had. It exists while one of them stands."""
    lines: list[Line]

    def read(self, features: Collection[str], edits: Edits | None = None) -> Version | None:
        """Return the file with these features applied, or None if it does not exist then."""
        modes = list(_select_standing(self.modes, features, {}).values())
        return (modes[-1], "".join(self.list_lines(features, edits).values()).encode(ENCODING)) if modes else None

    def list_lines(self, features: Collection[str], edits: Edits | None = None) -> dict[int, str]:
        """Return the text of each line that then stands, by its place."""
        return _select_standing(self.lines, features, edits or {})


def _select_standing(lines: list[Line], features: Collection[str], edits: Edits) -> dict[int, str]:
    standing = {}
    for place, (text, added_by, removed_by) in enumerate(lines):
        edit = edits.get(place, text)
        if (not added_by or added_by in features) and (removed_by not in features or edit is None):
            standing[place] = text if edit is None else edit
    return standing


def write_version(path: Path, version: Version | None) -> None:
    path.unlink(missing_ok=True)
    if version:
        mode, content = version
        path.parent.mkdir(parents=True, exist_ok=True)
        if mode == _LINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(int(mode[-3:], 8))
