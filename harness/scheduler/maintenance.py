"""Does a controller's chores: fetching, updating the preview's branch, packing and sending notices."""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import partial

from harness.lane.destinations import update_preview_branch
from harness.ledger.database import Disconnected
from harness.model.base.text import one_line
from harness.model.config.policy import Base
from harness.model.records.events import LandingObserved, TaskHeld
from harness.model.scheduling.steps import Attempt, Decision, Snapshot
from harness.model.tasks.task import Alert
from harness.project.project import Project
from harness.scheduler.notifications import Notifier
from harness.system.git.packing import pack_if_due
from harness.system.git.remote import Unreachable
from harness.tasks.alerts import set_alert
from harness.tasks.writes import write

_LOG = logging.getLogger(__name__)
_EVERY = 60.0


class Maintenance:
    def __init__(self, project: Project, first_seq: int, *, lane_only: bool) -> None:
        self._project, self._told_up_to, self._lane_only = project, first_seq, lane_only
        self._notifier = Notifier(project)
        self._due, self._is_away = time.monotonic() + _EVERY, False
        self._last: Snapshot | None = None
        self._has_worked = self._has_told = False
        self.is_obstructed = False
        """Something that only polling will show to have gone is in the way."""

    def after_deciding(self, snapshot: Snapshot, decision: Decision) -> None:
        """Update the preview's branch and the alerts after a turn's decision, and send any notices."""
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
        """Start the periodic chores on a thread, if they are due."""
        if self._last and time.monotonic() > self._due:
            self._due = math.inf
            threading.Thread(target=self._do_periodic_chores, args=(self._last.base,), daemon=True).start()

    def at_rest(self) -> None:
        """Report the work done and pack the repository when a watching run, which never ends, becomes idle."""
        if self._has_worked:
            self._announce_end("has come to rest")
            threading.Thread(target=pack_if_due, args=(self._project.repository,), daemon=True).start()

    def hurry(self) -> None:
        """Stop retrying notices. A signal handler may call this."""
        self._notifier.is_hurried = True

    def finish(self, how: str) -> None:
        """Announce how the run ended, and wait for the notices to be sent."""
        try:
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

    def _do_periodic_chores(self, base: Base) -> None:
        if not self._lane_only:
            self._do_chore("notices", "looking for notices to send", partial(self._notifier.notify_new_items, base))
        if base.remote:
            self._do_chore("fetch", f"fetching from {base.remote}", partial(self._fetch, base.remote))
        self._due = time.monotonic() + _EVERY

    def _do_chore(self, id: str, what: str, chore: Callable[[], None]) -> None:
        """Do something that will be done again, and never raise. An error is in the inbox until the chore succeeds."""
        alert = None
        try:
            chore()
        except (Disconnected, Unreachable):  # The controller and the lane wait for these, and say so.
            _LOG.info("%s must wait", what, exc_info=True)
            return
        except Exception as error:
            _LOG.info("%s failed", what, exc_info=True)
            reason = one_line(f"{what} failed, and is tried again each minute: {type(error).__name__}: {error}", 500)
            alert = Alert(reason=reason, next=f"harness dismiss {id}")
        try:
            set_alert(self._project, id, alert)
        except Exception as error:
            _LOG.warning(alert.reason if alert else error)

    def _fetch(self, remote: str) -> None:
        """Fetch the target, and release tasks that waited for the remote if it has come back.

        The lane fetches for itself. This keeps builders, the preview and the policy from falling far behind.
        """
        was_away, self._is_away = self._is_away, True
        self._project.fetch(remote)
        self._is_away = False
        if was_away:
            with write(self._project) as tx:
                if held := tuple(task.id for task in tx.open_tasks() if task.hold and task.hold.until == "remote"):
                    tx.append(TaskHeld(tasks=held, hold=None))
