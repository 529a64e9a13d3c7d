"""SIGKILL for the controller, its runners and its agents. `make chaos` runs the long version."""

import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil
import pytest

from tests.support.faults import GAPS, die_after
from tests.support.project import NO_BAD_FILES, Project

# A second live builder would find the lock taken. Each line is in the worktree before it is in the journal.
BUILDER = """
import fcntl, json, os, sys, time
task, attempt, root = os.environ["HARNESS_TASK"], os.environ["HARNESS_ATTEMPT"], sys.argv[1]
lock = open(f"{root}/{task}.lock", "w")
try:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    open(f"{root}/two-builders", "w")
for path in (f"{task}.log", f"{root}/{task}.journal"):
    with open(path, "a") as file:
        file.write(attempt + "\\n")
time.sleep(0.3)
with open(f"{task}.txt", "w") as file:
    file.write("BAD" if task == "flawed" and os.environ["HARNESS_ROUND"] == "1" else "good")
if "shared.list" in (brief := json.load(open(os.environ["HARNESS_BRIEF"])))["tasks"][0]["brief"]:
    os.system(f"git show {brief['base']}:shared.list > shared.list; echo {task} >> shared.list")
"""


def prepare(project, tasks):
    builder = {"family": "a", "command": [sys.executable, "-S", "-c", BUILDER, str(project.scripts)]}
    check = f"{NO_BAD_FILES} && git rev-parse HEAD^{{tree}} >> {project.scripts}/passed"
    project.contain(agents={"builder": builder}, check=[{"name": "tests", "run": check}], limits={"retries": 1000})
    project.commit({"shared.list": "start\n"})
    project.configure(schedule={"after": "built"})
    for id, fields in tasks.items():
        project.add(id, **fields)
    project.plan()
    return project.tip


def assert_nothing_went_wrong(project, start):
    project.run()

    assert not (project.scripts / "two-builders").exists()
    landed = project.git("log", "--format=%(trailers:key=Harness-Task,valueonly)", f"{start}..main").split()
    assert sorted(landed) == sorted(project.tasks), "each task lands once"
    for id in project.tasks:
        assert set((project.scripts / f"{id}.journal").read_text().split()) <= set(
            project.on_target(f"{id}.log").split()
        )
    sharing = [id for id in landed if "brief" in project.tasks[id]]
    assert sorted(project.on_target("shared.list").split()[1:]) == sorted(sharing)
    held = project.git("log", "--walk-reflogs", "--format=%T", "main").split()
    ours = held[: held.index(project.git("rev-parse", f"{start}^{{tree}}"))]
    assert ours and set(ours) <= set((project.scripts / "passed").read_text().split()), "only trees that passed"
    assert project.git("status", "--porcelain") == ""
    project.ok("ledger", "check")
    project.ok("verify", f"{start}..main", "--strict")


@pytest.mark.parametrize("gap", GAPS)
def test_the_controller_dies_in_each_gap_between_an_intent_and_its_effect(project, gap):
    start = prepare(project, {"one": {}})

    assert project.start_run(first=partial(die_after, gap)).finish().code == -signal.SIGKILL

    assert_nothing_went_wrong(project, start)


def strike(project, chance, kills):
    """One controller's life. Returns whether it finished the plan."""
    gap = chance.choice(GAPS) if chance.random() < 0.4 else None
    run = project.start_run(first=gap and partial(die_after, gap))
    while not gap and run.is_running:
        time.sleep(chance.uniform(0.05, 0.6))
        with suppress(psutil.Error):
            spawners = [p for p in psutil.Process(run.pid).children() if "process.spawner" in " ".join(p.cmdline())]
            runners = [runner for spawner in spawners for runner in spawner.children()]
            agents = [child for runner in runners for child in runner.children() if "HARNESS_ROLE" in child.environ()]
            kind, victims = chance.choice(
                [("controller", [psutil.Process(run.pid)]), ("runner", runners), ("agent", agents)]
            )
            if victims:
                chance.choice(victims).kill()
                kills[kind] += 1
    code = run.finish().code
    assert code in (0, -signal.SIGKILL), run.finish()
    kills["controller, in a gap"] += bool(gap and code)
    return code == 0


def test_seeded_kills_lose_nothing_and_repeat_nothing(tmp_path):
    """The seed fixes the choices. Where they land still depends on the machine's timing."""
    chance, kills = random.Random(int(os.environ.get("CHAOS_SEED", 1))), Counter()
    plans = 0
    while kills.total() < int(os.environ.get("CHAOS_KILLS", 15)):
        plans += 1
        project = Project(tmp_path / str(plans)).adopt()
        shares = {"brief": "Add to shared.list"}
        start = prepare(project, {"one": shares, "two": {}, "flawed": shares, "later": {"after": ["one", "two"]}})
        for _ in range(20):
            if strike(project, chance, kills):
                break
        assert_nothing_went_wrong(project, start)
    print(f"\n{kills.total()} kills over {plans} plans: {dict(kills)}")
