"""Learns which paths tasks really conflict in, and decides from that whether two tasks may be built side by side.

Each path has a conflict rate: a moving average of whether a task that could have conflicted there did, or would have.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from harness.model.base.ids import TaskId
from harness.model.base.marks import MARKS, UNFORESEEN, UNPREDICTED

Footprint = frozenset[str]
"""Files, `ordered` folders, which end in a slash, and marks, which begin with one."""
Rates = Mapping[str, float]

_LIMIT = 0.25
"""Above this rate tasks are ordered. At it, building side by side wastes one agent run in nine."""
_FIRST_RATE, _FIRST_RATE_OF_A_MARK = 0.5, 0.1
_WEIGHT = 0.25
"""Of the newest observation. Three clean merges free a new path, and one conflict makes a mark count."""
_MOST_OBSERVED = 300


def is_ordered_folder(path: str) -> bool:
    return path.endswith("/")


def get_rate(rates: Rates, path: str) -> float:
    if is_ordered_folder(path):
        return 1
    return rates.get(path, _FIRST_RATE_OF_A_MARK if path in MARKS else _FIRST_RATE)


def orders_tasks(rates: Rates, path: str) -> bool:
    """Tell whether tasks that share this path, or have this mark, are to be built one on top of another."""
    return get_rate(rates, path) > _LIMIT


def count_side_by_side(rates: Rates, mark: str, workers: int) -> int:
    """Return how many tasks may be built at once under a mark that orders them.

    A mark says how many tasks will conflict, and not which. So it takes only that share of the workers out of use:
    building one task at a time would lose more time than the repairs do.
    """
    return max(math.ceil(workers * (1 - get_rate(rates, mark))), 1)


def update_rate(rates: Rates, path: str, has_conflicted: bool) -> float:
    rate = get_rate(rates, path)
    return round(rate + _WEIGHT * (has_conflicted - rate), 4)


def observe(
    predicted: Collection[str], changed: Collection[str], by_others: Collection[str], conflicts: Collection[str]
) -> dict[str, bool]:
    """Return what one first build has shown: for each path, whether it would have conflicted there side by side.

    `by_others` is what other work changed while it was built, or beneath it. A path that nobody else changed shows
    nothing, unless it was predicted and then left alone.
    """
    seen = {path: path in conflicts for path in sorted(set(changed) & set(by_others))[:_MOST_OBSERVED]}
    seen |= {path: False for path in predicted if not (path in changed or path in MARKS or is_ordered_folder(path))}
    if by_others:
        seen[UNPREDICTED if UNPREDICTED in predicted else UNFORESEEN] = not set(conflicts).issubset(predicted)
    return seen


def find_overlap(one: Footprint, other: Footprint, rates: Rates) -> str | None:
    """Return the path in which two tasks are likeliest to conflict, or None if they may be built side by side."""
    likely = [path for path in (one & other) | (MARKS & (one | other)) if orders_tasks(rates, path)]
    return min(likely, key=lambda path: (path in MARKS, -get_rate(rates, path), path), default=None)


@dataclass(frozen=True)
class Blocker:
    """A task that new builds wait for, until it has a candidate that they can stand on."""

    task: TaskId
    priority: int
    footprint: Footprint


class Contention:
    """The tasks that new builds must wait for, by the paths that they contest."""

    def __init__(self, rates: Rates, workers: int) -> None:
        self._rates, self._workers = rates, workers
        self._spared: dict[str, set[TaskId]] = defaultdict(set)
        """For each mark, those that no task waits for because of it."""
        self.by_path: dict[str, list[Blocker]] = defaultdict(list)
        """Under a mark are those that a task with that mark waits for."""
        self.with_all: list[Blocker] = []
        """Those whose own mark makes every task wait."""

    def add(self, blocker: Blocker) -> None:
        for path in blocker.footprint | MARKS:
            if orders_tasks(self._rates, path) and not (path in MARKS and self._spare(path, blocker.task)):
                self.by_path[path].append(blocker)
                self.with_all += [blocker] if path in MARKS & blocker.footprint else []

    def _spare(self, mark: str, task: TaskId) -> bool:
        """Let another task be built beside this one if the mark leaves room for that, and return whether it does."""
        if len(self._spared[mark]) + 1 < count_side_by_side(self._rates, mark, self._workers):
            self._spared[mark].add(task)
        return task in self._spared[mark]

    def find_blocker(self, footprint: Footprint, priority: int, sides: Collection[TaskId]) -> tuple[str, TaskId] | None:
        """Return the path that a task must wait for and the task that has it, or None if it may start.

        It never waits for a task of lower priority, or for one of its own `sides`.
        """
        for blocker in (*(each for path in sorted(footprint) for each in self.by_path.get(path, ())), *self.with_all):
            if blocker.priority >= priority and blocker.task not in sides:
                path = find_overlap(footprint, blocker.footprint, self._rates)
                assert path
                return path, blocker.task
        return None
