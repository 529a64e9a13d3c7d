"""A whole run: becoming the controller, driving it, and what came of it."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from harness.agents.attempts.external import tidy
from harness.lane import destinations
from harness.lane.destinations import finish_landings, undo_interrupted_landing
from harness.ledger.database import Disconnected, GaveUp
from harness.ledger.status import Status, status
from harness.model.base.ids import TaskId
from harness.model.records.events import LandingObserved, TargetSeen
from harness.model.records.work import Landing
from harness.model.tasks.states import IN_GATE
from harness.project import log
from harness.project.controller_lock import AlreadyRunning, is_controller, only_controller
from harness.project.home import require_owner
from harness.project.project import Project
from harness.scheduler import preflight
from harness.scheduler.disks import find_full
from harness.scheduler.loop import Controller, Mode, Running
from harness.scheduler.perform import sweep
from harness.scheduler.table_repair import require_known_states
from harness.system.git.packing import pack_if_due
from harness.system.git.remote import Unreachable, fence_off
from harness.system.process import launch
from harness.system.process.detach import own_program
from harness.system.process.files import never_create
from harness.tasks.holds import lift_holds
from harness.tasks.writes import write

_STANDING_BY = 0.5
Follow = Callable[[Running], None]


@dataclass(frozen=True)
class RunSummary(Status):
    landings: list[Landing]
    interrupted: bool
    seconds: float


@dataclass(frozen=True)
class Promotion(RunSummary):
    promoted: list[str]


def require_fit_to_run(project: Project, action: str = "start a run") -> None:
    require_owner(action)
    never_create(project.repository.common_dir)
    if remote := project.remote:
        with suppress(Unreachable):  # Building can begin on what was last fetched, and the lane waits for the remote.
            project.fetch(remote)
    if problems := preflight.problems(project, project.base()):
        raise problems[0]


def run(
    project: Project, workers: int | None, follow: Follow, *, watch: bool = False, standby: bool = False
) -> RunSummary:
    """A standby first waits for the controller that is running to end, or for its lease to run out."""
    with ExitStack() as held:
        while not _became_controller(project, held, standby=standby):
            time.sleep(_STANDING_BY)
        if standby and (remote := project.remote):
            with suppress(Unreachable):
                project.fetch(remote)
        while True:
            try:
                summarise = _summariser(project)
                interrupted = _drive(project, workers, follow, "watch" if watch else "once")
                break
            except GaveUp:
                raise
            except Disconnected:  # While it was starting. After that, the controller waits by itself.
                time.sleep(_STANDING_BY)
    return summarise(interrupted)


def _became_controller(project: Project, held: ExitStack, *, standby: bool) -> bool:
    with suppress(*((AlreadyRunning, Disconnected) if standby else ())):
        held.enter_context(only_controller(project, is_run=True))
        return True
    return False


def dispatch(project: Project) -> Path | None:
    """Starts a run that outlives this process, and returns the file of its output. None if one is running already."""
    require_fit_to_run(project)
    try:
        with only_controller(project):
            output = project.folder / "run.log"
    except AlreadyRunning:
        return None
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("ab") as file:
        argv, folder = [*own_program("harness.cli.main"), "run"], project.repository.main_checkout or Path.cwd()
        child = subprocess.Popen(
            argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    while child.poll() is None and not is_controller(project, child.pid):
        time.sleep(0.05)
    return output


def promote(project: Project, task_ids: Sequence[str], why: str | None, seen: str | None, follow: Follow) -> Promotion:
    """A controller that is running lands them. Otherwise this is one, which starts no agent."""
    summarise, interrupted = _summariser(project), False
    promoted = destinations.promote(project, task_ids, why, seen)
    while _is_on_its_way(project, promoted):
        follow([])
        with suppress(AlreadyRunning), only_controller(project, is_run=True):
            interrupted = _drive(project, None, follow, "lane-only")
            break
    follow([])
    return Promotion(**vars(summarise(interrupted)), promoted=list(promoted))


def _is_on_its_way(project: Project, tasks: Sequence[TaskId]) -> bool:
    with project.ledger.read() as reader:
        promoted = (changeset for changeset in map(reader.changeset, tasks) if changeset.is_promoted)
        return any(task.state in IN_GATE and not task.hold for changeset in promoted for task in changeset.tasks)


def _drive(project: Project, workers: int | None, follow: Follow, mode: Mode) -> bool:
    """Returns whether it was interrupted."""
    project.repository.objects.warm()
    launch.warm()
    require_known_states(project)
    undo_interrupted_landing(project)
    controller = Controller(project, workers, follow, mode=mode)
    with suppress(Unreachable):
        if project.is_shared and project.base().policy.landing.uses_forge:
            _take_over_pulls(project)
        finish_landings(project)
    seen = TargetSeen(ref=project.target_ref, commit=project.tip())
    with write(project) as tx:
        lift_holds(tx)
        if tx.setting("target-ref") != seen.ref:
            tx.append(seen)
    sweep(project, base := project.base())
    with log.to_file(project.logs, "controller"):
        anyio.run(controller.run, base)
    if controller.error and not isinstance(controller.error, Disconnected):  # That only follows Ctrl-C.
        raise controller.error
    with suppress(Disconnected):
        tidy(project)
    if not (controller.interrupted or find_full(project)):
        pack_if_due(project.repository)
    return controller.interrupted


def _take_over_pulls(project: Project) -> None:
    """An earlier controller may have been about to push to one."""
    with project.ledger.read() as reader:
        pulls = reader.live_pulls()
    if pulls:
        fence_off(project.repository, pulls[0].remote, project.ledger.require_lead)
        project.obtain(*(pull.head.commit for pull in pulls))


def _summariser(project: Project) -> Callable[[bool], RunSummary]:
    began = time.monotonic()
    with project.ledger.read() as reader:
        first_seq = reader.head()[0]

    def summarise(interrupted: bool) -> RunSummary:
        with project.ledger.read() as reader:
            landed = reader.events_of(LandingObserved, after=first_seq)
        board = status(project.ledger.database)
        held = {(task.id, task.landed) for task in board.tasks}  # The owner may have reset one away since.
        landings = (
            each.landing.but(tasks=tuple(task for task in each.tasks if (task, each.landing.commit) in held))
            for each in landed
        )
        return RunSummary(
            **vars(board),
            landings=[landing for landing in landings if landing.tasks],
            interrupted=interrupted,
            seconds=round(time.monotonic() - began, 3),
        )

    return summarise
