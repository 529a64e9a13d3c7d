"""Follows the attempts of one task or of all, as they are launched, for `harness watch`."""

import time
from collections.abc import Iterator

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.attempts.transcripts import TranscriptReader
from harness.model.base.errors import BadInput
from harness.model.base.ids import OperationId
from harness.model.records.events import AttemptLaunched
from harness.model.records.work import Operation
from harness.project.active_run import find_active_run
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.progress import AT_REST

_POLL = 0.2


def follow_attempts(project: Project, task: str | None, attempt: str | None) -> Iterator[TranscriptEvent]:
    """Yield transcript events until no more can come: the run has ended, or the task or the attempt has.

    A task with no attempt running has its earlier ones replayed first. Nothing is yielded inside a transaction, since
    whoever takes the events may be slow.
    """
    require_owner("watch agents")
    follower = _Follower(project, task, attempt)
    try:
        yield from follower.follow()
    finally:
        for reader in follower.readers.values():
            reader.close()


class _Follower:
    def __init__(self, project: Project, task: str | None, only: str | None) -> None:
        self._project, self._task, self._only = project, task, only
        self.readers: dict[OperationId, TranscriptReader] = {}
        self._attempts: dict[OperationId, Operation] = {}
        self._is_at_rest = bool(only)
        with project.ledger.read() as reader:
            self._seq = reader.head()[0]
            events = reader.events(reader.task(task).id) if task else []
            earlier = [reader.operation(each.operation) for each in events if isinstance(each, AttemptLaunched)]
            running = [each for each in reader.running() if each.launch and (not task or task in each.tasks)]
            if only and not (named := [each for each in earlier if each.id == only]):
                hint = f"harness show {task}" if task else "name its task too: harness watch TASK --attempt ID"
                raise BadInput("attempt.unknown", f'there is no attempt "{only}" to watch.', hint)
        self._attempts = {each.id: each for each in (named if only else running or earlier)}

    def follow(self) -> Iterator[TranscriptEvent]:
        due, is_last = 0.0, False
        while True:
            if time.monotonic() >= due:
                is_last = self._is_idle()  # Asked first, so that the reads below miss nothing.
                self._read_ledger()
                due = time.monotonic() + _POLL
            for attempt in list(self._attempts.values()):
                yield from self._read(attempt)
            if any(reader.is_behind for reader in self.readers.values()):
                continue
            if is_last or (self._is_at_rest and not self._attempts):
                return
            time.sleep(max(due - time.monotonic(), 0))

    def _is_idle(self) -> bool:
        """Tell whether nothing can print any more. An agent outlives a run that was killed."""
        if find_active_run(self._project.repository, self._project.ledger.database):
            return False
        unread = any(id not in self.readers and not each.ended_at for id, each in self._attempts.items())
        return not (unread or any(reader.is_agent_running() for reader in self.readers.values()))

    def _read_ledger(self) -> None:
        with self._project.ledger.read() as reader:
            launched = [] if self._only else reader.events_of(AttemptLaunched, after=self._seq)
            self._seq = reader.head()[0]
            new = [each.operation for each in launched if each.tasks and self._task in (None, *each.tasks)]
            self._attempts = {id: reader.operation(id) for id in (*self._attempts, *new)}
            if self._task and not self._only:
                self._is_at_rest = reader.task(self._task).state in AT_REST

    def _read(self, attempt: Operation) -> Iterator[TranscriptEvent]:
        """Yield an attempt's next events. One that has ended is read to its end, before those that came after it."""
        if attempt.id not in self.readers:
            self.readers[attempt.id] = TranscriptReader(self._project, attempt)
        reader = self.readers[attempt.id]
        yield from reader.read(attempt)
        while attempt.ended_at and not reader.is_finished:
            yield from reader.read(attempt)
        if reader.is_finished:
            self.readers.pop(attempt.id).close()
            del self._attempts[attempt.id]
