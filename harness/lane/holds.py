"""Holds: obstacles outside a task, which lift by themselves once the obstacle has changed."""

from collections.abc import Iterable, Sequence
from functools import cache

from harness.model.base.ids import TaskId
from harness.model.scheduling.steps import Snapshot
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Hold, Task
from harness.system.git.repository import Repository
from harness.system.git.target import CheckoutState, Obstacle


def hold_for(obstacle: Obstacle, changed: Sequence[str]) -> Hold:
    reason = f"{obstacle.reason}; {obstacle.remedy}"
    return Hold(until="checkout", seen=obstacle.reason, reason=reason, next=RUN, paths=tuple(changed))


def lifted(repository: Repository, snapshot: Snapshot, tasks: Iterable[Task]) -> tuple[TaskId, ...]:
    base = snapshot.base
    surroundings = cache(lambda: CheckoutState(repository, base.target))

    def now(hold: Hold) -> str | None:
        if hold.until == "checkout":
            obstacle = surroundings().obstacle(hold.paths)
            return obstacle.reason if obstacle else None
        if hold.until in ("move", "remote"):
            return base.commit
        if hold.until == "base":
            return base.commit if hold.seen == base.commit else snapshot.build_base.base.commit
        return snapshot.terms

    return tuple(task.id for task in tasks if task.hold and now(task.hold) != task.hold.seen)
