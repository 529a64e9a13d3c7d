"""What ordering and stacking gain on a chain, and what they cost where tasks only seem to overlap."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import anyio

from harness.model.base.ids import TaskId
from harness.model.records import events as ev
from harness.project.project import Project
from harness.scheduler.loop import Controller
from harness.tasks.writes import write as write_ledger
from trials.bench.gated import BUILD, ONE_BY_ONE, WORKERS, Run, make_policy, run_plan
from trials.bench.measuring import HARNESS, Row, interleaved, plan, repository, seconds, write_plan
from trials.rig import adopt, write

_SHARED = "src/long.txt"
_TASKS, _FIRST_FEW, _LINES_APART = 20, 8, 50
_OWN_FILE = 'echo x > "$HARNESS_TASK"'
_OWN_LINE = f'sed "s/^$HARNESS_TASK$/& done/" {_SHARED} > "$TMPDIR/new" && cat "$TMPDIR/new" > {_SHARED}'
_BOARD = 10_000
_SETTLING = 3
"""Seconds in which nothing is recorded before a controller is taken to be at rest."""


def stacks(folder: Path, signer: str) -> Iterator[Row]:
    for part in (_measure_chain, _measure_false_overlap, _measure_turns):
        yield from part(folder, signer)


def _measure_chain(folder: Path, signer: str) -> Iterator[Row]:
    chain = plan(folder, {f"t{n}": [f"t{n - 1}"] if n else [] for n in range(4)})
    run = _land_all(folder / "chain", signer, _OWN_FILE, chain, 4)
    yield Row('a chain of four with `after = "built"`, against one by one', run.seconds, 4 * ONE_BY_ONE, 0.75)


def _measure_false_overlap(folder: Path, signer: str) -> Iterator[Row]:
    """Compare the workers that are busy when briefs name nothing with those when all name one file harmlessly."""

    def count_busy(name: str, edit: str, brief: str) -> float:
        tasks = write_plan(folder, [{"id": f"t{n}", "title": f"t{n}", "brief": brief} for n in range(_TASKS)])
        return _average_busy_workers(_land_all(folder / name, signer, edit, tasks, _TASKS))

    apart = count_busy("apart", _OWN_FILE, "")
    work = f"busy workers after {_FIRST_FEW} of {_TASKS} tasks that name no file, against tasks that"
    edited = count_busy("edited", _OWN_LINE, f"Edit {_SHARED}.")
    yield Row(f"{work} edit far-apart lines of one", apart, edited, 1.1, "workers")
    mentioned = count_busy("mentioned", _OWN_FILE, f"See {_SHARED}.")
    yield Row("the same, against tasks that only mention one", apart, mentioned, 1.1, "workers")


def _land_all(shop: Path, signer: str, edit: str, tasks: Path, size: int) -> Run:
    """Land a plan with a builder that makes its edit half-way through its time."""
    write(shop, {_SHARED: "".join(f"t{n}\n" + f"part {n}\n" * _LINES_APART for n in range(_TASKS))})
    adopt(shop, make_policy(signer, f"sleep {BUILD / 2}; {edit}; sleep {BUILD / 2}"))
    if (run := run_plan(shop, tasks)).landed < size:
        sys.exit(f"Only {run.landed} of {size} tasks landed in {shop.name}.")
    return run


def _average_busy_workers(run: Run) -> float:
    """Return the mean number of attempts under way, from the first build after the first few until the last starts."""
    starts = [each.start for each in run.attempts if each.role == "build"]
    first, last = starts[_FIRST_FEW], starts[-1]
    return sum(max(min(each.end, last) - max(each.start, first), 0) for each in run.attempts) / (last - first)


def _measure_turns(folder: Path, signer: str) -> Iterator[Row]:
    """Time the turns of two running controllers on one board, on which every brief names the same file.

    Under `avoid` one builder runs and the rest wait for the file. Under `ignore` they wait for a worker.
    """
    briefs = [{"id": f"t{n}", "title": f"t{n}", "brief": "Edit src/0/0.txt."} for n in range(_BOARD)]
    board, shops = write_plan(folder, briefs), [folder / "avoid", folder / "ignore"]
    for shop in shops:
        repository(shop, signer, builder="sleep 1000", workers=WORKERS, schedule={"overlap": shop.name})
        seconds(HARNESS, "plan", board, cwd=shop)
    yield from anyio.run(_time_running_controllers, [Project.at(shop) for shop in shops])


async def _time_running_controllers(projects: list[Project]) -> list[Row]:
    """Run a controller for each project until all are at rest, and then take turns in their stead."""
    for project in projects:
        project.repository.objects.warm()
    controllers = [Controller(project, None, lambda _: None, mode="watch") for project in projects]

    def compare(rounds: int, before: Callable[[Project, int], object]) -> tuple[float, float]:
        sides = zip(controllers, projects, strict=True)
        turns = (partial(_time_turn, each, partial(before, project)) for each, project in sides)
        ours, theirs = interleaved(rounds, *turns)
        return ours, theirs

    async with anyio.create_task_group() as group:
        for controller, project in zip(controllers, projects, strict=True):
            group.start_soon(controller.run, project.base())
        await _wait_for_rest(projects)
        try:
            avoiding, ignoring = (len(controller._running) for controller in controllers)
            work = f"a turn with {_BOARD:,} tasks that name one file and {avoiding} running"
            rows = [
                Row(f"{work}, against `ignore` with {ignoring}", *compare(101, lambda *_: None), 1.5, "ms"),
                Row("the same, after an event about a waiting task", *compare(101, _record_event), 1.5, "ms"),
                Row("the same, after a task is added, when all are read again", *compare(3, _add_task), None, "ms"),
            ]
        finally:
            for controller in controllers:
                controller.interrupted = True
                controller._stop(None)
    return rows


async def _wait_for_rest(projects: list[Project]) -> None:
    seen: list[object] = []
    while seen != (heads := [_read_head(project) for project in projects]):
        seen = heads
        await anyio.lowlevel.checkpoint()  # A first turn blocks the loop, and must not count as time at rest.
        await anyio.sleep(_SETTLING)


def _read_head(project: Project) -> object:
    with project.ledger.read() as reader:
        return reader.head()


def _time_turn(controller: Controller, before: Callable[[int], object], number: int) -> float:
    before(number)
    began = time.perf_counter()
    controller._decide()
    return 1000 * (time.perf_counter() - began)


def _record_event(project: Project, number: int) -> None:
    with write_ledger(project) as tx:
        tx.append(ev.TaskHeld(tasks=(TaskId(f"t{_BOARD // 2 + number}"),), hold=None))


def _add_task(project: Project, number: int) -> None:
    seconds(HARNESS, "add", f"Edit src/0/0.txt again, {number}", cwd=project.repository.top)
