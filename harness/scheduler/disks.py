"""Watches the places that a run writes to: for a disk that fills, and for a repository that is moved away."""

import logging
import math
import tempfile
import time
from pathlib import Path

from harness.model.base.errors import Broken, HarnessError
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Alert
from harness.project.project import Project
from harness.system.errors import log_and_ignore
from harness.system.process.disk import find_full_disk
from harness.tasks.alerts import set_alert

_LOG = logging.getLogger(__name__)
_LONGEST_WAIT = 60.0
"""Seconds that a run waits for room, unless it watches."""


def find_full(project: Project) -> Path | None:
    """Return a place that the run writes to whose disk is full, or None."""
    return find_full_disk(project.folder, project.home.path, project.repository.common_dir, Path(tempfile.gettempdir()))


def detect_move(project: Project) -> Broken | None:
    """Return the error to end with, if the repository is no longer where it was."""
    if project.repository.common_dir.is_dir():
        return None
    message = f"the repository {project.repository.top} has gone: it was moved or deleted during the run."
    return Broken("git.moved", message, "run again from where it is now")


class DiskWatch:
    def __init__(self, project: Project, *, waits_for_ever: bool) -> None:
        self._project, self._longest_wait = project, math.inf if waits_for_ever else _LONGEST_WAIT
        self._full_since: float | None = None
        self._may_have_alert = True

    def is_full(self) -> bool:
        """Return whether work must wait for room, and keep the inbox's alert in step. Raise after too long a wait."""
        if not (place := find_full(self._project)):
            if self._may_have_alert:
                set_alert(self._project, "disk", None)
            self._full_since, self._may_have_alert = None, False
            return False
        reason = f"the disk that holds {place} is full"
        if self._full_since is None:
            self._full_since, self._may_have_alert = time.monotonic(), True
            self._alert_owner(f"{reason}, so work waits until there is room")
        if time.monotonic() - self._full_since > self._longest_wait:
            raise Broken("disk.full", f"{reason}.", "make room there; the next run carries on")
        return True

    def _alert_owner(self, reason: str) -> None:
        with log_and_ignore("reporting the full disk", HarnessError, OSError):  # The ledger may be on that disk.
            set_alert(self._project, "disk", Alert(reason=reason, next=RUN))
            return
        _LOG.warning(reason)
