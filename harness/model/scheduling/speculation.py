"""Tracks the train in flight, and those that are tested ahead on the guess that it will pass.

A lookahead lands nothing and blames no one. If the guess holds, its changesets make the next train, which has the same
tree and so finds its checks already passed.
"""

from collections.abc import Sequence
from dataclasses import replace

from harness.model.base.ids import POLICY_FILE, OperationId
from harness.model.records.work import Operation
from harness.model.scheduling.steps import LookAhead, RunTrain, Snapshot
from harness.model.scheduling.trains import choose_train
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task

SLOW = 2.0
"""Seconds. Behind a quicker train, waiting costs less than a guess."""


class SpeculativeQueue:
    """The running train and the lookaheads that are still valid, in order."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._open = {task.id: task for changeset in snapshot.changesets for task in changeset.tasks}
        self.members = [operation for operation in snapshot.running if operation.kind == "train"]
        for lookahead in sorted(snapshot.lookaheads, key=lambda operation: operation.started_at):
            if self._is_still_valid(lookahead):
                self.members.append(lookahead)

    def _is_still_valid(self, lookahead: Operation) -> bool:
        """Tell whether what a lookahead assumed has come true, or still may."""
        if not all(task in self._open and self._open[task].gate.lookahead == lookahead.id for task in lookahead.tasks):
            return False
        snapshot, in_front = self._snapshot, {task for member in self.members for task in member.tasks}
        if not self._is_steady:
            return False
        if not (unlanded := [task for task in lookahead.behind if task not in snapshot.landed]):
            return snapshot.base.commit in ([snapshot.landed[task] for task in lookahead.behind] or [lookahead.base])
        tasks = map(self._open.get, unlanded)
        return all(task and (task.gate.previewed or (task.id in in_front and _can_land(task))) for task in tasks)

    @property
    def _is_steady(self) -> bool:
        """False while a preview is to be made again or promoted, which goes before all else."""
        build_base = self._snapshot.build_base
        is_promoting = any(each.tasks[0].build.promoted and each.is_promoted for each in self._snapshot.changesets)
        return not (build_base.behind or build_base.stale or is_promoting)

    @property
    def in_flight(self) -> Operation | None:
        """The first in line, while it is running. No train may start before it ends."""
        return next((each for each in self._snapshot.running if self.members and each.id == self.members[0].id), None)

    @property
    def invalidated(self) -> list[OperationId]:
        """The running lookaheads whose guess has proved wrong."""
        members = {member.id for member in self.members}
        return [each.id for each in self._snapshot.running if each.kind == "lookahead" and each.id not in members]

    def next_train(self, queue: Sequence[Changeset], stalled: Sequence[Changeset]) -> RunTrain | None:
        """Return the next train, which is exactly what was tested ahead if anything was."""
        tasks = self.members[0].tasks if self.members else ()
        if not (tested := sorted((c for c in queue if c.ids[0] in tasks), key=lambda c: tasks.index(c.ids[0]))):
            return choose_train(queue, stalled, self._snapshot)
        train = choose_train([*tested, *(each for each in queue if each.is_previewed)], stalled, self._snapshot)
        return train and replace(train, failed=self.members[0].run)

    def lookahead(self, queue: Sequence[Changeset], stalled: Sequence[Changeset]) -> LookAhead | None:
        """Return a lookahead to start behind the train in flight, or None.

        It goes one train deep: each further guess is likelier to be wrong, and makes the trains shorter.
        """
        snapshot, (first, *others) = self._snapshot, self.members
        if others or not self._is_steady or not (train := choose_train(queue, stalled, snapshot)):
            return None
        by_first = {changeset.ids[0]: changeset for changeset in snapshot.changesets}
        in_train = [
            by_first[task] for task in first.tasks if task in by_first and all(map(_can_land, by_first[task].tasks))
        ]
        is_ending = any(
            task.delivery.landing or task.gate.previewed for changeset in in_train for task in changeset.tasks
        )
        if not in_train or is_ending or any(POLICY_FILE in changeset.paths for changeset in in_train):
            return None
        behind = () if train.to == "pull-request" else tuple(in_train)
        return LookAhead(train.tasks, f"{train.reason} behind {first.id}", train.changesets, behind)


def _can_land(task: Task) -> bool:
    return task.gate.approved and not task.hold
