"""Chooses the part of the board that a run works on, when that is not all of it.

The rest is left out of the snapshot. So nothing is started for it, no build waits for its files, and work that was
stacked on it moves off, as it does from a parked task.
"""

from collections.abc import Collection, Iterable, Sequence

from harness.model.base.ids import TaskId
from harness.model.records.work import Operation
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.resources import explain_claim_conflict, explain_landing_conflict
from harness.model.tasks.states import IN_GATE, State


def select_needed(board: Sequence[Changeset], named: Collection[str]) -> list[Changeset]:
    """Return the changesets of the named tasks, and all that cannot land later than those.

    That is what they come after, and whatever holds an exclusive resource of theirs, however indirectly.
    """
    by_task: dict[str, Changeset] = {task: changeset for changeset in board for task in changeset.ids}
    exclusive = [each for each in board if each.exclusive]
    pending, needed = list(named), set[TaskId]()
    while pending:
        if (changeset := by_task.get(pending.pop())) and changeset.ids[0] not in needed:
            needed.add(changeset.ids[0])
            pending += changeset.after
            pending += (other.ids[0] for other in exclusive if _is_in_the_way(other, changeset))
    return [each for each in board if each.ids[0] in needed]


def _is_in_the_way(other: Changeset, own: Changeset) -> bool:
    unbuilt = (task for task in own.tasks if task.build.is_needed)
    blocks_claim = any(explain_claim_conflict(task, own, [other]) for task in unbuilt)
    return blocks_claim or bool(explain_landing_conflict(own, [other]))


def select_for_run(board: Sequence[Changeset], named: Collection[str]) -> list[Changeset]:
    """Return what a run of the named tasks sees: what they need, and the previewed work that is in every base."""
    needed = {each.ids for each in select_needed(board, named)}
    return [each for each in board if each.ids in needed or any(task.gate.previewed for task in each.tasks)]


def list_started(board: Iterable[Changeset], running: Iterable[Operation]) -> frozenset[TaskId]:
    """Return the tasks that are under way: being worked on, in the gate, or owed a repair."""
    tasks = (task for changeset in board for task in changeset.tasks)
    started = (
        task.id for task in tasks if task.state in IN_GATE or (task.state is State.READY and task.build.candidate)
    )
    return frozenset(started).union(*(operation.tasks for operation in running))
