"""The line: the train in flight, and those that are tested ahead on the guess that it will pass.

A lookahead lands nothing and blames no one. If the guess holds, its changesets make the next train, which has the same
tree and so finds its checks already passed.
"""

from collections.abc import Sequence
from dataclasses import replace

from harness.core.ids import POLICY_FILE, OperationId
from harness.core.records import Operation
from harness.core.steps import LookAhead, RunTrain, Snapshot
from harness.core.task import Changeset
from harness.core.trains import next_train

SLOW = 2.0
"""Seconds. Behind a quicker train, waiting costs less than a guess."""


class Line:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._open = {task.id: task for changeset in snapshot.changesets for task in changeset.tasks}
        self.members = [operation for operation in snapshot.running if operation.kind == "train"]
        for lookahead in sorted(snapshot.lookaheads, key=lambda operation: operation.started_at):
            if self._still_holds(lookahead):
                self.members.append(lookahead)

    def _still_holds(self, lookahead: Operation) -> bool:
        in_front = {task for member in self.members for task in member.tasks}
        on_their_way = {id for id, task in self._open.items() if task.previewed or (id in in_front and task.approved)}
        is_whole = all(task in self._open and self._open[task].lookahead == lookahead.id for task in lookahead.tasks)
        return is_whole and set(lookahead.behind) <= on_their_way | self._snapshot.landed

    @property
    def in_flight(self) -> Operation | None:
        """The first in line, while it is running. No train may start before it ends."""
        return next((each for each in self._snapshot.running if self.members and each.id == self.members[0].id), None)

    @property
    def in_vain(self) -> list[OperationId]:
        """The running lookaheads whose guess has proved wrong."""
        members = {member.id for member in self.members}
        return [each.id for each in self._snapshot.running if each.kind == "lookahead" and each.id not in members]

    def next_train(self, queue: Sequence[Changeset], stalled: Sequence[Changeset]) -> RunTrain | None:
        """Exactly what was tested ahead, if anything was."""
        tasks = self.members[0].tasks if self.members else ()
        if not (tested := sorted((c for c in queue if c.ids[0] in tasks), key=lambda c: tasks.index(c.ids[0]))):
            return next_train(queue, stalled, self._snapshot)
        train = next_train([*tested, *(each for each in queue if each.is_previewed)], stalled, self._snapshot)
        return train and replace(train, failed=self.members[0].run)

    def lookahead(self, queue: Sequence[Changeset], stalled: Sequence[Changeset]) -> LookAhead | None:
        """One train deep: each further guess is likelier to be wrong, and makes the trains shorter."""
        snapshot, (first, *others) = self._snapshot, self.members
        tasks = [self._open.get(task) for task in first.tasks]
        if others or not all(task and task.candidate and not (task.landing or task.previewed) for task in tasks):
            return None
        if not (train := next_train(queue, stalled, snapshot)) or train.onto != snapshot.footing.base:
            return None
        if any(each.is_previewed or each.is_promoted for each in train.changesets):
            return None
        by_first = {changeset.ids[0]: changeset for changeset in snapshot.changesets}
        behind = tuple(by_first[task] for task in first.tasks if task in by_first and train.to != "pull-request")
        if any(POLICY_FILE in each.paths for each in behind):
            return None
        return LookAhead(train.tasks, f"{train.reason} behind {first.id}", train.changesets, behind)
