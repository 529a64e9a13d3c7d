"""Tests the next train on top of the one in flight. All that it leaves is the record of its checks."""

from harness.gate.checks import Failed
from harness.gate.compose import Composed, compose
from harness.lane.train import run_checks
from harness.model.base.ids import POLICY_FILE
from harness.model.base.text import count
from harness.model.records.work import Operation
from harness.model.scheduling.steps import LookAhead
from harness.project.workspace.context import Context
from harness.system.git.merge import merger
from harness.tasks import operations
from harness.tasks.writes import write


def look_ahead(context: Context, operation: Operation, step: LookAhead) -> None:
    context.project.obtain(*(commit for each in (*step.behind, *step.changesets) for commit in each.commits))
    train = [composed for composed in _merged(context, step) if composed.changeset in step.changesets]
    outcome = run_checks(context, train) if train else ()
    with write(context.project) as tx:
        if isinstance(outcome, Failed):
            operations.end(tx, operation, "did not pass", outcome.run)
        else:
            operations.end(tx, operation, f"tested {len(train)} of {count(len(step.changesets), 'changeset')}")


def _merged(context: Context, step: LookAhead) -> list[Composed]:
    """As the two trains would: what does not merge is passed over, and a new policy ends a train."""
    context.control.say("merging the next train")
    line: list[Composed] = []
    with merger(context.repository, context.project.worktrees, context.base.commit) as merge:
        for changeset in (*step.behind, *step.changesets):
            composed = compose(context, merge, line[-1].commit if line else context.base.commit, changeset)
            if isinstance(composed, Composed):
                line.append(composed)
                if POLICY_FILE in composed.changed and context.policy.land != "branch":
                    break
    return line
