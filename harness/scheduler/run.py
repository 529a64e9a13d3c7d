"""Carries out a whole run: becomes the controller, drives the loop, and summarizes the result."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from harness.agents.attempts.claim_worktrees import clean_up_landed
from harness.lane.destinations.preview import request_promotion
from harness.lane.destinations.target import finish_landings, undo_interrupted_landing
from harness.ledger.database import Disconnected, GaveUp
from harness.ledger.status import Status, read_status
from harness.model.base.ids import TaskId
from harness.model.records.events import LandingObserved, TargetSeen, TaskClosed
from harness.model.records.work import Landing
from harness.model.tasks.states import FINISHED, IN_GATE
from harness.project import log
from harness.project.controller_lock import AlreadyRunning, hold_controller_lock, is_controller
from harness.project.home import require_owner
from harness.project.project import Project
from harness.scheduler import preflight
from harness.scheduler.disks import find_full
from harness.scheduler.loop import Controller, Mode, Running
from harness.scheduler.perform import sweep_job_folders
from harness.scheduler.table_repair import require_known_states
from harness.system.errors import log_and_ignore
from harness.system.git.packing import pack_if_due
from harness.system.git.remote import Unreachable, fence_off
from harness.system.process import launch
from harness.system.process.detach import make_module_argv
from harness.system.process.files import never_create
from harness.tasks.agent_runs import AgentRuns, count_agent_runs
from harness.tasks.holds import lift_holds
from harness.tasks.loose_ends import LooseEnd, list_loose_ends_since
from harness.tasks.writes import write

_STANDING_BY = 0.5
Follow = Callable[[Running], None]


@dataclass(frozen=True)
class RunSummary(Status):
    landings: list[Landing]
    interrupted: bool
    seconds: float
    closed: list[str]
    """The tasks that were found to be done already."""
    loose_ends: list[LooseEnd]
    agent_runs: AgentRuns

    def has_succeeded(self, only: Sequence[str]) -> bool:
        """Tell whether nothing that the run was asked for is left, but for what the owner has paused."""
        asked = (task for task in self.tasks if not only or task.id in only)
        is_covered = bool(only) or all(each.state != "uncovered" for each in self.obligations)
        return is_covered and all(task.state in FINISHED or task.paused for task in asked)


@dataclass(frozen=True)
class Promotion(RunSummary):
    promoted: list[str]


def require_fit_to_run(project: Project, action: str = "start a run") -> None:
    """Fetch the target if it is remote, and raise the first problem that would make a run fail."""
    require_owner(action)
    never_create(project.repository.common_dir)
    project.refresh_target()  # Building can begin on what was last fetched, and the lane waits for the remote.
    if problems := preflight.find_problems(project, project.base()):
        raise problems[0]


def run(
    project: Project,
    workers: int | None,
    follow: Follow,
    *,
    watch: bool = False,
    standby: bool = False,
    only: Sequence[str] = (),
) -> RunSummary:
    """Become the controller, run the board or `only` some tasks and what they need, and return a summary.

    A standby first waits for the controller that is running to end, or for its lease to run out.
    """
    with ExitStack() as held:
        while not (name := _try_become_controller(project, held, only, standby=standby)):
            time.sleep(_STANDING_BY)
        if standby and (remote := project.remote):
            with log_and_ignore("fetching", Unreachable):
                project.fetch(remote)
        while True:
            try:
                summarize = _start_summary(project)
                interrupted = _run_controller(project, workers, follow, "watch" if watch else "once", name, only)
                break
            except GaveUp:
                raise
            except Disconnected:  # While it was starting. After that, the controller waits by itself.
                time.sleep(_STANDING_BY)
    return summarize(interrupted)


def _try_become_controller(project: Project, held: ExitStack, only: Sequence[str], *, standby: bool) -> str | None:
    """Take the controller's lock, and return the run's name. Only a standby gets None instead of an error."""
    with suppress(*((AlreadyRunning, Disconnected) if standby else ())):
        return held.enter_context(hold_controller_lock(project, is_run=True, only=only))
    return None


def start_detached_run(project: Project) -> Path | None:
    """Start a run that outlives this process, and return its log. Return None if one is running already."""
    require_fit_to_run(project)
    try:
        with hold_controller_lock(project):
            output = project.folder / "run.log"
    except AlreadyRunning:
        return None
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("ab") as file:
        argv, folder = [*make_module_argv("harness.cli.main"), "run"], project.repository.main_checkout or Path.cwd()
        child = subprocess.Popen(
            argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
        )
    while child.poll() is None and not is_controller(project, child.pid):
        time.sleep(0.05)
    return output


def promote(project: Project, task_ids: Sequence[str], why: str | None, seen: str | None, follow: Follow) -> Promotion:
    """Promote previewed tasks, and wait until they have landed or stopped.

    A controller that is running lands them. Otherwise this process becomes one, which starts no agent.
    """
    summarize, interrupted = _start_summary(project), False
    promoted = request_promotion(project, task_ids, why, seen)
    while _is_promotion_pending(project, promoted):
        follow([])
        with suppress(AlreadyRunning), hold_controller_lock(project, is_run=True) as name:
            interrupted = _run_controller(project, None, follow, "lane-only", name)
            break
    follow([])
    return Promotion(**vars(summarize(interrupted)), promoted=list(promoted))


def _is_promotion_pending(project: Project, tasks: Sequence[TaskId]) -> bool:
    with project.ledger.read() as reader:
        promoted = (changeset for changeset in map(reader.changeset, tasks) if changeset.is_promoted)
        return any(task.state in IN_GATE and not task.hold for changeset in promoted for task in changeset.tasks)


def _run_controller(
    project: Project, workers: int | None, follow: Follow, mode: Mode, name: str, only: Sequence[str] = ()
) -> bool:
    """Recover from any earlier run, run the loop, and clean up. Return whether it was interrupted."""
    project.repository.objects.warm()
    launch.warm()
    require_known_states(project)
    undo_interrupted_landing(project)
    controller = Controller(project, workers, follow, mode=mode, name=name, only=only or None)
    with log_and_ignore("settling earlier landings", Unreachable):
        if project.is_shared and project.base().policy.landing.uses_forge:
            _take_over_pulls(project)
        finish_landings(project)
    seen = TargetSeen(ref=project.target_ref, commit=project.tip())
    with write(project) as tx:
        lift_holds(tx)
        if tx.setting("target-ref") != seen.ref:
            tx.append(seen)
    sweep_job_folders(project, base := project.base())
    with log.to_file(project.logs, "controller"):
        anyio.run(controller.run, base)
    if controller.error and not isinstance(controller.error, Disconnected):  # That only follows Ctrl-C.
        raise controller.error
    with log_and_ignore("cleaning up", Disconnected):
        clean_up_landed(project)
    if not (controller.interrupted or find_full(project)):
        pack_if_due(project.repository)
    return controller.interrupted or controller.is_draining


def _take_over_pulls(project: Project) -> None:
    """Fence off an earlier controller, which may be about to push to a pull request, and fetch their heads."""
    with project.ledger.read() as reader:
        pulls = reader.live_pulls()
    if pulls:
        fence_off(project.repository, pulls[0].remote, project.ledger.require_lead)
        project.obtain(*(pull.head.commit for pull in pulls))


def _start_summary(project: Project) -> Callable[[bool], RunSummary]:
    """Note where the ledger stands, and return a function that summarizes what has happened since."""
    began = time.monotonic()
    with project.ledger.read() as reader:
        first_seq = reader.head()[0]

    def summarize(interrupted: bool) -> RunSummary:
        with project.ledger.read() as reader:
            landed = reader.events_of(LandingObserved, after=first_seq)
            closed = [str(task) for event in reader.events_of(TaskClosed, after=first_seq) for task in event.tasks]
            loose_ends = list_loose_ends_since(reader, first_seq)
            agent_runs = count_agent_runs(reader, first_seq)
        board = read_status(project.ledger.database)
        held = {(task.id, task.landed) for task in board.tasks}  # The owner may have reset one away since.
        landings = (
            each.landing.but(tasks=tuple(task for task in each.tasks if (task, each.landing.commit) in held))
            for each in landed
        )
        return RunSummary(
            **vars(board),
            landings=[landing for landing in landings if landing.tasks],
            closed=closed,
            loose_ends=loose_ends,
            interrupted=interrupted,
            seconds=round(time.monotonic() - began, 3),
            agent_runs=agent_runs,
        )

    return summarize
