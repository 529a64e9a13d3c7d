"""Decides whether the owner may steer a task or take it over, as it stands."""

from typing import Literal

from harness.model.base.errors import Refused
from harness.model.tasks.task import Task


def find_objection(verb: Literal["steer", "take"], task: Task) -> Refused | None:
    """Return the refusal to interrupt this task, or None if that is allowed."""
    id, claim = task.id, task.ownership.claim
    if task.delivery.landed or task.delivery.landing:
        why = "it has landed" if task.delivery.landed else "it is landing"
        hint = f"to change it, harness followup {id} TEXT; to revert it, harness undo {id}"
    elif task.cancelled:
        why, hint = "it is cancelled", f"harness retry {id}"
    elif task.lost:
        why, hint = "the target has lost its landing", f"harness show {id}"
    elif claim and task.ownership.is_external:
        why, hint = f"{claim.holder.name} has claimed it", f"harness release {id}"
    else:
        return None
    return Refused(f"task.cannot-{verb}", f"cannot {verb} {id}: {why}.", hint)
