"""Defines what a host tells other machines of an attempt that is running on it."""

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.attempts.changes import LivePatches
from harness.model.base.fields import Model
from harness.model.records.work import Operation
from harness.project.project import Project


class Bulletin(Model):
    """The latest of an attempt's transcript and changes. Each replaces the one before, and none is a ledger event."""

    events: tuple[TranscriptEvent, ...] = ()
    total: int = 0
    """How many events there have been, of which `events` are the last."""
    counts: tuple[int, int] = (0, 0)
    """How many of them a replay of stdout, and of stderr, would give again."""
    patches: LivePatches | None = None


def read_bulletin(project: Project, attempt: Operation) -> Bulletin | None:
    """Return the last bulletin of an attempt that is running on a host, or None."""
    data = project.ledger.database.read_bulletin(attempt.id) if attempt.host and not attempt.ended_at else None
    return Bulletin.model_validate_json(data) if data else None
