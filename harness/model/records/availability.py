"""Tracks whether an agent can be asked to work, as the ledger knows it."""

from harness.model.base.fields import Model
from harness.model.config.policy import Limits
from harness.model.records.reports import Usage

_LONGEST_BACKOFF = 3600.0
_SLOW_FOR = 1800.0


class Availability(Model):
    """An agent's outages and speed so far."""

    reason: str | None = None
    until: float = 0
    """The end of its cool-down."""
    down: bool = False
    """Waiting will not help: the owner must act."""
    outages: int = 0
    """In a row."""
    failed_at: float = 0
    last_usage: Usage = Usage()
    """Of its last attempt that finished."""
    builds: int = 0
    usual_seconds: float = 0
    recent_seconds: float = 0
    built_at: float = 0

    def is_slow(self, now: float) -> bool:
        """Tell whether the agent's recent builds took over twice its own usual time.

        Agents differ, so it is compared with no other. This lapses, or an agent that goes last would stay there.
        """
        lagging = self.builds >= 5 and self.recent_seconds > max(2 * self.usual_seconds, 60)
        return lagging and now - self.built_at < _SLOW_FOR

    def with_build(self, began: float, ended: float) -> "Availability":
        """Return the record with one more build's duration counted."""
        builds, seconds = self.builds + 1, ended - began
        usual = self.usual_seconds + (seconds - self.usual_seconds) / builds
        recent = (self.recent_seconds + seconds) / 2 if self.builds else seconds
        return self.but(builds=builds, usual_seconds=usual, recent_seconds=recent, built_at=ended)


def compute_retry_time(outages: int, limits: Limits, now: float, resets_at: float | None) -> float | None:
    """Return when to try again after this many earlier outages in a row, or None if that was the last try."""
    if outages >= limits.outages:
        return None
    backoff: float = min(limits.retry_delay * 2**outages, max(_LONGEST_BACKOFF, limits.retry_delay))
    return max(now + backoff, resets_at or 0)
