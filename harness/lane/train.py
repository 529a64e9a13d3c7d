"""Runs one train: merges the queued changesets in order, tests them once, and delivers the longest run that passes.

The next train can be tested ahead, on top of the one in flight. That leaves only the record of its checks.
"""

import bisect
from collections.abc import Sequence

from harness.gate import checks
from harness.gate.blame import assign_blame, blame_work, check_merged_onto
from harness.gate.checks import Failed
from harness.gate.executors.local import is_from_policy
from harness.lane import holds
from harness.lane.destinations.preview import ToPreview
from harness.lane.destinations.protocol import Destination
from harness.lane.destinations.pull_request import ToPullRequest
from harness.lane.destinations.target import ToTarget, undo_interrupted_landing
from harness.lane.hand_merges import record_hand_merges
from harness.lane.holds import make_checkout_hold
from harness.model.base.ids import POLICY_FILE, Sha, TaskId
from harness.model.base.text import count, listing
from harness.model.gate.risks import find_path_risks
from harness.model.records import events as ev
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.work import CheckRun, Operation
from harness.model.scheduling.steps import DestinationKind, LookAhead, RunTrain
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Hold, Rework
from harness.project.workspace.context import Context
from harness.system.git.remote import Unreachable
from harness.tasks import operations
from harness.tasks.compose import Composed
from harness.tasks.rework import record_setback
from harness.tasks.stacking import open_stack
from harness.tasks.writes import write

_DESTINATIONS: dict[DestinationKind, type[Destination]] = {
    "target": ToTarget,
    "preview": ToPreview,
    "pull-request": ToPullRequest,
}


def run_train(context: Context, operation: Operation, step: RunTrain) -> None:
    """Test and deliver one train. A changeset that it neither delivers nor sends back stays queued for the next."""
    try:
        context.project.obtain(*(commit for changeset in step.changesets for commit in changeset.commits))
        result = _Train(context, step).run()
    except Unreachable as unreachable:
        holds.wait_for_remote(context, step.changesets, result := unreachable.message.removesuffix("."))
    with write(context.project) as tx:
        operations.end_operation(tx, operation, result)


def check_train(
    context: Context, train: Sequence[Composed], known: CheckRun | None = None
) -> tuple[CheckRun, ...] | checks.Failed:
    """Run the lane's checks on the tip of a train, and return their runs or the first failure."""
    changed = [path for composed in train for path in composed.changed]
    changesets = [composed.changeset for composed in train]
    beneath = context.repository.objects.find(f"{train[0].commit}^") or context.base.commit
    tree = checks.make_tree(context, train[-1].commit, f"a train of {len(train)}", changesets, beneath)
    return checks.run_all(context, tree, checks.list_required(context, "lane", tree, changed, changesets), known)


class _Train:
    """One train on its way through the lane."""

    def __init__(self, context: Context, step: RunTrain) -> None:
        self.context, self.step = context, step
        self.destination = _DESTINATIONS[step.to](context, step)
        self.promotes = self.destination.is_final and context.policy.landing.has_preview

    def run(self) -> str:
        """Merge, test and deliver the train, blame its first failure, and return the operation's result."""
        undo_interrupted_landing(self.context.project)  # The disk may have had no room for that before.
        if not self.destination.prepare():
            return "what it was decided on has changed at the remote"
        if not self.step.under and record_hand_merges(self.context):
            return "some of the preview had been merged by hand"
        train = self._assemble(self.step.changesets)
        passing, runs, failed = self._find_passing_prefix(train)
        if failed and not (passing or failed.run.blameless) and (result := self._retest_without_first(train, failed)):
            return result
        if not (tip := self.destination.deliver(train[:passing], runs)):
            return "did not land"
        if failed and self.promotes:
            self._refuse_promotion(train[passing].changeset, f"{failed.run.name}: {failed.run.detail}")
        elif failed and (fault := assign_blame(self.context, tip, train[passing].changeset, failed)):
            self._set_back(train[passing].changeset, fault)
            if isinstance(fault, Hold) and is_from_policy(self.context, failed.check):
                self._hold_on_broken_base(train[passing + 1 :], tip, failed.check, fault)
        return f"{self.destination.verb} {passing} of {count(len(train), 'changeset')}"

    def _retest_without_first(self, train: list[Composed], failed: checks.Failed) -> str | None:
        """Retest the train without its first changeset, which failed a check.

        If the others pass that check, the base is not at fault: deliver them, then rerun the check with the first
        changeset on top. A second failure sends it back for rework.

        Return the operation's result, or None if the caller must assign blame.
        """
        context, culprit = self.context, train[0].changeset
        if (
            self.promotes
            or not self.destination.is_final
            or not (rest := self._assemble([each.changeset for each in train[1:]]))
        ):
            return None
        if isinstance(runs := self._test(rest), checks.Failed) or failed.run.name not in (run.name for run in runs):
            return None
        if not (tip := self.destination.deliver(rest, runs)):
            return "did not land"
        again = check_merged_onto(context, tip, culprit, failed.check)
        if isinstance(again, Failed) and (
            fault := blame_work(context, context.base.commit, culprit, again, seen_twice=True)
        ):
            self._set_back(culprit, fault)
        return f"landed {len(rest)} of {count(len(train), 'changeset')}"

    def _hold_on_broken_base(self, rest: list[Composed], base: Sha, check: RequiredCheck, hold: Hold) -> None:
        """Hold each remaining changeset that also fails on a broken base, up to the first that does not.

        Each is tried once, by itself. A search for each in turn would cost several times that.
        """
        for composed in rest:
            if not isinstance(check_merged_onto(self.context, base, composed.changeset, check), checks.Failed):
                return
            self._set_back(composed.changeset, hold)

    def _assemble(self, changesets: Sequence[Changeset]) -> list[Composed]:
        """Merge changesets onto the base in order, leaving out those that cannot go in this train."""
        context, base = self.context, self.context.base
        context.control.say("merging the train")
        checkout = self.destination.read_checkout()
        with open_stack(context) as stack:
            train = stack.layers
            for changeset in changesets:
                if missing := self._find_missing_prerequisites(changeset, train):
                    if not train:
                        self._refuse_promotion(changeset, f"it comes after {listing(missing)}")
                    continue
                composed = stack.compose(changeset)
                if isinstance(composed, Rework) or self._has_strayed(composed):
                    if train:  # Behind others it only waits: what it clashes with may yet fail to land.
                        continue
                    self._return_to_gate(changeset, composed)
                elif obstacle := checkout and checkout.obstacle(composed.changed):
                    self._set_back(changeset, make_checkout_hold(obstacle, composed.changed))
                else:
                    train.append(composed)
                    if self.destination.is_final and POLICY_FILE in composed.changed:
                        break  # What follows must be judged by the new policy.
        if train:
            context.repository.protect(train[-1].commit, "checked", base.commit)
        return train

    def _has_strayed(self, composed: Composed) -> bool:
        """Return whether a rename on the target has carried the change to a path that needs the owner's approval.

        Paths that the gate has already seen do not count.
        """
        checked = composed.changeset.checked
        assert checked
        risks = find_path_risks(self.context.policy.review.risk, composed.changed)
        return not (set(composed.protected) <= set(checked.protected) and risks.keys() <= checked.risks.keys())

    def _find_missing_prerequisites(self, changeset: Changeset, train: list[Composed]) -> list[str]:
        """Return the changeset's prerequisites that would not be beneath it.

        A stack or a preview lets a changeset queue before they have landed.
        """
        beneath = {*self.step.under, *(task for composed in train for task in composed.changeset.ids)}
        with self.context.project.ledger.read() as reader:
            return [
                task.id
                for task in map(reader.task, changeset.prerequisites)
                if not task.delivery.landed and task.id not in beneath
            ]

    def _find_passing_prefix(self, train: list[Composed]) -> tuple[int, tuple[CheckRun, ...], checks.Failed | None]:
        """Return the length of the longest prefix that passes, its runs, and how the next changeset failed."""
        results: dict[int, tuple[CheckRun, ...] | checks.Failed] = {}

        def fails(length: int) -> bool:
            results[length] = self._test(train[:length])
            return isinstance(results[length], checks.Failed)

        passing = len(train)
        if train and fails(passing):
            passing = bisect.bisect_left(range(1, len(train)), True, key=fails)
        runs, failed = results.get(passing), results.get(passing + 1)
        return passing, runs if isinstance(runs, tuple) else (), failed if isinstance(failed, checks.Failed) else None

    def _test(self, train: list[Composed]) -> tuple[CheckRun, ...] | checks.Failed:
        return check_train(self.context, train, self.step.failed)

    def _return_to_gate(self, changeset: Changeset, composed: Composed | Rework) -> None:
        """Void a changeset's checks, or refuse its promotion, because it no longer merges as it did.

        The gate finds the same conflict or stray path on this base, and knows whom to tell. One that has only lost a
        race goes straight to its repair, since a return to the gate counts against a limit.
        """
        why = f"it no longer merges as it did onto {self.context.base.target}"
        if self.promotes:
            findings = [*composed.findings.values()] if isinstance(composed, Rework) else []
            self._refuse_promotion(changeset, findings[0][0].text if findings else why)
        elif isinstance(composed, Rework) and not composed.charge:
            self._set_back(changeset, composed)
        else:
            self._record_if_queued(changeset, ev.ChecksVoided(tasks=changeset.ids, why=why))

    def _refuse_promotion(self, changeset: Changeset, why: str) -> None:
        """Record why a changeset cannot be promoted, if this train is a promotion.

        No builder is blamed: the changeset may only need what is beneath it in the preview, which is tested by itself.
        """
        if self.promotes:
            self._record_if_queued(changeset, ev.PromotionRefused(tasks=changeset.ids, why=why))

    def _record_if_queued(self, changeset: Changeset, event: ev.Event) -> None:
        with write(self.context.project) as tx:
            if operations.is_still_queued(tx, changeset):
                tx.append(event)

    def _set_back(self, changeset: Changeset, cause: Rework | Hold) -> None:
        if self.promotes and isinstance(cause, Hold):
            self._refuse_promotion(changeset, cause.reason)
            return
        with write(self.context.project) as tx:
            if operations.is_still_queued(tx, changeset):
                record_setback(tx, changeset.ids, cause, self.context.policy)


def look_ahead(context: Context, operation: Operation, step: LookAhead) -> None:
    """Test the next train on top of the one in flight, and record only its checks."""
    context.project.obtain(*(commit for each in (*step.behind, *step.changesets) for commit in each.commits))
    train = [composed for composed in _merge_both_trains(context, step) if composed.changeset in step.changesets]
    outcome = check_train(context, train) if train else ()
    with write(context.project) as tx:
        if isinstance(outcome, Failed):
            operations.end_operation(tx, operation, "did not pass", outcome.run)
        else:
            operations.end_operation(
                tx, operation, f"tested {len(train)} of {count(len(step.changesets), 'changeset')}"
            )


def _merge_both_trains(context: Context, step: LookAhead) -> list[Composed]:
    """Merge both trains as the lane would: skip what does not merge, and stop after a new policy."""
    context.control.say("merging the next train")
    skipped: set[TaskId] = set()
    with open_stack(context) as stack:
        for changeset in (*step.behind, *step.changesets):
            composed = stack.compose(changeset) if skipped.isdisjoint(changeset.prerequisites) else None
            if not isinstance(composed, Composed):
                skipped.update(changeset.ids)
                continue
            stack.layers.append(composed)
            if POLICY_FILE in composed.changed and not context.policy.landing.has_preview:
                break
    return stack.layers
