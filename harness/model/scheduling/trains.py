"""Chooses which queued changesets make the next train, and where it goes."""

import math
from collections.abc import Sequence

from harness.model.base.ids import TaskId
from harness.model.base.text import count
from harness.model.config.policy import Base, Policy
from harness.model.gate.scope import list_required_checks
from harness.model.scheduling.steps import DestinationKind, RunTrain, Snapshot
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import IN_GATE

BATCH_WINDOW = 3.0
"""The most seconds that a queued changeset waits for others to join its train."""


def choose_train(queue: Sequence[Changeset], stalled: Sequence[Changeset], snapshot: Snapshot) -> RunTrain | None:
    """Return the next train under the policy's landing mode, or None if there is none to run.

    `stalled` are previewed changesets that cannot land for now.
    """
    target, build_base, limit = snapshot.base, snapshot.build_base, snapshot.base.policy.limits.train
    if target.policy.landing.moves_target:
        return _make_train(queue[:limit], "queued", target, "target")
    if target.policy.landing.uses_forge:
        return _make_train([each for each in queue if not each.is_offered][:1], "queued", target, "pull-request")
    place = {task: index for index, task in enumerate(build_base.tasks)}

    def order(changeset: Changeset) -> tuple[float, float]:
        return place.get(changeset.ids[0], math.inf), _get_preview_time(changeset)

    queue = sorted(queue, key=order)
    if promoted := [changeset for changeset in queue if changeset.is_promoted]:
        return _make_train(promoted[:limit], "promoted", target, "target")
    shown = sorted((changeset for changeset in (*queue, *stalled) if changeset.is_previewed), key=order)
    new, tasks = [c for c in queue if not c.is_previewed][:limit], [task for c in shown for task in c.tasks]
    if len(tasks) != len(build_base.tasks) or any(task.delivery.landing for task in tasks):
        return None  # One is just leaving the preview, or may have landed already.
    if build_base.behind or build_base.stale:
        return _make_train([*shown, *new], "for a new preview", target, "preview")
    return _make_train(new, "queued", build_base.base, "preview", build_base.tasks)


def find_batch_deadline(queue: Sequence[Changeset], snapshot: Snapshot) -> float | None:
    """Return until when the next train waits for others to join it, or None if it need not wait.

    It waits only for those that owe no check or review, since leaving them would cost a whole check run.
    """
    policy = snapshot.base.policy
    if not policy.landing.moves_target or policy.review.approvals or not 0 < len(queue) < policy.limits.train:
        return None
    until = min(task.since for changeset in queue for task in changeset.tasks) + BATCH_WINDOW
    queued = {changeset.ids for changeset in queue}
    in_gate = (each for each in snapshot.changesets if each.ids not in queued and any(map(each.is_in, IN_GATE)))
    return until if until > snapshot.now and any(_needs_only_merging(each, policy) for each in in_gate) else None


def _needs_only_merging(changeset: Changeset, policy: Policy) -> bool:
    required = list_required_checks(policy, (task.spec for task in changeset.tasks), "candidate", changeset.paths)
    return not (required or changeset.contracts or any(task.hold for task in changeset.tasks))


def explain_pull_limit(changeset: Changeset, snapshot: Snapshot) -> str | None:
    """Return why a changeset may not have a pull request yet, or None if it may."""
    policy = snapshot.base.policy
    if not policy.landing.uses_forge or (changeset.pull and changeset.pull.state == "open"):
        return None
    is_full = snapshot.open_pulls >= policy.forge.open
    return f"policy allows {count(policy.forge.open, 'open pull request')}" if is_full else None


def find_predecessor(changeset: Changeset, others: Sequence[Changeset]) -> Changeset | None:
    """Return a changeset that came before this one in an earlier preview and is on its way back there.

    This one may not pass without it.
    """
    own = _get_preview_time(changeset)
    earlier = (other for other in others if _get_preview_time(other) < own and not other.is_previewed)
    return next((c for c in earlier if all(task.state in IN_GATE and not task.hold for task in c.tasks)), None)


def _get_preview_time(changeset: Changeset) -> float:
    return max(task.build.previewed_at or math.inf for task in changeset.tasks)


def _make_train(
    changesets: Sequence[Changeset],
    why: str,
    onto: Base,
    to: DestinationKind,
    under: tuple[TaskId, ...] = (),
) -> RunTrain | None:
    tasks = tuple(task for changeset in changesets for task in changeset.tasks)
    return (
        RunTrain(tasks, f"{count(len(changesets), 'changeset')} {why}", tuple(changesets), onto, to, under)
        if tasks
        else None
    )
