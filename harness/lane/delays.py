"""The lane's two reasons to try again, each with its bound: a remote out of reach, and a target that keeps moving."""

from collections.abc import Sequence

from harness.board.operations import still_queued
from harness.board.setbacks import park
from harness.board.writes import write
from harness.core import events as ev
from harness.core.availability import cool_down
from harness.core.standing import RUN
from harness.core.task import Changeset, Hold
from harness.core.text import count
from harness.workspace.context import Context


def wait_for_remote(context: Context, changesets: Sequence[Changeset], why: str) -> None:
    with write(context.project) as tx:
        tasks = tuple(task for changeset in changesets if still_queued(tx, changeset) for task in changeset.ids)
        outages = max((tx.task(task).outages for task in tasks), default=0)
        if until := cool_down(outages, context.policy.limits, tx.now, None):
            tx.append(ev.LandingDelayed(tasks=tasks, why=why, until=until))
        else:
            reason = f"after {count(outages + 1, 'attempt')}, {why}"
            tx.append(
                ev.TaskHeld(tasks=tasks, hold=Hold(until="remote", seen=context.base.commit, reason=reason, next=RUN))
            )


def overtaken(context: Context, changesets: Sequence[Changeset]) -> None:
    with write(context.project) as tx:
        for changeset in (each for each in changesets if still_queued(tx, each)):
            if (retests := tx.task(changeset.ids[0]).retests) < context.policy.limits.retests:
                tx.append(ev.LandingOvertaken(tasks=changeset.ids))
            else:
                tests = count(retests + 1, "test")
                park(tx, changeset.ids, f"{context.base.target} moved during each of its {tests} in the lane")
