"""Whether an agent can be asked to work, as the ledger knows it."""

from harness.core.model import Model
from harness.core.policy import Limits

_LONGEST_BACKOFF = 3600.0


class Availability(Model):
    reason: str | None = None
    until: float = 0
    """The end of its cool-down."""
    down: bool = False
    """Waiting will not help: the owner must act."""
    outages: int = 0
    """In a row."""
    failed_at: float = 0
    attempts: int = 0
    usual_seconds: float = 0
    recent_seconds: float = 0

    @property
    def is_slow(self) -> bool:
        """Against its own record, since agents differ and so do tasks."""
        return self.attempts >= 5 and self.recent_seconds > max(2 * self.usual_seconds, 60)

    def after_working(self, seconds: float) -> "Availability":
        attempts = self.attempts + 1
        usual = self.usual_seconds + (seconds - self.usual_seconds) / attempts
        recent = (self.recent_seconds + seconds) / 2 if self.attempts else seconds
        return self.but(outages=0, attempts=attempts, usual_seconds=usual, recent_seconds=recent)


def cool_down(record: Availability, limits: Limits, now: float, resets_at: float | None) -> float | None:
    """When to try the agent again after an outage, or None if it has had all its tries."""
    if record.outages >= limits.outages:
        return None
    backoff: float = min(limits.retry_delay * 2**record.outages, max(_LONGEST_BACKOFF, limits.retry_delay))
    return max(now + backoff, resets_at or 0)
