"""A whole run, and its rehearsal."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio

from harness.attempts.external import tidy
from harness.board.operations import kind_of
from harness.board.writes import settle, write
from harness.controller import preflight
from harness.controller import snapshot as snapshots
from harness.controller.loop import Controller, Running
from harness.core import steps
from harness.core.decide import decide
from harness.core.errors import Refused
from harness.core.events import AgentTakenBack, LandingObserved, TaskHeld
from harness.core.records import Landing
from harness.lane.landing import observe
from harness.ledger.ledger import Writer
from harness.ledger.status import Status, status
from harness.plans.loading import load
from harness.plans.reading import read_plan
from harness.process.lock import Lock
from harness.project.home import require_owner
from harness.project.project import Project


@dataclass(frozen=True)
class RunSummary(Status):
    landings: list[Landing]
    interrupted: bool
    seconds: float


@dataclass(frozen=True)
class WouldStart:
    task: str
    operation: str
    agent: str | None
    reason: str


@dataclass(frozen=True)
class WouldWait:
    task: str
    reason: str


@dataclass(frozen=True)
class Rehearsal:
    start: list[WouldStart]
    wait: list[WouldWait]
    problems: list[str]
    """Why a real run would refuse to begin."""


def require_fit_to_run(project: Project) -> None:
    require_owner("start a run")
    if problems := preflight.problems(project, project.base()):
        raise problems[0]


def run(project: Project, workers: int | None, follow: Callable[[Running], None], *, watch: bool = False) -> RunSummary:
    began = time.monotonic()
    with _only_controller(project):
        project.repository.objects.warm()
        controller = Controller(project, workers, follow, watch=watch)
        with project.ledger.read() as reader:
            unobserved = reader.intended_landings()
        for landing in unobserved:
            observe(project, landing)
        with write(project) as tx:
            _lift_holds(tx)
        anyio.run(controller.run)
        if controller.error:
            raise controller.error
        tidy(project)
    with project.ledger.read() as reader:
        events = [entry.event for entry in reader.entries(after=controller.first_seq)]
    return RunSummary(
        **vars(status(project.ledger.database)),
        landings=[event.landing for event in events if isinstance(event, LandingObserved)],
        interrupted=controller.interrupted,
        seconds=round(time.monotonic() - began, 3),
    )


def rehearse(project: Project, plan_file: Path | None, workers: int | None) -> Rehearsal:
    """The first decision of a run. The plan is loaded, and then unloaded."""
    base, plan = project.base(), read_plan(plan_file) if plan_file else None
    unbilled = snapshots.subscribed(base.policy)
    with project.ledger.rehearse() as tx:
        if plan:
            load(tx, plan, str(plan_file), base.policy)
        _lift_holds(tx)
        settle(tx)
        snapshot = snapshots.take(tx, base, workers, unbilled)
    decision = decide(snapshot)
    start, wait = [], [WouldWait(task, waiting.reason) for task, waiting in decision.waits.items()]
    for step in decision.steps:
        if isinstance(step, steps.Conclusion):
            wait += [WouldWait(task.id, step.reason) for task in step.tasks]
        else:
            agent = step.agent.name if isinstance(step, steps.Attempt) else None
            start += [WouldStart(task.id, kind_of(step), agent, step.reason) for task in step.tasks]
    return Rehearsal(start, wait, [problem.message for problem in preflight.problems(project, base)])


def _lift_holds(tx: Writer) -> None:
    """Starting a run is how the owner says that an obstacle may have gone."""
    if held := tuple(task.id for task in tx.open_tasks() if task.hold):
        tx.append(TaskHeld(tasks=held, hold=None))
    for name, record in tx.availability().items():
        if record.down:
            tx.append(AgentTakenBack(agent=name))


@contextmanager
def _only_controller(project: Project) -> Iterator[None]:
    path = project.repository.state / "controller.lock"
    if not (lock := Lock.if_free(path)):
        time.sleep(0.2)  # The winner of a close race may not have written its name yet.
        message = f"another controller is running on this repository: {path.read_text()}."
        raise Refused("controller.running", message, "it picks up new tasks by itself; see `harness status`")
    with lock:
        path.write_text(f"pid {os.getpid()}, since {time.strftime('%Y-%m-%d %H:%M:%S')}")
        yield
