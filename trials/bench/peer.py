"""Against mergetrain, a local merge queue: 1,000 files, 32 branches that each add one, and a local bare remote."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from trials.bench.measuring import HARNESS, Row, interleaved, plan, repository, seconds
from trials.rig import call, write

PEER = str(Path(sys.prefix, "peer/bin/mergetrain"))
BRANCHES = [f"t{number}" for number in range(32)]
CASES = {
    "land 32 good branches": ("true", 32, 0.4),
    "the same, with two that fail only together": ("! test -e t9 -a -e t22", 30, 0.25),
}


class Queue:
    """Both tools get the same repository, branches and check. Only the lane runs the check."""

    def __init__(self, folder: Path, signer: str, check: str) -> None:
        self.folder, self.path = folder, folder / "shop"
        gate = f"version: 2\nproject: {{name: shop}}\ngates:\n  - name: tests\n    run: '{check}'\n"
        write(self.path, {".mergetrain.yaml": gate, ".gitignore": ".mergetrain/\n"})
        checks = [{"name": "tests", "run": check, "when": "lane"}]
        repository(self.path, signer, check=checks, remote="origin", roles={"build": []})
        call("git", "clone", "-q", "--bare", "shop", "shop.git", cwd=folder)
        call("git", "remote", "add", "origin", folder / "shop.git", cwd=self.path)
        call("git", "fetch", "-q", "origin", cwd=self.path)
        call(HARNESS, "plan", plan(folder, {branch: [] for branch in BRANCHES}), cwd=self.path)
        call("git", "worktree", "add", "-q", "--detach", folder / "desk", cwd=self.path)

    def write(self, branch: str) -> None:
        desk = self.folder / "desk"
        call("git", "checkout", "-q", "-b", branch, "main", cwd=desk)
        write(desk, {branch: "x\n"})
        call("git", "add", branch, cwd=desk)
        call("git", "commit", "-qm", branch, cwd=desk)

    def submit(self, branch: str) -> float:
        return seconds(HARNESS, "submit", branch, "--ref", branch, cwd=self.path)

    def enqueue(self, branch: str) -> float:
        words = ["--task", branch, "--branch", branch, "--worktree", self.folder / "desk", "--auto"]
        return seconds(PEER, "enqueue", *words, cwd=self.path)

    def fill(self) -> list[float]:
        def submit(number: int) -> float:
            self.write(BRANCHES[number])
            return self.submit(BRANCHES[number])

        return interleaved(len(BRANCHES), submit, lambda number: self.enqueue(BRANCHES[number]))

    def land(self, saved: Path, least: int, *command: str) -> float:
        """From the saved state, which holds no worktree of either tool's."""
        shutil.rmtree(self.folder)
        shutil.rmtree(self.folder.with_name("home") / "repositories", ignore_errors=True)
        shutil.copytree(saved, self.folder, symlinks=True)
        taken = seconds(*command, cwd=self.path, codes=(0, 1))
        landed = set(call("git", "ls-tree", "--name-only", "main", cwd=self.folder / "shop.git").split())
        assert len(landed & set(BRANCHES)) >= least and (least == 32 or not {"t9", "t22"} <= landed), command
        return taken


def lane(folder: Path, signer: str) -> Iterator[Row]:
    for number, (work, (check, least, target)) in enumerate(CASES.items()):
        queue = Queue(folder / str(number), signer, check)
        queue.fill()
        yield Row(work, *_race(queue, shutil.copytree(queue.folder, folder / f"saved-{number}"), least), target)


def _race(queue: Queue, saved: Path, least: int) -> list[float]:
    return interleaved(
        3,
        lambda _: queue.land(saved, least, HARNESS, "run"),
        lambda _: queue.land(saved, least, PEER, "daemon", "--once"),
    )


def commands(folder: Path, signer: str) -> Iterator[Row]:
    queue = Queue(folder / "queue", signer, "true")
    yield Row("`submit`, against `enqueue`", *queue.fill(), 1.25)
    ours, theirs = interleaved(
        15,
        lambda _: seconds(HARNESS, "status", "--json", cwd=queue.path),
        lambda _: seconds(PEER, "status", "--json", cwd=queue.path),
    )
    yield Row("`status --json`, with 32 queued", ours, theirs, 1)
    python = (str(Path(HARNESS).with_name("python")), "-c", "pass")
    for words in ("--help", "status"):
        sides = (partial(_time, command, queue.path) for command in ((HARNESS, words), python))
        yield Row(f"`harness {words}`, against `python -c pass`", *interleaved(31, *sides), 8)


def _time(command: tuple[str, ...], folder: Path, _: int) -> float:
    return seconds(*command, cwd=folder)
