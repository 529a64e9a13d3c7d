"""Measures the reviewers every so many landings, when the board has nothing else for them."""

import logging
import threading

from harness.gate import reviewer_trial
from harness.model.base.errors import HarnessError
from harness.model.config.policy import Policy
from harness.project.project import Project
from harness.system.process.launch import Control, Lost, Stopped

_LOG = logging.getLogger(__name__)


class Auditor:
    """The runner of periodic reviewer trials, on a thread of its own."""

    def __init__(self, project: Project) -> None:
        self._project, self._control = project, Control()
        self._thread: threading.Thread | None = None
        self._tried_at = 0

    @property
    def is_busy(self) -> bool:
        return bool(self._thread and self._thread.is_alive())

    def start_if_due(self, policy: Policy) -> None:
        """Start a trial if enough has landed since the last. One that fails is tried again after the next landing."""
        if self.is_busy or not (every := policy.review.measure_every):
            return
        with self._project.ledger.read() as reader:
            landings = reader.landings_since_measured()
        if landings >= every and landings != self._tried_at:
            self._tried_at, self._thread = landings, threading.Thread(target=self._measure, args=(policy,))
            self._thread.start()

    def stop(self) -> None:
        self._control.stop.set()

    def _measure(self, policy: Policy) -> None:
        try:
            cases = reviewer_trial.draw_fresh_cases(self._project, policy.review.measure_cases, None)
            reviewer_trial.measure_reviewers(self._project, (), cases, self._control, lambda *_: None)
            self._tried_at = 0
        except (HarnessError, Stopped, Lost):
            _LOG.info("the reviewers could not be measured", exc_info=True)
