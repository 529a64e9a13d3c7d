"""Records an instruction from the owner, and interrupts the task so that a builder gets it.

The same transaction ends the builder's claim. So whenever that builder exits, what it leaves cannot become the
candidate, and a build is owed whatever crashes afterwards.
"""

from harness.model.base.errors import BadInput
from harness.model.records.events import TaskSteered
from harness.model.tasks.interruptions import find_objection
from harness.model.tasks.states import FINISHED
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks import delivery
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_LONGEST = 8000
"""Characters. Every later prompt must have room for them."""


def steer(project: Project, task_id: str, text: str) -> None:
    """Add an instruction to a task and its unfinished parts, and send them back to building with that."""
    require_owner("steer a task")
    if not (text := text.strip()):
        raise BadInput("steer.empty", "the instruction is empty.", "say what its builder should do")
    if len(text) > _LONGEST:
        message = f"the instruction is over {_LONGEST:,} characters."
        raise BadInput("steer.too-long", message, "shorten it, or put it in the brief with `harness edit`")
    audit_if_local(project)
    with write(project) as tx:
        task = tx.task(task_id)
        for each in (task, *(part for part in map(tx.task, task.replan.parts) if part.state not in FINISHED)):
            if refusal := find_objection("steer", each):
                raise refusal
            tx.append(TaskSteered(tasks=(each.id,), text=text))
            if each.question:
                delivery.withdraw_questions(tx, each.id)
    stop_unwanted(project)
