"""Throughput and dispatch delay with sleeping agents, on 1, 2, 4 and 8 hosts that all share this machine.

    .venv/bin/python trials/hosts.py [SECONDS] [HOSTS…]

Each host has two slots and is given eight tasks. A task has one build of SECONDS (10), one check and no review.
The delay runs from the commit of a build's intent to the first line of its agent.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from postgres import Server
from rig import HARNESS, adopt, ask, call, use_home, write

SLOTS, ROUNDS = 2, 4


def measure(folder: Path, server: Server, hosts: int, seconds: float) -> str:
    os.environ["HARNESS_LEDGER"] = server.url(f"bench-{hosts}")
    owner, remote, tasks = folder / "owner", folder / "shop.git", [f"t{n}" for n in range(hosts * SLOTS * ROUNDS)]
    builder = f'touch {folder}/"$HARNESS_ATTEMPT"; sleep {seconds}; echo x > "$HARNESS_TASK"'
    policy = {"signers": [use_home(folder)], "remote": "origin", "check": [{"name": "tests", "run": "true"}]}
    policy |= {"roles": {"build": ["builder"]}, "agents": {"builder": {"command": builder}}, "review": {"approvals": 0}}
    adopt(owner, policy | {"sandbox": {"writable": [str(folder)]}})
    call("git", "clone", "-q", "--bare", owner, remote, cwd=folder)
    call("git", "remote", "add", "origin", remote, cwd=owner)
    write(folder, {"plan.json": json.dumps({"task": [{"id": task, "title": task} for task in tasks]})})
    running = [start_host(folder, remote, f"host{number}") for number in range(hosts)]
    try:
        while len(ask("host", "list", cwd=owner)["hosts"]) < hosts:
            time.sleep(0.5)
        summary = ask("run", folder / "plan.json", cwd=owner)
    finally:
        for host in running:
            host.send_signal(signal.SIGTERM)
        for host in running:
            host.wait()
    assert summary["done"]
    started = [
        each["event"]["operation"]
        for each in ask("log", cwd=owner)["events"]
        if each["event"]["type"] == "operation.started"
    ]
    delays = [(folder / each["id"]).stat().st_mtime - each["started_at"] for each in started if each["kind"] == "build"]
    rate, ideal = 60 * len(tasks) / summary["seconds"], 60 * hosts * SLOTS / seconds
    figures = f"{rate:.1f} | {rate / ideal:.0%} | {statistics.median(delays):.2f} s | {max(delays):.2f} s"
    return f"| {hosts} | {len(tasks)} | {figures} |"


def start_host(folder: Path, remote: Path, name: str) -> subprocess.Popen[bytes]:
    call("git", "clone", "-q", "--no-local", remote, name, cwd=folder)
    env, words = (
        os.environ | {"HARNESS_HOME": str(folder / f"{name}-home")},
        ["host", "--name", name, "--slots", str(SLOTS)],
    )
    with (folder / f"{name}.log").open("wb") as log:
        return subprocess.Popen([*HARNESS, *words], cwd=folder / name, env=env, stdout=log, stderr=log)


if __name__ == "__main__":
    sleep, counts, database = float((sys.argv[1:] or [10])[0]), sys.argv[2:] or (1, 2, 4, 8), Server(durable=True)
    print("| hosts | tasks | landed a minute | of the ideal | median delay | longest delay |")
    try:
        for count in map(int, counts):
            with tempfile.TemporaryDirectory(prefix="harness-hosts-") as scratch:
                print(measure(Path(scratch).resolve(), database, count, sleep), flush=True)
    finally:
        database.close()
