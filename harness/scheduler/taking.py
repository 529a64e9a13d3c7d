"""Hands a task to the owner: stops its builder, waits for that work to be saved, and prepares a worktree with it."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.external import Claimed, prepare_claim, release_on_failure
from harness.agents.attempts.sessions import write_session_command
from harness.agents.attempts.submitting import make_external_actor
from harness.model.base.errors import Broken
from harness.model.base.ids import TaskId
from harness.model.records.work import Operation
from harness.project.controller_lock import AlreadyRunning, hold_controller_lock
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.scheduler.perform import choose_resume_handler, perform
from harness.tasks import claims
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_PATIENCE = 300
"""Seconds for a builder to stop and be saved."""


@dataclass(frozen=True)
class Taken(Claimed):
    session_command: str | None
    """A shell line that opens the builder's own session in the worktree."""


def take_task(project: Project, task_id: str) -> Taken:
    """Give the owner the claim on a task, and a worktree with all that was built for it."""
    require_owner("take a task over")
    holder = make_external_actor(project.repository.config("user.name") or "the owner", project.base().policy)
    audit_if_local(project)
    with write(project) as tx:
        task = tx.task(task_id)
        token = claims.take_over(tx, task, holder)
    with release_on_failure(project, task.id, token):
        stop_unwanted(project)
        _wait_for_builder(project, task.id)
        claimed = prepare_claim(project, task.id, token, holder)
        return Taken(**vars(claimed), session_command=write_session_command(project, task.id, Path(claimed.worktree)))


def _wait_for_builder(project: Project, task_id: TaskId) -> None:
    """Wait until the task's build has ended. If no controller is there to collect it, do that here."""
    deadline = time.monotonic() + _PATIENCE
    while build := _find_build(project, task_id):
        if time.monotonic() > deadline:
            message = f"{build.id} has not stopped, so {task_id} was not taken."
            raise Broken("take.timeout", message, "its files are kept once it does; then try again")
        if build.host:
            time.sleep(0.2)
            continue
        with suppress(AlreadyRunning), hold_controller_lock(project):  # A refusal takes a moment, which paces this.
            if build := _find_build(project, task_id):
                context, leaving = Context(project, project.base(), build.id), threading.Event()
                context.control.stop.set()
                leaving.set()
                perform(context, build, choose_resume_handler(build), leaving)


def _find_build(project: Project, task_id: TaskId) -> Operation | None:
    with project.ledger.read() as reader:
        return next((each for each in reader.running() if each.kind == "build" and task_id in each.tasks), None)
