"""How closely a run keeps to its agents' own time, and what it costs at rest."""

import random
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from harness.project.project import Project
from harness.project.workspace.access import decide_access
from harness.system.process import bubblewrap
from harness.system.process.job import Confinement
from trials.bench.measuring import HARNESS, Row, interleaved, plan, repository, seconds
from trials.rig import ask, call, write


def dispatch(folder: Path, signer: str) -> Iterator[Row]:
    """In a chain, a task is ready when the one before it is recorded as landed. Each run's third is timed."""
    shop = repository(folder / "shop", signer, builder=f"touch {folder}/started", sandbox={"writable": [str(folder)]})
    call("git", "worktree", "add", "-q", "--detach", folder / "bare", cwd=shop)

    def ours(run: int) -> float:
        tasks = [f"r{run}t{number}" for number in range(3)]
        seconds(HARNESS, "run", plan(folder, {task: tasks[:place][-1:] for place, task in enumerate(tasks)}), cwd=shop)
        log = ask("log", cwd=shop)["events"]
        ready = [each["at"] for each in log if each["event"]["type"] == "landing.observed"][-2]
        return float((folder / "started").stat().st_mtime - ready)

    def bare(_: int) -> float:
        began = time.time()
        call("git", "reset", "-q", "--hard", "main", cwd=folder / "bare")
        call("git", "clean", "-qffdx", cwd=folder / "bare")
        call(*spawn, cwd=folder / "bare")
        return (folder / "spawned").stat().st_mtime - began

    project = Project.at(shop)
    access = decide_access(project, project.base().policy.sandbox, writable=[folder / "bare"])
    touch = ["sh", "-c", f"touch {folder}/spawned"]
    spawn = bubblewrap.wrap(touch, str(folder / "bare"), Confinement(access), marks_start=False)
    yield Row("from ready to started, against a reset and spawn in the same sandbox", *interleaved(9, ours, bare), 2)


def lookahead(folder: Path, signer: str) -> Iterator[Row]:
    """With one worker there is no slot for it."""

    def land(workers: int) -> float:
        checks = [{"name": "tests", "run": "sleep 10", "when": "lane"}]
        shop = repository(folder / str(workers), signer, check=checks, workers=workers, limits={"train": 1})
        return seconds(HARNESS, "run", plan(folder, {f"t{n}": [] for n in range(4)}), cwd=shop)

    yield Row("four trains with a check of 10 s, against no lookahead", land(2), land(1), 1)


def bookkeeping(folder: Path, signer: str) -> Iterator[Row]:
    """Of the whole process's time, that in which no agent was running."""
    marks = f'touch {folder}/"$HARNESS_TASK".start; sleep 30; touch {folder}/"$HARNESS_TASK".end'
    shop = repository(folder / "shop", signer, builder=marks, workers=8, sandbox={"writable": [str(folder)]})
    tasks = [f"t{n}" for n in range(32)]
    whole = seconds(HARNESS, "run", plan(folder, {task: [] for task in tasks}), cwd=shop)
    spans = sorted([(folder / f"{task}.{mark}").stat().st_mtime for mark in ("start", "end")] for task in tasks)
    working = reached = 0.0
    for start, end in spans:
        working, reached = working + max(end - max(start, reached), 0), max(reached, end)
    yield Row("bookkeeping, against the whole run: 32 agents of 30 s on 8 workers", whole - working, whole, 0.02)
    yield Row(
        "the same, as the mean time that each worker stood idle", whole - sum(b - a for a, b in spans) / 8, whole, 0.015
    )


def graph(folder: Path, signer: str) -> Iterator[Row]:
    chance, slots, tasks = random.Random(1), 8, [f"t{number}" for number in range(40)]
    sleeps = {task: chance.randint(5, 40) for task in tasks}
    after = {task: chance.sample(tasks[:place], min(place, chance.randint(0, 2))) for place, task in enumerate(tasks)}
    ends: dict[str, int] = {}
    for task in tasks:
        ends[task] = sleeps[task] + max((ends[earlier] for earlier in after[task]), default=0)
    write(folder, {task: str(sleep) for task, sleep in sleeps.items()})
    sleep = f'sleep $(cat {folder}/"$HARNESS_TASK")'
    shop = repository(folder / "shop", signer, builder=sleep, workers=slots, sandbox={"readable": [str(folder)]})
    bound = max(*ends.values(), sum(sleeps.values()) / slots)
    whole = seconds(HARNESS, "run", plan(folder, after), cwd=shop)
    yield Row("40 tasks of 5 to 40 s on 8 workers, against their bound", whole, bound, 1.05)


def idle(folder: Path, signer: str) -> Iterator[Row]:
    """The controller and its helpers, over a minute, once a task has landed."""
    shop = repository(folder / "shop", signer)
    words = [HARNESS, "run", "--watch", plan(folder, {"first": []})]
    with subprocess.Popen(words, cwd=shop, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            time.sleep(10)
            before = _usage(run.pid)
            time.sleep(60)
            after = _usage(run.pid)
        finally:
            run.send_signal(signal.SIGTERM)
    yield Row("an idle `run --watch`: processor time, against the clock", after[0] - before[0], 60, 0.01)
    yield Row("its memory, against the limit", after[1], 150, 1, "MB")
    yield Row("its memory, against a minute before", after[1], before[1], 1.01, "MB")


def _usage(pid: int) -> tuple[float, float]:
    family = [parent := psutil.Process(pid), *parent.children(recursive=True)]
    return sum(sum(each.cpu_times()[:4]) for each in family), sum(each.memory_info().rss for each in family) / 2**20
