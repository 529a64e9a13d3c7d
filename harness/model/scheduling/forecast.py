"""Forecasts the order in which a board's tasks will be built, from their footprints and the rates learned so far.

The forecast is in steps, and the tasks of one step can be built side by side. It supposes that there are workers for
all of them, that every build takes as long, and that no rate changes. A real run learns as it goes. So a mark orders
tasks here only if it leaves room for one build at a time.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from harness.model.base.ids import TaskId
from harness.model.base.marks import MARKS
from harness.model.config.policy import Policy, Schedule
from harness.model.scheduling.hot_file import HotFile, choose_hot_file
from harness.model.scheduling.overlap import Footprint, Rates, count_side_by_side, find_overlap, get_rate, orders_tasks
from harness.model.scheduling.priority import sort_by_priority
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import State

_ANY = ""
"""The path that every task holds, and that a task with a contested mark waits for."""


@dataclass(frozen=True)
class Beneath:
    task: str
    path: str | None
    """The file or `ordered` folder that the two share. None stands for files that no plan named."""


@dataclass(frozen=True)
class ExpectedBuild:
    tasks: list[str]
    """More than one where contracts join them."""
    step: int
    """From 1, or 0 for work that has been started."""
    after: list[str]
    on_top_of: list[Beneath]
    """The nearest of the tasks that it overlaps."""


@dataclass(frozen=True)
class Overlap:
    path: str
    tasks: list[str]
    conflict_rate: float
    is_ordered: bool
    """False if they are built side by side all the same: the rate is low, or the policy ignores overlap."""


@dataclass(frozen=True)
class Forecast:
    order: list[ExpectedBuild]
    parked: list[str]
    """The tasks that are parked or paused, or wait for one that is. They are in no step."""
    overlaps: list[Overlap]
    """Those of the most tasks first."""
    longest_chain: list[str]
    """Changesets that must be built one after another. The sides of a contract are joined by a plus."""
    hot_file: HotFile | None


@dataclass(eq=False)
class _Build:
    changeset: Changeset
    footprint: Footprint
    """Empty for sealed work, which overlap never orders."""
    priority: int
    is_started: bool
    step: int = 0
    after: list["_Build"] = field(default_factory=list)
    beneath: dict["_Build", str] = field(default_factory=dict)
    """With the path that each is likeliest to conflict in."""


class _Holders:
    """The builds that hold one contested path. A set of steps is the bits of a number, so a long board stays quick."""

    def __init__(self) -> None:
        self._by_step: dict[int, list[_Build]] = defaultdict(list)
        self._by_priority: dict[int, int] = defaultdict(int)
        self._steps, self._lowest_priority = 0, 0

    def add(self, build: _Build) -> None:
        self._lowest_priority = min(self._lowest_priority, build.priority) if self._steps else build.priority
        self._by_step[build.step].append(build)
        self._by_priority[build.priority] |= 1 << build.step
        self._steps |= 1 << build.step

    def find_steps(self, priority: int) -> int:
        """Return the steps in which the path is held at this priority or a higher one."""
        if priority <= self._lowest_priority:
            return self._steps
        steps = 0
        for level, held in self._by_priority.items():
            steps |= held if level >= priority else 0
        return steps

    def find_last_before(self, build: _Build) -> _Build | None:
        """Return the latest earlier holder that a build would be stacked on."""
        earlier = (1 << build.step) - 1
        latest = self._find_last(self._steps & earlier, build.priority)  # Usually enough, and far quicker.
        return latest or self._find_last(self.find_steps(build.priority) & earlier, build.priority)

    def _find_last(self, steps: int, priority: int) -> _Build | None:
        """Return a holder in the last of these steps that has at least this priority, or None."""
        return next((each for each in self._by_step[steps.bit_length() - 1][::-1] if each.priority >= priority), None)


def forecast_order(
    changesets: Iterable[Changeset], footprints: Mapping[TaskId, Footprint], rates: Rates, policy: Policy, now: float
) -> Forecast:
    """Return the expected order of the open changesets, with the overlaps and the chain that decide it."""
    board, rules = list(changesets), policy.schedule
    parked = [task for changeset in board if _is_parked(changeset) for task in changeset.ids]
    ranked = (changeset for changeset in sort_by_priority(board, now) if not _is_parked(changeset))
    builds = _sort_behind_prerequisites([_describe(changeset, footprints) for changeset in ranked])
    ordered = _assign_steps(builds, rates, policy.workers, avoids_overlap=rules.overlap == "avoid")
    builds.sort(key=lambda build: build.step)
    return Forecast(
        order=list(map(_report, builds)),
        parked=list(parked),
        overlaps=_list_overlaps(builds, rates, rules),
        longest_chain=_find_longest_chain(builds),
        hot_file=choose_hot_file(ordered, rates, sum(len(changeset.tasks) for changeset in board)),
    )


def _is_parked(changeset: Changeset) -> bool:
    return any(task.state is State.PARKED or task.status.blocker for task in changeset.tasks)


def _describe(changeset: Changeset, footprints: Mapping[TaskId, Footprint]) -> _Build:
    """Describe a changeset. Nothing is stacked on work that is sealed, previewed or claimed by hand."""
    tasks = changeset.tasks
    is_apart = changeset.is_previewed or changeset.is_sealed or any(task.ownership.is_external for task in tasks)
    footprint = frozenset[str]().union(*(footprints.get(task.id, ()) for task in tasks if not is_apart))
    is_started = bool(changeset.place) or changeset.is_built or any(task.ownership.claim for task in tasks)
    return _Build(changeset, footprint, changeset.priority, is_started)


def _sort_behind_prerequisites(ranked: list[_Build]) -> list[_Build]:
    """Return the builds with the started ones first, and otherwise by rank, but each behind all that it comes after."""
    by_task = {task: build for build in ranked for task in build.changeset.ids}
    for build in ranked:
        build.after = list(dict.fromkeys(by_task[task] for task in build.changeset.after if task in by_task))
    ranks = {build: (not build.is_started, place) for place, build in enumerate(ranked)}
    sorter = TopologicalSorter({build: build.after for build in ranked})
    sorter.prepare()
    ready: list[tuple[bool, int]] = []
    in_order = []
    while sorter.is_active():
        for build in sorter.get_ready():
            heapq.heappush(ready, ranks[build])
        in_order.append(ranked[heapq.heappop(ready)[1]])
        sorter.done(in_order[-1])
    return in_order


def _assign_steps(builds: list[_Build], rates: Rates, workers: int, *, avoids_overlap: bool) -> Counter[str]:
    """Give each build the first step in which nothing holds a path that it needs, and find what it goes on top of.

    Return the number of tasks that each path orders.
    """
    holders: dict[str, _Holders] = defaultdict(_Holders)
    marks = {mark for mark in MARKS if orders_tasks(rates, mark) and count_side_by_side(rates, mark, workers) == 1}
    awaited: dict[_Build, list[str]] = {}
    for build in builds:
        footprint = build.footprint if avoids_overlap else frozenset()
        held = {path for path in footprint - (MARKS - marks) if orders_tasks(rates, path)}
        if not build.is_started:
            awaited[build] = sorted(held | marks | ({_ANY} if held & marks else set())) if footprint else []
            taken = (2 << max((each.step for each in build.after), default=0)) - 1
            for path in filter(holders.__contains__, awaited[build]):
                taken |= holders[path].find_steps(build.priority)
            build.step = (~taken & (taken + 1)).bit_length() - 1
        for path in (*held, _ANY) if footprint else ():
            holders[path].add(build)
    ordered = Counter[str]()
    for build, paths in awaited.items():
        for path, other in _find_beneath(build, paths, holders):
            build.beneath[other] = find_overlap(build.footprint, other.footprint, rates) or path
            ordered[path] += len(build.changeset.tasks) if path != _ANY else 0
    return ordered


def _find_beneath(build: _Build, paths: list[str], holders: Mapping[str, _Holders]) -> Iterator[tuple[str, _Build]]:
    """Yield each path with the build that holds it last before this one, unless the plan puts that first anyway."""
    for path in filter(holders.__contains__, paths):
        if (other := holders[path].find_last_before(build)) and other not in build.after:
            yield path, other


def _report(build: _Build) -> ExpectedBuild:
    planned = {task for other in build.after for task in other.changeset.ids}
    beneath = [Beneath(each.changeset.ids[0], None if path in MARKS else path) for each, path in build.beneath.items()]
    after = [task for task in build.changeset.after if task in planned]
    return ExpectedBuild(list(build.changeset.ids), build.step, list(after), beneath)


def _list_overlaps(builds: list[_Build], rates: Rates, rules: Schedule) -> list[Overlap]:
    sharing = defaultdict(list)
    for build in builds:
        for path in build.footprint - MARKS:
            sharing[path].append(build)
    overlaps = []
    for path, some in sharing.items():
        if len(some) > 1:
            rate, tasks = get_rate(rates, path), [str(task) for build in some for task in build.changeset.ids]
            overlaps.append(Overlap(path, tasks, rate, rules.overlap == "avoid" and orders_tasks(rates, path)))
    return sorted(overlaps, key=lambda each: (-len(each.tasks), each.path))


def _find_longest_chain(builds: list[_Build]) -> list[str]:
    """Return the longest run of builds that each wait for the one before. `builds` are in the order of their steps."""
    length: dict[_Build | None, int] = {None: 0}
    previous: dict[_Build, _Build | None] = {}
    for build in builds:
        earlier = (each for each in (*build.after, *build.beneath) if each in length)
        previous[build] = max(earlier, key=length.__getitem__, default=None)
        length[build] = length[previous[build]] + 1
    chain, last = [], max(length, key=length.__getitem__)
    while last:
        chain.append(last.changeset.name)
        last = previous[last]
    return chain[::-1]
