"""Ends a run from another process."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import dataclass

from harness.model.base.errors import Refused
from harness.model.records.events import StopAsked
from harness.project.active_run import ActiveRun, find_active_run, find_process, read_stop_request
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process import launch
from harness.system.process.job import JobFolder

_PATIENCE = 120.0
_POLL = 0.1


@dataclass(frozen=True)
class StopResult:
    run: str | None
    """The name of the run that was active, if one was."""
    has_ended: bool
    orphaned: list[str]
    """The tasks whose agents or checks had outlived their run, and were stopped."""


def stop_run(project: Project, *, drain: bool) -> StopResult:
    """End the active run and wait for that or, with `drain`, ask it to end after the tasks that it has started.

    If there is none, stop whatever a run that was killed has left running here.
    """
    require_owner("stop a run")
    if not (run := _find_run(project)):
        return StopResult(None, True, [] if drain else _stop_orphans(project))
    if drain or not _send_signal(project, run):
        with project.ledger.record() as tx:
            if read_stop_request(tx.sql, run.name) != "now":
                tx.append(StopAsked(run=run.name, when="drain" if drain else "now"))
    if not drain:
        _wait_for_end(project, run)
    return StopResult(run.name, not drain, [])


def _find_run(project: Project) -> ActiveRun | None:
    return find_active_run(project.repository, project.ledger.database)


def _send_signal(project: Project, run: ActiveRun) -> bool:
    """Signal a run on this machine, and return whether that worked. It is obeyed even when the disk is full."""
    if pid := find_process(project.repository, run):
        with suppress(PermissionError):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGTERM)
            return True
    return False


def _wait_for_end(project: Project, run: ActiveRun) -> None:
    deadline = time.monotonic() + _PATIENCE
    while (now := _find_run(project)) and now.name == run.name:
        if time.monotonic() > deadline:
            message = f"the run was told to stop, and has not ended in {_PATIENCE:.0f} seconds: {run.name}."
            raise Refused("controller.not-stopped", message, "harness status; it is safe to kill that process")
        time.sleep(_POLL)


def _stop_orphans(project: Project) -> list[str]:
    """Stop the jobs of unfinished operations, and return their tasks. The next run collects what they leave."""
    if not project.ledger.database.exists:
        return []
    with project.ledger.read() as reader:
        operations = [each for each in reader.running() if not each.host]
    tasks: list[str] = []
    for operation in operations:
        for job in filter(launch.is_running, JobFolder.find_all_in(project.jobs / operation.id)):
            launch.stop(job)
            tasks += operation.tasks
    return list(dict.fromkeys(tasks))
