"""Defines what a sandboxed command may read and write, in a form that each kind of sandbox can be given."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

Level = Literal["hidden", "readable", "writable"]


@dataclass(frozen=True)
class Access:
    """The paths that a command may not see, may read and may write.

    The most specific path decides, and all that none covers is readable. No path has a link in it.
    """

    hidden: tuple[Path, ...] = ()
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()
    alias: tuple[Path, Path] | None = None
    """A folder, and a hidden path at which it appears as well, under the same rules."""

    @classmethod
    def from_rules(cls, *rules: tuple[Level, Iterable[Path]]) -> Self:
        """Build it from rules, with the paths resolved. Where two rules name the same path, the later decides."""
        levels = {Path(os.path.realpath(path)): level for level, paths in rules for path in paths}
        kinds = ("hidden", "readable", "writable")
        hidden, readable, writable = (tuple(path for path, level in levels.items() if level == kind) for kind in kinds)
        return cls(hidden, readable, writable)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle it without its cached look-ups, whose keys hold only under this process's encoding of file names."""
        return Access, (self.hidden, self.readable, self.writable, self.alias)

    def uncover(self, paths: Iterable[Path]) -> Self:
        """Return a copy in which those of these paths that were hidden are readable. A writable one stays so."""
        found = {each for path in paths if self.find_level(each := Path(os.path.realpath(path))) == "hidden"}
        hidden = tuple(path for path in self.hidden if path not in found)
        return replace(self, hidden=hidden, readable=(*self.readable, *sorted(found)))

    @cached_property
    def levels(self) -> dict[Path, Level]:
        levels: dict[Path, Level] = dict.fromkeys(self.hidden, "hidden")
        levels.update(dict.fromkeys(self.readable, "readable"))
        levels.update(dict.fromkeys(self.writable, "writable"))
        return levels

    def find_rule(self, path: Path) -> Path | None:
        """Find the path whose rule decides for this one."""
        prefixes = (path.parts[:length] for length in range(len(path.parts), 0, -1))
        return next(filter(None, map(self._by_parts.get, prefixes)), None)

    @cached_property
    def _by_parts(self) -> dict[tuple[str, ...], Path]:
        return {path.parts: path for path in self.levels}

    def find_level(self, path: Path) -> Level:
        rule = self.find_rule(path)
        return self.levels[rule] if rule else "readable"
