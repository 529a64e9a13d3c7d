"""Hides what is sealed from an attempt in the commands that show the ledger's tasks, diffs, events and artifacts."""

import os
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from harness.ledger.audit import list_artifacts
from harness.ledger.overlaps import FileWait
from harness.ledger.status import Status, TaskStatus
from harness.model.base.errors import Refused
from harness.model.base.ids import Digest, OperationId, TaskId
from harness.model.memory.authors import Viewer
from harness.model.records import events as ev
from harness.project.project import Project

S = TypeVar("S", bound=Status)
_NOTES = (ev.FactRecorded, ev.HandoffSaved, ev.ObservationRechecked, ev.LessonRecorded, ev.MessageRecorded)
_HIDDEN_WAIT = "waits behind a task that is sealed from you"
_HINT = "your prompt has all that you are meant to know of it"


@dataclass(frozen=True)
class Seals:
    """What the caller may not be shown. By default, nothing is sealed."""

    viewer: Viewer = field(default_factory=Viewer)
    attempt: OperationId | None = None
    diff: Digest | None = None
    """The whole change that a reviewer was given."""

    @property
    def are_any(self) -> bool:
        """Whether anything is sealed from the caller."""
        return self.viewer.reviews or bool(self.viewer.siblings)

    def covers(self, task: TaskId) -> bool:
        """Tell whether the task's story is sealed. A reviewer's own tasks are, for what their builders said."""
        return not self.viewer.has_landed(task) if self.viewer.reviews else task in self.viewer.siblings

    def require_story(self, task: str) -> None:
        if self.covers(TaskId(task)):
            raise Refused("task.sealed", f"{task} is sealed from you.", _HINT)

    def require_diff(self, task: str) -> None:
        if task not in self.viewer.tasks:
            self.require_story(task)

    def allow(self, event: ev.Event) -> bool:
        """Tell whether an event may be listed.

        Notes have their own commands, and an event about no task may quote any task.
        """
        return not self.are_any or bool(
            event.tasks and not isinstance(event, _NOTES) and not any(map(self.covers, event.tasks))
        )

    def require_artifact(self, project: Project, artifact: Digest) -> None:
        """Refuse an artifact that the caller's own tasks did not leave: another task's prompt may quote a sibling."""
        if not self.are_any or artifact == self.diff:
            return
        events = (entry.event for task in self.viewer.tasks for entry in project.ledger.scan(task=task))
        if not any(artifact in list_artifacts(event) for event in events if self._is_its_own(event)):
            raise Refused("artifact.sealed", f"{artifact[:12]} is sealed from you.", _HINT)

    def _is_its_own(self, event: ev.Event) -> bool:
        if isinstance(event, ev.AttemptLaunched) and event.operation == self.attempt:
            return True
        return isinstance(event, ev.CheckRan) if self.viewer.reviews else self.allow(event)

    def redact_board(self, board: S) -> S:
        """Return the board without sealed tasks' reasons and inbox items, which quote findings and questions.

        Whatever could name a file that one of them changes is left out too.
        """
        if not self.are_any:
            return board
        inbox = [item for item in board.inbox if item.task and not self.covers(TaskId(item.task))]
        return replace(board, tasks=list(map(self._redact_task, board.tasks)), inbox=inbox, hot_file=None)

    def _redact_task(self, task: TaskStatus) -> TaskStatus:
        if self.covers(TaskId(task.id)):
            return replace(task, reason="sealed from you", waits_for=None, stacked_on=())
        return replace(task, **self.redact_wait(task.waits_for))

    def redact_wait(self, wait: FileWait | None) -> dict[str, Any]:
        """Return the fields to replace in a task that waits behind a sealed one, whose files the wait would name."""
        return {"reason": _HIDDEN_WAIT, "waits_for": None} if wait and self.covers(TaskId(wait.behind)) else {}


def find_seals(project: Project) -> Seals:
    """Find the seals of the attempt that this command runs inside, if it is one of this repository's."""
    if not (attempt := OperationId(os.environ.get("HARNESS_ATTEMPT", ""))):
        return Seals()
    with project.ledger.read() as reader:
        if not reader.find_operation(attempt):
            return Seals()
    from harness.memory import callers  # The owner's commands do without its imports.

    brief = callers.identify_caller(project).brief
    with project.ledger.read() as reader:
        viewer = callers.make_viewer(reader, brief)
        unlanded = {task.id for task in reader.unlanded_tasks()} if viewer.reviews else set()
    viewer = replace(viewer, has_landed=lambda task: task not in unlanded)
    return Seals(viewer, attempt, brief.change.full_diff if brief and brief.change else None)
