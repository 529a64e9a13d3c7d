"""Hands a task to the owner: stops its builder, waits for that work to be saved, and prepares a worktree with it."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.agents.attempts.external import Claimed, prepare_claim, release_on_failure
from harness.agents.attempts.sessions import write_session_command
from harness.agents.attempts.submitting import make_external_actor
from harness.ledger.reader import Reader
from harness.model.base.errors import Broken
from harness.model.base.ids import OperationId, TaskId
from harness.model.records.work import Operation
from harness.project.controller_lock import AlreadyRunning, hold_controller_lock
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.scheduler.perform import choose_resume_handler, perform
from harness.tasks import claims
from harness.tasks.hosts import give_up_on_lapsed_hosts
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_PATIENCE = 300
"""Seconds for a builder to stop and be saved."""


@dataclass(frozen=True)
class Taken(Claimed):
    session_command: str | None
    """A shell line that opens the builder's own session in the worktree."""
    warning: str | None = None
    """Says so if the builder's last files are not in the worktree."""


def take_task(project: Project, task_id: str) -> Taken:
    """Give the owner the claim on a task, and a worktree with all that was built for it."""
    require_owner("take a task over")
    holder = make_external_actor(project.owner_name, project.base().policy)
    audit_if_local(project)
    with write(project) as tx:
        task = tx.task(task_id)
        token, build = claims.take_over(tx, task, holder), _find_build(tx, task.id)
    with release_on_failure(project, task.id, token):
        stop_unwanted(project)
        warning = _wait_for_builder(project, build.id) if build else None
        claimed = prepare_claim(project, task.id, token, holder)
        command = write_session_command(project, task.id, Path(claimed.worktree))
        return Taken(**vars(claimed), session_command=command, warning=warning)


def _wait_for_builder(project: Project, build_id: OperationId) -> str | None:
    """Wait until a build has ended, and return a warning if it handed in nothing.

    If no controller is there to collect it, or to give up on its lost host, do that here.
    """
    deadline = time.monotonic() + _PATIENCE
    while not (build := _read_operation(project, build_id)).ended_at:
        if time.monotonic() > deadline:
            message = f"{build.id} has not stopped, so {build.tasks[0]} was not taken."
            raise Broken("take.timeout", message, "its files are kept once it does; then try again")
        if build.host:
            give_up_on_lapsed_hosts(project, project.base().policy.limits)
            time.sleep(0.2)
            continue
        with suppress(AlreadyRunning), hold_controller_lock(project):  # A refusal takes a moment, which paces this.
            if not (build := _read_operation(project, build_id)).ended_at:
                context, leaving = Context(project, project.base(), build.id), threading.Event()
                context.control.stop.set()
                leaving.set()
                perform(context, build, choose_resume_handler(build), leaving)
    if project.is_shared and build.launch and not build.output:
        return f"{build.id} handed in no files ({build.result}), so its work since it began is still on its machine"
    return None


def _read_operation(project: Project, id: OperationId) -> Operation:
    with project.ledger.read() as reader:
        return reader.operation(id)


def _find_build(reader: Reader, task_id: TaskId) -> Operation | None:
    return next((each for each in reader.running() if each.kind == "build" and task_id in each.tasks), None)
