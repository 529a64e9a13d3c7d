"""Takes the controller's lock, which also guards whatever may not happen while a controller runs."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from harness.model.base.errors import Refused
from harness.model.config.policy import Limits
from harness.model.records.events import ControllerStarted
from harness.project.active_run import find_active_run, mark_active
from harness.project.project import Project
from harness.system.process.lock import Lock

_DEFAULT_HINT = "it picks up new tasks by itself; see `harness status`"


class AlreadyRunning(Refused):
    pass


@contextmanager
def hold_controller_lock(
    project: Project, hint: str = _DEFAULT_HINT, *, is_run: bool = False, only: Sequence[str] = ()
) -> Iterator[str]:
    """Hold the controller's lock while the block runs, or raise if another process has it.

    On a shared ledger it holds a lease as well, without which it cannot write. A run is also marked as active, with
    the tasks that it is limited to, and is given its name.
    """
    path = project.repository.state / "controller.lock"
    if not (lock := Lock.try_acquire(path)):
        time.sleep(0.2)  # The winner of a close race may not have written its name yet.
        if (run := find_active_run(project.repository, project.ledger.database)) and run.only:
            hint = "that one runs only the tasks that it was given: wait for it, or end it with `harness stop`"
        raise _make_running_error(path.read_text(), hint)
    since = f"since {time.strftime('%Y-%m-%d %H:%M:%S')}"
    where = f"pid {os.getpid()} on {os.uname().nodename}, {since}" if is_run else None
    with ExitStack() as last, lock, _hold_lease(project, hint, where) if project.is_shared else nullcontext():
        path.write_text(f"pid {os.getpid()}, {since}")
        if where:  # It is let go of last, so whoever has seen the run end can start another.
            last.enter_context(mark_active(project.repository, where, only))
        yield where or ""


@contextmanager
def _hold_lease(project: Project, hint: str, where: str | None) -> Iterator[None]:
    lease = project.new_lease("controller", project.base().policy.limits.lease if where else Limits().lease)
    with project.ledger.record() as tx:
        if not lease.take(tx.sql):
            raise _make_running_error(
                tx.setting("controller") or "on another machine", f"{hint}. `run --standby` waits for it"
            )
        if where:
            tx.append(ControllerStarted(where=where))
    try:
        lease.hold()
        project.lease, project.ledger.fence = lease, lease.is_held
        yield
    finally:
        lease.release()
        project.lease, project.ledger.fence = None, None


def _make_running_error(who: str, hint: str) -> AlreadyRunning:
    return AlreadyRunning("controller.running", f"another controller is running on this repository: {who}.", hint)


def is_controller(project: Project, pid: int) -> bool:
    """Tell whether this process is the one that last wrote its pid in the lock file.

    Trying the lock instead could take it from a controller that is just starting.
    """
    return (project.repository.state / "controller.lock").read_text().startswith(f"pid {pid},")
