"""Keeps two tasks that name the same exclusive resource from being built, or landed, at once."""

from collections.abc import Iterable

from harness.model.base.text import listing
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import IN_GATE, State
from harness.model.tasks.task import Task


def explain_claim_conflict(task: Task, own: Changeset, others: Iterable[Changeset]) -> str | None:
    """Return why an exclusive resource keeps this task from being claimed now, or None.

    A changeset takes all its tasks' resources at once: taken one by one, two pairs could deadlock.
    """
    wanted = own.exclusive
    if not wanted:
        return None
    for other in others:
        for side in other.tasks:
            if side.ownership.claim and (shared := set(task.spec.exclusive) & set(side.spec.exclusive)):
                return f"{side.id} holds {listing(sorted(shared))}"
        if (shared := wanted & other.exclusive) and _is_holding(other) and not _is_holding(own):
            return f"{other.name} holds {listing(sorted(shared))}"
    return None


def explain_landing_conflict(own: Changeset, others: Iterable[Changeset]) -> str | None:
    """Return why a changeset may not land yet, if another took the resources that it let go when it parked."""
    if not any(task.ownership.holds_resources or task.build.previewed_at for task in own.tasks):
        for other in others:
            taken = _is_holding(other) and any(task.ownership.holds_resources for task in other.tasks)
            if taken and (shared := own.exclusive & other.exclusive):
                return f"{other.name} holds {listing(sorted(shared))}"
    return None


def _is_holding(changeset: Changeset) -> bool:
    """Tell whether a changeset holds its exclusive resources now.

    One that waits for an earlier task holds nothing, since that task may need the same resource. Nor does one in the
    preview: the next builder starts from its work.
    """
    started = any(task.ownership.holds_resources or task.state in IN_GATE for task in changeset.tasks)
    stopped = changeset.is_in(State.WAITING) or any(task.state is State.PARKED for task in changeset.tasks)
    return started and not stopped and not changeset.is_previewed
