"""Decides when the forge is polled: now and then, and at once for a pull request whose task or base has moved."""

import math
import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from harness.ledger.database import Disconnected
from harness.ledger.reader import Reader
from harness.model.base.errors import Broken, find_cause
from harness.model.config.policy import Base
from harness.model.records.pull import Pull
from harness.model.tasks.states import FINISHED, State
from harness.project.project import Project
from harness.scheduler.supervisor import Supervisor
from harness.system.process.launch import Control, Lost, Stopped

if TYPE_CHECKING:
    from harness.lane.pulls.polling import Polls

_JOB = "polling the forge"
_GRACE = 8


class Poller:
    def __init__(self, project: Project, jobs: Supervisor) -> None:
        self._project, self._jobs, self._control = project, jobs, Control()
        self._polls: Polls | None = None
        self._seen: dict[str, object] = {}
        self._looked_at: dict[str, float] = {}
        self._wanted_at: dict[str, float | None] = {}
        self._given_up_at = math.inf
        self.error: Exception | None = None
        self.wake_at = math.inf
        self.has_work = False
        """Something will change with no person's help, so a run should stay."""

    @property
    def is_polling(self) -> bool:
        """Whether a poll is under way. One that hangs does not hold up a stop: the next poll sees what came of it."""
        return self._jobs.is_running(_JOB) and time.monotonic() < self._given_up_at

    def start_if_due(self, base: Base, *, routinely: bool) -> None:
        """Start a poll of the pull requests that are due, and update `wake_at` and `has_work`.

        Routine polls are for a run that is staying anyway. They must not be what keeps one going.
        """
        if self.is_polling:
            return
        with self._project.ledger.read() as reader:
            pulls, rest, now = reader.live_pulls(), reader.forge_backoff(), time.time()
            states = {pull.branch: _read_local_state(reader, pull, base) for pull in pulls}
        if not pulls or (rest and (rest.until or math.inf) > now):
            self.wake_at = (rest.until or math.inf) if pulls and rest else math.inf
            self.has_work = self.wake_at < math.inf
            return

        def due_at(branch: str) -> float:
            if self._seen.get(branch) != states[branch]:
                return 0
            return self._wanted_at[branch] or (
                self._looked_at[branch] + base.policy.forge.poll if routinely else math.inf
            )

        self.wake_at = min(map(due_at, states))
        self.has_work = any(self._wanted_at.get(branch) for branch in states)
        if self.wake_at <= now:
            soon = now + base.policy.forge.poll / 4  # So that they share a poll.
            due = {b: state for b, state in states.items() if due_at(b) <= (now if self._wanted_at.get(b) else soon)}
            self._jobs.start(_JOB, partial(self._poll, due), self._keep_error)
            self.wake_at = math.inf  # Its end wakes the loop.

    def stop(self) -> None:
        self._control.stop.set()
        self._given_up_at = min(self._given_up_at, time.monotonic() + _GRACE)

    def _poll(self, due: dict[str, object]) -> None:
        from harness.lane.pulls.polling import Polls  # A run with no pull requests does without httpx.

        self._polls = self._polls or Polls(self._project, self._control)
        with suppress(Stopped):
            for branch, wanted_at in self._polls.poll(list(due)).items():
                self._seen[branch], self._looked_at[branch] = due[branch], time.time()
                self._wanted_at[branch] = wanted_at

    def _keep_error(self, error: Exception | None) -> None:
        if not find_cause(error, Disconnected):  # The controller waits for the ledger, and the poll is still due.
            self.error = Broken("process.lost", f"{error}.", "harness run") if isinstance(error, Lost) else error


def _read_local_state(reader: Reader, pull: Pull, base: Base) -> object:
    """Return all on our side that could change what the pull request needs, to compare between turns."""
    changeset = reader.changeset(pull.tasks[0])
    is_moving = (State.QUEUED, State.PARKED, *FINISHED)
    states = [task.state if task.state in is_moving else None for task in changeset.tasks]
    return base.commit, pull.head, pull.state, pull.merges > 0, changeset.subject, states
