"""Selects the events that `harness log` lists, leaving out those that are sealed from the caller."""

import time
from collections import deque
from collections.abc import Iterable, Iterator

from harness.memory.seals import find_seals
from harness.model.records.events import Entry
from harness.project.project import Project
from harness.tasks.summary import parse_since

_POLL = 0.25


class EventLog:
    """The events about one task or all, since a time or since the first."""

    def __init__(self, project: Project, task: str | None, since: str | None) -> None:
        self._ledger, self._seals = project.ledger, find_seals(project)
        with self._ledger.read() as reader:
            self._task = reader.task(task).id if task else None
            self._after = 0 if since is None else reader.last_seq_before(parse_since(since))
        if self._task:
            self._seals.require_story(self._task)

    def read(self, last: int | None = None) -> Iterable[Entry]:
        """Return the events that have not been read yet, oldest first. `last` keeps only that many of the newest."""
        with self._ledger.read() as reader:
            after, head = self._after, reader.head()[0]
        if last is not None and not (self._task or self._seals.are_any):  # Then no earlier event need be parsed.
            after = max(after, head - last)
        self._after = head
        found = self._ledger.scan(task=self._task, after=after)
        entries = (entry for entry in found if entry.seq <= head and self._seals.allow(entry.event))
        return entries if last is None else deque(entries, maxlen=last)

    def follow(self, last: int | None) -> Iterator[Iterable[Entry]]:
        """Yield what `read` gives, and then each batch of new events, for ever."""
        yield self.read(last)
        while True:
            time.sleep(_POLL)
            yield self.read()
