"""Watches what a running builder changes, and tells it when other work changes the same files."""

import time
from itertools import islice

from harness.ledger.ledger import Writer
from harness.model.base.errors import HarnessError
from harness.model.base.ids import TaskId
from harness.model.base.text import listing
from harness.model.memory.authors import HARNESS
from harness.model.memory.messages import Message
from harness.model.records import events as ev
from harness.model.records.work import Operation
from harness.model.tasks.task import Task
from harness.project.workspace.context import Context
from harness.system.errors import log_and_ignore
from harness.system.git.command import decode_output
from harness.system.git.worktrees.worktree import Worktree
from harness.tasks import delivery
from harness.tasks.writes import write

_SOONEST, _LATEST = 1.0, 30.0
"""Seconds between looks. They grow with the age of the build, and with what a look costs."""
_MOST_PATHS = 200


class BuildWatcher:
    """A watcher of one running build."""

    def __init__(self, context: Context, operation: Operation, worktree: Worktree) -> None:
        self._context, self._operation, self._worktree = context, operation, worktree
        self._next = time.monotonic() + _SOONEST
        self._seen: tuple[str, ...] = ()
        self._untold: dict[TaskId, Task] = {}
        self._told: set[TaskId] = set()
        with context.project.ledger.read() as reader:
            self._seq = reader.head()[0]

    def look_if_due(self) -> None:
        """Look at the worktree and the ledger, if it is time to. Nothing that goes wrong here stops the build."""
        if (began := time.monotonic()) < self._next:
            return
        with log_and_ignore("watching what the builder changes", HarnessError, OSError):
            self._look()
        age, now = time.time() - self._operation.started_at, time.monotonic()
        self._next = now + max(_SOONEST, min(age / 20, _LATEST), 20 * (now - began))

    def _look(self) -> None:
        seen = tuple(sorted(set(map(decode_output, islice(self._worktree.differing(), _MOST_PATHS)))))
        self._read_news()
        clashing = [id for id, other in self._untold.items() if not set(seen).isdisjoint(other.build.paths)]
        if seen == self._seen and not clashing:
            return
        with write(self._context.project) as tx:
            task = tx.task(self._operation.tasks[0])
            if task.ownership.claim_id != self._operation.claim:
                return
            if seen != self._seen:
                tx.append(ev.FootprintSeen(tasks=(task.id,), paths=seen))
            for other in map(self._untold.pop, clashing):
                self._told.add(other.id)
                _tell_builder(tx, task, other, sorted(set(seen).intersection(other.build.paths)))
        self._seen = seen

    def _read_news(self) -> None:
        """Note each task that has had a candidate or a landing, unless this build stands on it as it is."""
        beneath = self._operation.stack.layers if self._operation.stack else {}
        with self._context.project.ledger.read() as reader:
            news = reader.events_of(ev.CandidateSubmitted, ev.LandingObserved, after=self._seq)
            self._seq = reader.head()[0]
            others = [reader.task(id) for event in news for id in event.tasks if id not in self._told]
        self._untold |= {each.id: each for each in others if beneath.get(each.id) != each.build.candidate_commit}


def _tell_builder(tx: Writer, task: Task, other: Task, paths: list[str]) -> None:
    """Post a message that names the shared files and nothing else of the other work. Sealed rivals hear nothing."""
    if task.spec.seal and task.spec.seal == other.spec.seal:
        return
    what = "landed" if other.delivery.landed else "finished"
    text = (
        f"{other.id} has {what} a change to {listing(paths)}, which you have changed too. "
        "Keep your edits there small, and do not move or reformat what you need not, so that the two can be merged."
    )
    why = "it changes the same files"
    id = delivery.new_message_id()
    delivery.post(tx, Message(id=id, kind="observation", text=text, sender=HARNESS, to=task.id, why=why, at=tx.now))
