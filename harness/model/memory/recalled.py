"""Defines memory as one reader is shown it."""

from harness.model.base.fields import Model
from harness.model.base.ids import Sha, TaskId
from harness.model.memory.facts import FactStatus
from harness.model.memory.handoffs import Handoff
from harness.model.memory.messages import Message


class Rival(Model):
    """A fact that conflicts with the one that is shown."""

    id: str
    text: str
    by: str
    standing: FactStatus


class Recalled(Model):
    """A fact, with only the sources that are not sealed from its reader."""

    id: str
    type: str
    text: str
    standing: FactStatus
    firm: bool
    by: tuple[str, ...]
    at: float
    evidence: tuple[str, ...] = ()
    task: TaskId | None = None
    paths: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    cites: tuple[str, ...] = ()
    version: int = 1
    expires_at: float | None = None
    why: str | None = None
    """It was retired or superseded."""
    conflicts_with: tuple[Rival, ...] = ()


class Advice(Model):
    """A lesson, as an attempt is shown it."""

    id: str
    text: str


class EarlierTask(Model):
    """What a task before this one did."""

    id: TaskId
    title: str
    commit: Sha | None
    """None until it has landed."""
    paths: tuple[str, ...]
    summary: str | None = None
    caveats: tuple[str, ...] = ()


class OtherTask(Model):
    id: TaskId
    title: str


class Memory(Model):
    """All that an attempt is given from memory."""

    standing_brief: str | None = None
    decisions: tuple[Recalled, ...] = ()
    handoff: Handoff | None = None
    answers: tuple[Message, ...] = ()
    """To this task's own messages, and whatever the owner has sent it."""
    earlier_tasks: tuple[EarlierTask, ...] = ()
    other_tasks: tuple[OtherTask, ...] = ()
    """Those that are still open."""
    messages: tuple[Message, ...] = ()
    lessons: tuple[Advice, ...] = ()
    other_handoffs: tuple[Handoff, ...] = ()
    facts: tuple[Recalled, ...] = ()
