"""Timing whole processes, in turn, and the row that reports it."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trials.rig import adopt, write

HARNESS = str(Path(sys.prefix, "installed/bin/harness"))


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    theirs: float
    target: float | None
    """The most that `ours` may be, as a multiple of `theirs`. None for a figure that is only reported."""
    unit: str = "s"

    @property
    def is_met(self) -> bool:
        return self.target is None or self.ours <= self.target * self.theirs

    def __str__(self) -> str:
        ours, theirs, ratio = map(_rounded, (self.ours, self.theirs, self.ours / self.theirs))
        figures = f"{ours} {self.unit} | {theirs} {self.unit} | {ratio}"
        if self.target is None:
            return f"| {self.work} | {figures} | | |"
        return f"| {self.work} | {figures} | {self.target:g} | {'yes' if self.is_met else '**no**'} |"


def _rounded(figure: float) -> str:
    """To three digits, and written out: 1,320 rather than 1.32e+03."""
    return f"{float(f'{figure:.3g}'):,g}"


def seconds(*command: str | Path, cwd: Path, codes: tuple[int, ...] = (0,)) -> float:
    began = time.perf_counter()
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    if done.returncode not in codes:
        raise subprocess.CalledProcessError(done.returncode, command)
    return time.perf_counter() - began


def interleaved(rounds: int, *sides: Callable[[int], float]) -> list[float]:
    """Each side's median. They take turns, so that a noisy moment falls on all."""
    times = [[side(number) for side in sides] for number in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def repository(folder: Path, signer: str, *, files: int = 1000, builder: str = "", **policy: Any) -> Path:
    """With a trivial check and no review."""
    write(folder, {f"src/{number // 100}/{number}.txt": f"{number}\n" for number in range(files)})
    agents = {"builder": {"command": f'{builder}\necho x > "$HARNESS_TASK"'}}
    plain = {"signers": [signer], "check": [{"name": "tests", "run": "true"}], "review": {"approvals": 0}}
    adopt(folder, plain | {"roles": {"build": ["builder"]}, "agents": agents} | policy)
    return folder


def plan(folder: Path, after: dict[str, list[str]]) -> Path:
    return write_plan(folder, [{"id": task, "title": task, "after": earlier} for task, earlier in after.items()])


def write_plan(folder: Path, tasks: list[dict[str, Any]]) -> Path:
    write(folder, {"plan.json": json.dumps({"task": tasks})})
    return folder / "plan.json"
