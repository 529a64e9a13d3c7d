"""Runs in which every stage takes time: four workers, a build of 6 s, a check of 3 s and a review of 3 s."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trials.bench.measuring import HARNESS, seconds
from trials.rig import APPROVER, ask

WORKERS, BUILD, CHECK, REVIEW = 4, 6, 3, 3
ONE_BY_ONE = BUILD + CHECK + REVIEW
"""Seconds a task for one agent in a loop that has no costs of its own."""


@dataclass(frozen=True)
class Attempt:
    role: str
    start: float
    end: float


@dataclass(frozen=True)
class Run:
    seconds: float
    attempts: list[Attempt]
    """In the order in which they started."""
    landed: int


def make_policy(signer: str, builder: str | list[str], overlap: str = "avoid") -> dict[str, Any]:
    """Return a policy whose check passes and whose reviewer approves. The builder must take its own time."""
    reviewer = {"command": f"sleep {REVIEW}; {APPROVER['command']}"}
    return {
        "signers": [signer],
        "workers": WORKERS,
        "check": [{"name": "tests", "run": f"sleep {CHECK}"}],
        "roles": {"build": ["builder"], "review": ["reviewer"]},
        "agents": {"builder": {"command": builder}, "reviewer": reviewer},
        "schedule": {"overlap": overlap, "after": "built"},
    }


def run_plan(shop: Path, plan: Path) -> Run:
    """Run a plan until only the owner could go on, and read from the log what agents did."""
    whole = seconds(HARNESS, "run", plan, cwd=shop, codes=(0, 1))
    log = [(entry["at"], entry["event"]) for entry in ask("log", cwd=shop)["events"]]
    ends = {event["operation"]: at for at, event in log if event["type"] == "operation.ended"}
    started = [(at, event["operation"]) for at, event in log if event["type"] == "operation.started"]
    attempts = [Attempt(each["kind"], at, ends[each["id"]]) for at, each in started if each.get("agent")]
    landed = {task for _, event in log if event["type"] == "landing.observed" for task in event["tasks"]}
    return Run(whole, attempts, len(landed))
