"""Gives a changeset its place by a trial merge with those ahead of it, before any check or review is paid for."""

from dataclasses import dataclass

from harness.ledger.ledger import Writer
from harness.model.base.ids import Sha, TaskId
from harness.model.gate.risks import find_path_risks
from harness.model.records.events import ChangesetPlaced
from harness.model.records.work import Candidate, Placement, Stack
from harness.model.scheduling.footprints import FootprintRules
from harness.model.scheduling.overlap import observe
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Rework
from harness.project.workspace.context import Context
from harness.system.git.merge import Merger
from harness.tasks.compose import Composed
from harness.tasks.stacking import MergedStack, merge_layers, open_stack, record_place


@dataclass(frozen=True)
class Trial:
    """What a trial merge found."""

    beneath: MergedStack
    """What the changeset is checked on, or else repaired on."""
    outcome: Composed | Rework
    placement: Placement | None
    observed: dict[str, bool]


def merge_on_trial(context: Context, changeset: Changeset, stack: Stack | None) -> Trial:
    """Merge a changeset onto what it stands on, and onto those ahead that share a path with it.

    It comes to stand on those others only if one of the two merges conflicts.
    """
    with open_stack(context) as empty:
        required, whole = merge_layers(empty, stack)
        beneath, outcome = required, required.compose(changeset)
        if whole.tip != required.tip:
            together = whole.compose(changeset)
            if _is_conflict(together) or _is_conflict(outcome):
                beneath, outcome = whole, together
        placement = None
        if isinstance(outcome, Composed):
            needs = _find_needs(beneath, outcome) if beneath.tip == required.tip else tuple(beneath.candidates)
            placement = _make_placement(context, beneath, outcome).but(needs=needs)
        return Trial(beneath, outcome, placement, _observe(whole, changeset, has_conflicted=_is_conflict(outcome)))


def _is_conflict(outcome: Composed | Rework) -> bool:
    return isinstance(outcome, Rework) and any(each[0].source == "conflict" for each in outcome.findings.values())


def _make_placement(context: Context, beneath: MergedStack, composed: Composed) -> Placement:
    changeset, needs_owner = composed.changeset, _will_need_owner(context, composed)
    is_sealed = any(task.spec.seal for task in changeset.tasks)
    return Placement(
        subject=changeset.subject,
        on=beneath.candidates,
        needs_owner=needs_owner,
        is_followable=context.policy.schedule.after == "built" and not (is_sealed or needs_owner),
    )


def _will_need_owner(context: Context, composed: Composed) -> bool:
    """Tell whether the paths of a change, or an earlier rejection, already show that the owner must approve it."""
    policy, changed = context.policy, composed.changed
    with context.project.ledger.read() as reader:
        was_rejected = any(reader.rejections(task) for task in composed.changeset.tasks)
    changes_agent = any(context.protection.find_program_changes(name, changed) for name in policy.agents)
    return bool(was_rejected or changes_agent or composed.protected or find_path_risks(policy.review.risk, changed))


def _find_needs(beneath: MergedStack, composed: Composed) -> tuple[TaskId, ...]:
    """Return the tasks beneath without which a changeset would conflict, or which share an ordered folder with it."""
    if not beneath.layers:
        return ()
    context, rules = beneath.context, FootprintRules(beneath.context.policy)
    contested = set(rules.find_ordered_folders(composed.changed))
    for candidate in composed.changeset.candidates.values():
        contested.update(filter(rules.counts, _find_conflicts(context, beneath.merge, context.base.commit, candidate)))
    needed = [each for each in beneath.layers if contested & rules.make_footprint(each.changed)]
    return tuple(task for each in needed or (beneath.layers if contested else ()) for task in each.changeset.ids)


def _find_conflicts(context: Context, merge: Merger, onto: Sha, candidate: Candidate) -> tuple[str, ...]:
    return merge.apply(context.repository.objects.tree(onto), candidate.commit, candidate.base).conflicts


def _observe(whole: MergedStack, changeset: Changeset, *, has_conflicted: bool) -> dict[str, bool]:
    """Return, for each path of a first build, whether it conflicts with other work, or would have if not stacked."""
    context, observed = whole.context, dict[str, bool]()
    rules, repository = FootprintRules(context.policy), context.repository
    for candidate in changeset.candidates.values() if changeset.place is None else ():
        with context.project.ledger.read() as reader:
            attempt = reader.find_operation(candidate.attempt) if candidate.attempt else None
        if not (attempt and attempt.purpose == "first" and repository.objects.find(f"{attempt.base}^{{tree}}")):
            continue
        conflicts = _find_conflicts(context, whole.merge, attempt.base, candidate)
        conflicts += _find_conflicts(context, whole.merge, whole.tip, candidate) if has_conflicted else ()
        changed, conflicts = (tuple(filter(rules.counts, paths)) for paths in (candidate.paths, conflicts))
        observed |= observe(attempt.predicted, changed, repository.changed(attempt.base, whole.tip), conflicts)
    return observed


def record_trial(tx: Writer, changeset: Changeset, trial: Trial) -> None:
    """Record the place that a trial merge gives. A changeset keeps the one it has, if that is behind all beneath it."""
    if not (trial.placement or _is_conflict(trial.outcome)):
        return
    now, beneath = tx.changeset(changeset.ids[0]), tuple(trial.beneath.candidates)
    is_in_order = now.place and all((each.changeset.place or 0) < now.place for each in trial.beneath.layers)
    place = now.place if now.place and is_in_order else tx.head()[0] + 1
    if (place, trial.placement) != (now.place, now.placement) or not set(beneath).issubset(now.beneath):
        placed = ChangesetPlaced(tasks=now.ids, place=place, beneath=beneath, placement=trial.placement)
        record_place(tx, placed.but(observed=trial.observed))
