"""Does a controller's chores: fetching, updating the preview's branch, packing and sending notices."""

import logging
import time
from collections.abc import Callable
from functools import partial

from harness.lane.destinations.preview import update_preview_branch
from harness.ledger.database import Disconnected
from harness.ledger.reader import Reader
from harness.model.base.ids import TaskId
from harness.model.base.text import one_line
from harness.model.records.events import LandingObserved, TaskHeld
from harness.model.scheduling.steps import Attempt, Decision, Snapshot
from harness.model.tasks.states import State
from harness.model.tasks.task import Alert
from harness.project.project import Project
from harness.scheduler.notifications import Notifier
from harness.scheduler.overlap_notes import OverlapNotes
from harness.scheduler.supervisor import Supervisor
from harness.system.git.exchange import check_remote_access
from harness.system.git.packing import pack_if_due
from harness.system.git.remote import Unreachable
from harness.tasks.alerts import set_alert
from harness.tasks.writes import write

_LOG = logging.getLogger(__name__)
_EVERY = 60.0


class Maintenance:
    def __init__(self, project: Project, jobs: Supervisor, first_seq: int, *, lane_only: bool) -> None:
        self._project, self._told_up_to, self._lane_only = project, first_seq, lane_only
        self._jobs, self._notifier = jobs, Notifier(project)
        self._overlaps: OverlapNotes | None = None
        self._due = time.monotonic() + _EVERY
        self._last: Snapshot | None = None
        self._has_worked = self._has_told = False
        self.is_obstructed = False
        """Something that only polling will show to have gone is in the way."""

    def after_deciding(self, snapshot: Snapshot, decision: Decision) -> None:
        """Update the preview's branch, the waits and the alerts after a turn's decision, and send any notices."""
        project, self._last = self._project, snapshot
        self._has_worked |= bool(decision.steps)
        obstacle = (
            update_preview_branch(project.repository, snapshot.build_base)
            if snapshot.base.policy.landing.has_preview
            else None
        )
        set_alert(project, "preview", obstacle)
        self.is_obstructed = obstacle is not None
        if self._lane_only:
            return
        self._overlaps = self._overlaps or OverlapNotes(project)
        self._overlaps.update(snapshot, decision)
        if project.is_shared and not (decision.lacks_host and decision.steps):
            set_alert(project, "hosts", decision.lacks_host)
        if not snapshot.running and not decision.steps:  # Until then, the owner is not what anything waits for.
            set_alert(project, "budget", decision.out_of_budget)
        elif not decision.out_of_budget and any(isinstance(step, Attempt) for step in decision.steps):
            set_alert(project, "budget", None)
        self._notifier.notify_new_items(snapshot.base)

    def send_notices(self, snapshot: Snapshot) -> None:
        """Send notices of new inbox items, in a turn in which nothing else can be done."""
        self._last = snapshot
        if not self._lane_only:
            self._notifier.notify_new_items(snapshot.base)

    def while_waiting(self) -> None:
        """Start the periodic chores if they are due."""
        if self._last and time.monotonic() > self._due:
            base, self._due = self._last.base, time.monotonic() + _EVERY
            if not self._lane_only:
                self._start("notices", "looking for notices to send", partial(self._notifier.notify_new_items, base))
            if base.remote:
                self._start("fetch", f"fetching from {base.remote}", partial(self._fetch, base.remote))

    def on_idle(self) -> None:
        """Report the work done and pack the repository when a watching run, which never ends, becomes idle."""
        if self._has_worked:
            self._announce_end("is idle")
            self._start("packing", "packing the repository", partial(pack_if_due, self._project.repository))

    def hurry(self) -> None:
        """Stop retrying notices. A signal handler may call this."""
        self._notifier.is_hurried = True

    def finish(self, how: str) -> None:
        """Announce how the run ended, and wait for the notices to be sent."""
        try:
            if self._overlaps:
                self._overlaps.clear()
            if self._has_worked or not self._has_told:
                self._announce_end(how)
        finally:
            self._notifier.finish()

    def _announce_end(self, how: str) -> None:
        if self._last and not self._lane_only and self._last.base.policy.notify.is_wanted:
            with self._project.ledger.read() as reader:
                landings, self._told_up_to = reader.events_of(LandingObserved, after=self._told_up_to), reader.head()[0]
            landed = [str(task) for landing in landings for task in landing.tasks]
            self._notifier.notify_new_items(self._last.base)
            self._notifier.notify_run_ended(self._last.base, landed, how)
        self._has_worked, self._has_told = False, True

    def _start(self, id: str, what: str, chore: Callable[[], None]) -> None:
        if not self._jobs.is_running(what):
            self._jobs.start(what, chore, partial(report_chore, self._project, id, what))

    def _fetch(self, remote: str) -> None:
        """Fetch the target, and release tasks that waited for the remote if it has come back.

        The lane fetches for itself. This keeps builders, the preview and the policy from falling far behind.
        """
        project = self._project
        project.fetch(remote)
        with project.ledger.read() as reader:
            if not _list_held_for_remote(reader):
                return
        check_remote_access(project.repository, remote, project.target)  # It may be only pushing that fails.
        with write(project) as tx:
            if held := _list_held_for_remote(tx):
                tx.append(TaskHeld(tasks=held, hold=None))


def _list_held_for_remote(reader: Reader) -> tuple[TaskId, ...]:
    return tuple(task.id for task in reader.tasks_in(State.QUEUED) if task.hold and task.hold.until == "remote")


def report_chore(project: Project, id: str, what: str, error: Exception | None) -> None:
    """Put a chore's error in the inbox, or take it out once the chore has succeeded. Never raise."""
    if isinstance(error, Disconnected | Unreachable):  # The controller and the lane wait for these, and say so.
        return
    reason = one_line(f"{what} failed, and will be tried again: {type(error).__name__}: {error}", 500)
    try:
        set_alert(project, id, Alert(reason=reason, next=f"harness dismiss {id}") if error else None)
    except Exception as unrecorded:
        _LOG.warning(reason if error else unrecorded)
