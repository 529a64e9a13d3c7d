"""Measures the reviewers every so many landings, when there is nothing else for them to do."""

import logging
from functools import partial

from harness.gate import reviewer_trial
from harness.model.base.errors import HarnessError
from harness.model.config.policy import Policy
from harness.project.project import Project
from harness.scheduler.maintenance import report_chore
from harness.scheduler.supervisor import Supervisor
from harness.system.process.launch import Control, Lost, Stopped

_LOG = logging.getLogger(__name__)
_JOB = "measuring the reviewers"


class Auditor:
    """The runner of periodic reviewer trials, on a thread of its own."""

    def __init__(self, project: Project, jobs: Supervisor) -> None:
        self._project, self._jobs, self._control = project, jobs, Control()
        self._tried_at = 0

    @property
    def is_busy(self) -> bool:
        return self._jobs.is_running(_JOB)

    def start_if_due(self, policy: Policy) -> None:
        """Start a trial if enough has landed since the last. One that fails is tried again after the next landing."""
        if self.is_busy or not (every := policy.review.measure_every):
            return
        with self._project.ledger.read() as reader:
            landings = reader.landings_since_measured()
        if landings >= every and landings != self._tried_at:
            self._tried_at = landings
            self._jobs.start(_JOB, partial(self._measure, policy), partial(report_chore, self._project, "audit", _JOB))

    def stop(self) -> None:
        self._control.stop.set()

    def _measure(self, policy: Policy) -> None:
        try:
            cases = reviewer_trial.draw_fresh_cases(self._project, policy.review.measure_cases, None)
            reviewer_trial.measure_reviewers(self._project, (), cases, self._control, lambda *_: None)
            self._tried_at = 0
        except Stopped:
            return
        except (HarnessError, Lost) as error:
            _LOG.warning("the reviewers were not measured: %s", error)
