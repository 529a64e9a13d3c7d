"""Records an instruction from the owner, and sees that a builder gets it.

A builder that takes messages is sent it in mid-turn, and its work becomes the candidate only if its output proves that
it heard. Any other loses its claim in the same transaction. Either way, a build is owed whatever crashes afterwards.
"""

import uuid
from collections.abc import Collection

from harness.ledger.reader import Reader
from harness.model.base.errors import BadInput
from harness.model.records.events import TaskSteered
from harness.model.records.work import Operation
from harness.model.tasks.interruptions import find_objection
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.process.messages import post_message
from harness.tasks import delivery
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_LONGEST = 8000
"""Characters. Every later prompt must have room for them."""
_PREFACE = "The owner adds this to your task, and it takes precedence. It does not widen the paths that you may change."
"""Also keeps an instruction that starts with a slash from being read as a command."""


def steer(project: Project, task_id: str, text: str) -> None:
    """Add an instruction to a task and its unfinished parts, and have them built with that."""
    require_owner("steer a task")
    if not (text := text.strip()):
        raise BadInput("steer.empty", "the instruction is empty.", "say what its builder should do")
    if len(text) > _LONGEST:
        message = f"the instruction is over {_LONGEST:,} characters."
        raise BadInput("steer.too-long", message, "shorten it, or put it in the brief with `harness edit`")
    audit_if_local(project)
    messages = []
    with write(project) as tx:
        task = tx.task(task_id)
        for each in (task, *(part for part in map(tx.task, task.replan.parts) if part.state not in FINISHED)):
            if refusal := find_objection("steer", each):
                raise refusal
            event = TaskSteered(tasks=(each.id,), text=text)
            if attempt := _find_listener(project, tx, each):
                tx.append(event.but(attempt=attempt.id, message=(id := str(uuid.uuid4()))))
                messages.append((project.get_agent_job(attempt.id), id, tx.task(each.id).history.notes[-1]))
            else:
                tx.append(event)
            if each.question:
                delivery.withdraw_questions(tx, each.id)
    for job, id, redacted in messages:
        post_message(job, id, f"{_PREFACE}\n\n{redacted}")
    stop_unwanted(project)


def _find_listener(project: Project, reader: Reader, task: Task) -> Operation | None:
    """Return the task's build if it runs on this machine and takes messages, or None."""
    builds = (each for each in reader.running() if each.claim and each.claim == task.ownership.claim_id)
    return next((each for each in builds if project.get_agent_job(each.id).inbox.is_dir()), None)


def has_missed_steer(reader: Reader, attempt: Operation, heard: Collection[str]) -> bool:
    """Return whether a build that still has its claim was sent a steer that is not among those it `heard`."""
    task = reader.task(attempt.tasks[0])
    if not task.build.is_steered or task.ownership.claim_id != attempt.claim:
        return False
    steers = (event for event in reader.events(task.id) if isinstance(event, TaskSteered))
    return any(each.attempt == attempt.id and each.message not in heard for each in steers)
