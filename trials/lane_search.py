"""Counts the check runs that the lane needs for 32 changesets: all good, with one bad, and with two that clash.

    .venv/bin/python trials/lane_search.py [--quick]

It tries the bad one in every place, and the two in 40 pairs of places. `--quick` tries only the costliest of each.
"""

import itertools
import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from rig import adopt, ask, call, events, use_home, verdict, write

TASKS = [f"t{number:02}" for number in range(32)]
TARGETS = {0: 1, 1: 8, 2: 14}


def queue_all(folder: Path) -> Path:
    """The check fails on a tree that has every file named in `culprits`. A pretended rebase keeps the lane waiting."""
    repository = folder / "queued"
    check = f"! {{ test -s {folder}/culprits && ls $(cat {folder}/culprits); }}"
    policy = {
        "signers": [use_home(folder)],
        "sandbox": {"readable": [str(folder / "culprits")]},
        "check": [{"name": "tests", "run": check, "when": "lane"}],
        "roles": {"build": ["builder"]},
        "agents": {"builder": {"command": 'echo x > "$HARNESS_TASK"'}},
        "review": {"approvals": 0},
        "limits": {"repairs": 0, "conflict_repairs": 0},
    }
    adopt(repository, policy)
    write(folder, {"plan.json": json.dumps({"task": [{"id": task, "title": task} for task in TASKS]})})
    call("git", "switch", "-q", "--detach", cwd=repository)
    write(repository, {".git/rebase-merge/head-name": "refs/heads/main\n"})
    assert {task["state"] for task in ask("run", folder / "plan.json", cwd=repository)["tasks"]} == {"queued"}
    for leftover in ("rebase-merge", "harness/worktrees"):
        shutil.rmtree(repository / ".git" / leftover)
    return repository


def land(queued: Path, places: tuple[int, ...]) -> tuple[int, bool]:
    """The check runs, and whether exactly the later culprit was sent back, with the earlier one named."""
    culprits = [TASKS[place] for place in places]
    write(queued.parent, {"culprits": " ".join(culprits)})
    copy = shutil.copytree(queued, queued.with_name("-".join(["case", *culprits])))
    left = [task["id"] for task in ask("run", cwd=copy)["tasks"] if task["state"] != "landed"]
    named = ask("show", left[0], cwd=copy)["findings"][0]["fails_with"] if left else []
    return len(events(copy, "check.ran")), (named, left) == (culprits[:-1], culprits[-1:])


def main(folder: Path, *, quick: bool) -> int:
    edges = [(0, 1), (0, 30), (0, 31), (15, 16), (16, 30), (29, 30), (30, 31), (1, 17)]
    others = random.Random(1).sample(sorted(set(itertools.combinations(range(32), 2)) - set(edges)), 32)
    cases = [(), (0,), (13,), (16, 30)] if quick else [(), *((place,) for place in range(32)), *edges, *others]
    queued = queue_all(folder)
    found = {places: land(queued, places) for places in cases}
    results = {}
    for size, name in enumerate(("all good", "one bad", "two that fail only together")):
        runs = [count for places, (count, _) in found.items() if len(places) == size]
        print(f"{name}: {min(runs)} to {max(runs)} check runs in {len(runs)} cases")
        results[f"{name} needs at most {TARGETS[size]}"] = max(runs) <= TARGETS[size]
    return verdict(
        results | {"every innocent one landed, and each culprit was named": all(ok for _, ok in found.values())}
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="harness-lane-") as scratch:
        sys.exit(main(Path(scratch).resolve(), quick="--quick" in sys.argv))
