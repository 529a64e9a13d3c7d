"""Defines the requests that decide on a task or an inbox item from the dashboard, and carries them out."""

from dataclasses import dataclass

from pydantic import Field

from harness.memory import messages
from harness.memory.callers import OWNER
from harness.model.base.errors import BadInput
from harness.model.base.fields import Written
from harness.model.tasks.decisions import Seen
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks import alerts, decisions, delivery, steering
from harness.tasks.taking_back import find_last_decision, undo_decision


class Action(Written):
    text: str | None = Field(None, description="The answer, the instruction, or your reason.")
    seen: Seen = Field(Seen(), description="The task's `decision.seen`. An approval needs at least its `subject`.")
    overrule: bool = Field(False, strict=True)
    decision: int | None = Field(None, strict=True, description="For `take-back`: from that decision's reply.")


@dataclass(frozen=True)
class Moved:
    task: str
    state: State
    reason: str
    next: str | None
    decision: int | None = None
    """The number of its event, if it can be taken back."""


def decide_task(project: Project, id: str, verb: str, action: Action) -> Moved:
    """Carry out a decision on a task, and return the task's new state."""
    why = (action.text or "").strip() or None
    match verb:
        case "answer":
            decisions.answer(project, id, why, action.seen)
        case "approve" if action.seen.subject:
            decisions.approve(project, id, why, action.seen, overrule=action.overrule)
        case "approve":
            raise BadInput("request.missing-key", "an approval names what it approves.", "send the task's `seen`")
        case "reject":
            decisions.reject(project, id, why, action.seen)
        case "retry":
            decisions.retry(project, id, why, action.seen)
        case "cancel":
            decisions.cancel(project, id, why, action.seen)
        case "steer":
            steering.steer(project, id, why or "")
        case "take-back" if action.decision:
            undo_decision(project, id, action.decision)
        case "take-back":
            raise BadInput("request.missing-key", "name the decision to take back.", "send the reply's `decision`")
        case _:
            raise BadInput(
                "web.unknown", f'there is no decision "{verb}".', "answer, approve, reject, retry, cancel or steer"
            )
    with project.ledger.read() as reader:
        task = reader.task(id)
        made = find_last_decision(reader, task)
    return Moved(id, task.state, task.status.reason, task.status.next, made.seq if made else None)


def decide_item(project: Project, id: str, verb: str, action: Action) -> dict[str, str]:
    """Answer or dismiss an inbox item that belongs to no task."""
    if verb == "answer" and id.startswith(delivery.INBOX_PREFIX):
        if not (action.text or "").strip():
            raise BadInput("answer.empty", "the answer is empty.", "write one, or dismiss the message")
        messages.send(project, OWNER, {"text": action.text, "answers": id})
    elif verb == "dismiss":
        alerts.dismiss(project, id)
    else:
        raise BadInput("web.unknown", f'there is no decision "{verb}" for {id}.', "answer a message, or dismiss")
    return {"item": id}
