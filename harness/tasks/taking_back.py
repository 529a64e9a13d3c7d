"""Takes back a cancel, retry or rejection that the owner made by mistake."""

from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.gate.verdicts import is_owners_rejection
from harness.model.records import events as ev
from harness.model.tasks.evolve import evolve
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.operations import stop_unwanted
from harness.tasks.writes import write

_FOLLOWS_A_DECISION = (
    *(ev.TaskMoved, ev.FindingsRaised, ev.ClaimGranted, ev.ClaimReleased, ev.OperationStarted, ev.AttemptLaunched),
    *(ev.OutputStored, ev.OperationEnded, ev.WorkSaved, ev.WriteRefused, ev.SessionKept, ev.LessonsMet, ev.CheckRan),
    *(ev.HandoffSaved, ev.MessageRecorded, ev.LessonRecorded, ev.FactRecorded, ev.PreviewSet, ev.PullRecorded),
    *(ev.ChangesetChecked, ev.TaskHeld, ev.FootprintSeen, ev.BuildStacked, ev.ChangesetPlaced, ev.ChangesetMoved),
    ev.TestsSampled,
)
"""What a run may have done since, without changing what the decision was about."""


def find_last_decision(reader: Reader, task: Task) -> ev.Entry | None:
    """Return the owner's latest cancel, retry or rejection, or None if none can still be taken back."""
    for entry in reversed(reader.entries(task.id)):
        event = entry.event
        if isinstance(event, ev.TaskCancelled | ev.TaskRetried):
            return entry
        if isinstance(event, ev.ReviewRecorded) and is_owners_rejection(event.review):
            return entry
        if not isinstance(event, _FOLLOWS_A_DECISION):
            return None
    return None


def undo_decision(project: Project, task_id: str, decision: int) -> None:
    """Put the task back as it was before the event numbered `decision`, with any other task that it moved."""
    require_owner("take a decision back")
    with write(project) as tx:
        task = tx.task(task_id)
        if not (made := find_last_decision(tx, task)) or made.seq != decision:
            message = f"that decision on {task.id} cannot be taken back: the task has moved on."
            raise Refused("task.cannot-take-back", message, f"harness show {task.id}")
        for each in (*tx.changeset(task.id).tasks, *map(tx.task, task.replan.parts)):
            if (own := find_last_decision(tx, each)) and own.at == made.at:
                tx.append(_make_withdrawal(tx, each, own.seq))
    stop_unwanted(project)


def _make_withdrawal(reader: Reader, task: Task, decision: int) -> ev.DecisionWithdrawn:
    """Build the event that restores a task, by replaying its history up to the decision."""
    before = Task(spec=task.spec, position=task.position)
    for entry in (entry for entry in reader.entries(task.id) if entry.seq < decision):
        before = evolve(before, entry.event, entry.at)
    return ev.DecisionWithdrawn(
        tasks=(task.id,),
        decision=decision,
        cancelled=before.cancelled,
        question=before.question,
        owes_build=before.build.is_needed,
        findings=before.build.findings,
        notes=before.history.notes,
    )
