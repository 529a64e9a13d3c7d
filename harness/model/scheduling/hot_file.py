"""Finds the one file that orders most of the board, and says how to stop it from doing so.

It imports little, so that `status` starts quickly.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.model.base.ids import POLICY_FILE
from harness.model.base.marks import MARKS
from harness.model.base.text import one_line
from harness.model.scheduling.overlap import is_ordered_folder

_FEWEST = 3
_CURE = (
    "If it is a list, such as a changelog, give it `merge=union` in .gitattributes. "
    f"If a command generates it, name it under `[[generated]]` in {POLICY_FILE}."
)


@dataclass(frozen=True)
class HotFile:
    """A file that orders most of the unfinished tasks."""

    path: str
    tasks: int
    """Those that wait for it, or are stacked because of it."""
    unfinished: int
    cure: str

    def describe(self) -> str:
        return f"{one_line(self.path)} orders {self.tasks} of the {self.unfinished} unfinished tasks."


def is_most(tasks: int, unfinished: int) -> bool:
    return tasks >= _FEWEST and 2 * tasks > unfinished


def choose_hot_file(ordered: Mapping[str, int], rates: Mapping[str, float], unfinished: int) -> HotFile | None:
    """Return the file that orders the most tasks, if that is most of them. `ordered` counts them by path.

    Neither cure applies to a mark or an `ordered` folder.
    """
    hot = (path for path, tasks in ordered.items() if is_most(tasks, unfinished))
    files = (path for path in hot if path not in MARKS and not is_ordered_folder(path))
    path = min(files, key=lambda path: (-ordered[path], -rates.get(path, 0), path), default=None)
    return HotFile(path, ordered[path], unfinished, _CURE) if path else None
