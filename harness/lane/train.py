"""One train: merge the queued changesets in order, test them once, and land the longest run that passes."""

import bisect
from collections.abc import Sequence

from harness.board import operations
from harness.board.setbacks import set_back
from harness.board.writes import write
from harness.core.events import ChecksVoided
from harness.core.ids import POLICY_FILE
from harness.core.records import CheckRun, Operation
from harness.core.task import Changeset, Hold, Setback
from harness.core.text import count
from harness.gate import checks
from harness.gate.blame import blame
from harness.gate.compose import Composed, compose
from harness.git.merge import merger
from harness.git.target import Surroundings
from harness.lane.holds import hold_for
from harness.lane.landing import land
from harness.workspace.context import Context


def run_train(context: Context, operation: Operation, changesets: Sequence[Changeset]) -> None:
    """Whatever it neither lands nor sends back stays queued for the next train."""
    train = _assemble(context, changesets)
    result = _test_and_land(context, train) if train else "nothing could be merged"
    with write(context.project) as tx:
        operations.end(tx, operation, result)


def _assemble(context: Context, changesets: Sequence[Changeset]) -> list[Composed]:
    context.control.say("merging the train")
    train: list[Composed] = []
    base = context.base.commit
    surroundings = Surroundings(context.repository, context.base.target)
    with merger(context.repository, context.project.worktrees, base) as merge:
        for changeset in changesets:
            assert changeset.checked
            composed = compose(context, merge, train[-1].commit if train else base, changeset)
            if isinstance(composed, Setback) or not set(composed.protected) <= set(changeset.checked.protected):
                # Behind others it only waits: what it clashes with may yet fail to land.
                if not train:
                    _return_to_gate(context, changeset)
            elif obstacle := surroundings.obstacle(composed.changed):
                _set_back(context, changeset, hold_for(obstacle, composed.changed))
            else:
                train.append(composed)
                if POLICY_FILE in composed.changed:
                    break  # What follows must be judged by the new policy.
    return train


def _test_and_land(context: Context, train: list[Composed]) -> str:
    results: dict[int, tuple[CheckRun, ...] | checks.Failed] = {}

    def fails(length: int) -> bool:
        results[length] = _test(context, train[:length])
        return isinstance(results[length], checks.Failed)

    passing = len(train)
    if fails(passing):
        passing = bisect.bisect_left(range(1, len(train)), True, key=fails)
    base = context.base.commit
    if isinstance(runs := results.get(passing), tuple):
        if not (landed := land(context, train[:passing], runs)):
            return "did not land"
        base = landed
    if isinstance(failed := results.get(passing + 1), checks.Failed):
        culprit = train[passing].changeset
        _set_back(context, culprit, blame(context, base, culprit, failed))
    return f"landed {passing} of {count(len(train), 'changeset')}"


def _test(context: Context, train: list[Composed]) -> tuple[CheckRun, ...] | checks.Failed:
    changed = [path for composed in train for path in composed.changed]
    contracts = [contract for composed in train for contract in composed.changeset.contracts]
    tasks = tuple(task for composed in train for task in composed.changeset.ids)
    tree = checks.Tree(train[-1].commit, f"a train of {len(train)}", tasks)
    return checks.run_all(context, tree, checks.owed(context, "lane", changed, contracts))


def _return_to_gate(context: Context, changeset: Changeset) -> None:
    """The gate finds the same conflict or stray path on this base, and knows whom to tell."""
    with write(context.project) as tx:
        if operations.still_queued(tx, changeset):
            tx.append(
                ChecksVoided(tasks=changeset.ids, why=f"it no longer merges as it did onto {context.base.target}")
            )


def _set_back(context: Context, changeset: Changeset, cause: Setback | Hold) -> None:
    with write(context.project) as tx:
        if operations.still_queued(tx, changeset):
            set_back(tx, changeset.ids, cause, context.policy.limits)
