"""Delays or holds tasks that cannot land for a reason outside them, and finds the holds that have lifted.

The lane tries again, up to a bound, when the remote is out of reach or the target keeps moving.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from harness.model.base.ids import TaskId
from harness.model.base.text import count
from harness.model.records import events as ev
from harness.model.records.availability import compute_retry_time
from harness.model.scheduling.steps import Snapshot
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Hold, Task
from harness.project.workspace.context import Context
from harness.system.git.obstacles import CheckoutState, Obstacle
from harness.system.git.repository import Repository
from harness.tasks.operations import is_still_queued
from harness.tasks.rework import park
from harness.tasks.writes import write


def wait_for_remote(context: Context, changesets: Sequence[Changeset], why: str) -> None:
    """Delay changesets because the remote is out of reach, or hold them after too many outages."""
    with write(context.project) as tx:
        tasks = tuple(task for changeset in changesets if is_still_queued(tx, changeset) for task in changeset.ids)
        outages = max((tx.task(task).counters.outages for task in tasks), default=0)
        if until := compute_retry_time(outages, context.policy.limits, tx.now, None):
            tx.append(ev.LandingDelayed(tasks=tasks, why=why, until=until))
        else:
            reason = f"after {count(outages + 1, 'attempt')}, {why}"
            tx.append(
                ev.TaskHeld(tasks=tasks, hold=Hold(until="remote", seen=context.base.commit, reason=reason, next=RUN))
            )


def record_overtaken(context: Context, changesets: Sequence[Changeset]) -> None:
    """Record that the target moved while changesets were being tested. Park any that has run out of retests."""
    with write(context.project) as tx:
        for changeset in (each for each in changesets if is_still_queued(tx, each)):
            if (retests := tx.task(changeset.ids[0]).counters.retests) < context.policy.limits.retests:
                tx.append(ev.LandingOvertaken(tasks=changeset.ids))
            else:
                tests = count(retests + 1, "test")
                park(tx, changeset.ids, f"{context.base.target} moved during each of its {tests} in the lane")


def make_checkout_hold(obstacle: Obstacle, changed: Sequence[str]) -> Hold:
    """Return the hold for a changeset that something in the owner's checkout keeps from landing."""
    reason = f"{obstacle.reason}; {obstacle.remedy}"
    paths = tuple(changed) if obstacle.is_about_paths else ()
    return Hold(until="checkout", seen=obstacle.reason, reason=reason, next=RUN, paths=paths)


def find_lifted_holds(repository: Repository, snapshot: Snapshot, tasks: Iterable[Task]) -> tuple[TaskId, ...]:
    """Return the held tasks for which the cause of the hold has changed."""
    base = snapshot.base
    read_checkout = cache(lambda: CheckoutState(repository, base.target))

    def now(hold: Hold) -> str | None:
        if hold.until == "checkout":
            obstacle = read_checkout().obstacle(hold.paths)
            return obstacle.reason if obstacle else None
        if hold.until in ("move", "remote"):
            return base.commit
        if hold.until == "base":
            return base.commit if hold.seen == base.commit else snapshot.build_base.base.commit
        return snapshot.terms

    return tuple(task.id for task in tasks if task.hold and now(task.hold) != task.hold.seen)
