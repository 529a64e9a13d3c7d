"""Bounds how often a task's checks are run again because someone else keeps moving the target."""

from harness.model.base.text import count
from harness.model.config.policy import Base
from harness.model.records import events as ev
from harness.model.records.work import Operation
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks.rework import park
from harness.tasks.writes import write


def count_rechecks(project: Project, operation: Operation) -> None:
    """Count an ended check or train that was wasted because the target moved, and park its tasks at the limit.

    Harness's own landings do not count, since the board runs out of them.
    """
    if operation.kind not in ("check", "train"):
        return
    base = project.base()
    with project.ledger.read() as reader:
        has_moved = base.commit != (operation.above or operation.base) and not reader.is_landing(base.commit)
        changesets = {each.ids: each for each in map(reader.changeset, operation.tasks)}.values()
    for changeset in changesets:
        rechecks = _recount(operation, changeset, base, has_moved=has_moved)
        if rechecks == changeset.tasks[0].counters.rechecks:
            continue
        with write(project) as tx:
            if (
                tx.changeset(changeset.ids[0]).subject != changeset.subject
                or tx.task(changeset.ids[0]).delivery.landing
            ):
                continue
            if rechecks <= base.policy.limits.retests:
                tx.append(ev.RechecksCounted(tasks=changeset.ids, count=rechecks))
            else:
                park(tx, changeset.ids, f"{base.target} moved under it {count(rechecks, 'time')} in a row")


def _recount(operation: Operation, changeset: Changeset, base: Base, *, has_moved: bool) -> int:
    """Return the new count of rechecks: one more if the changeset must be tested again, or 0 if it has settled."""
    so_far, is_train = changeset.tasks[0].counters.rechecks, operation.kind == "train"
    if changeset.is_in(State.CHECKING):
        if is_train or has_moved:
            return so_far + 1
        return 0 if changeset.tasks[0].hold else so_far
    if is_train and changeset.is_in(State.QUEUED) and not changeset.is_offered:
        return so_far + 1 if has_moved else 0
    checked = changeset.checked if changeset.is_in(State.REVIEWING) else None
    return so_far + bool(has_moved and checked and checked.policy != base.policy_digest)
