"""Runs the controller's blocking work on threads of its task group, so that no error is lost."""

import logging
import math
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup

_LOG = logging.getLogger(__name__)


class Supervisor:
    """Starts named jobs, and wakes the loop when one ends. Only the loop's own thread may use it."""

    def __init__(self, group: TaskGroup, wake: Callable[[], None]) -> None:
        self._group, self._wake, self._threads = group, wake, anyio.CapacityLimiter(math.inf)
        self._running: set[str] = set()

    def is_running(self, name: str) -> bool:
        """Tell whether a job is under way. Its end is noticed only while the loop waits, never in mid-decision."""
        return name in self._running

    def start(self, name: str, job: Callable[[], object], on_end: Callable[[Exception | None], None]) -> None:
        """Run a job, and then call `on_end` on the loop's thread with its error, if any.

        The loop stays for the jobs that it needs. Any other is abandoned when the loop ends.
        """
        self._running.add(name)
        self._group.start_soon(self._supervise, name, job, on_end)

    async def _supervise(
        self, name: str, job: Callable[[], object], on_end: Callable[[Exception | None], None]
    ) -> None:
        failure = None
        try:
            await anyio.to_thread.run_sync(job, abandon_on_cancel=True, limiter=self._threads)
        except Exception as error:
            _LOG.info("%s failed", name, exc_info=True)
            failure = error
        self._running.discard(name)
        on_end(failure)
        self._wake()
