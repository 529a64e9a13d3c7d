"""The second half of the gate: one reviewer's verdict on the very tree that passed its checks."""

from dataclasses import replace

from harness.agents.protocol import Failure, Reading
from harness.attempts import agent
from harness.attempts.package import review_brief
from harness.attempts.reading import answer_in
from harness.board import operations
from harness.board.writes import write
from harness.core import verdicts
from harness.core.events import ReviewRecorded
from harness.core.records import Operation, Review
from harness.core.reports import ReviewReport
from harness.core.task import Changeset
from harness.workspace.context import Context


def review(context: Context, operation: Operation, changeset: Changeset) -> None:
    assert changeset.checked
    with agent.reading_room(context, operation, changeset.checked.commit) as workspace:
        brief = review_brief(context, changeset, changeset.checked)
        operation, job, stdin = agent.announce(workspace, operation, brief)
        agent.start(workspace, job, stdin)
        collect_review(context, operation)


def collect_review(context: Context, operation: Operation) -> None:
    _, reading = agent.collect(context, operation)
    outcome = _verdict(operation, reading)
    with write(context.project) as tx:
        if isinstance(outcome, Review):
            tx.append(ReviewRecorded(tasks=operation.tasks, review=outcome))
            agent.end(tx, operation, replace(reading, summary=outcome.summary), outcome.verdict)
            return
        if operations.still_wanted(tx, operation):
            agent.record_failure(tx, operation, outcome, context.policy.limits)
        agent.end(tx, operation, reading, outcome.detail)


def _verdict(operation: Operation, reading: Reading) -> Review | Failure:
    assert operation.subject and operation.launch
    if isinstance(report := answer_in(reading, ReviewReport), Failure):
        return report
    return Review(
        subject=operation.subject,
        reviewer=agent.agent_of(operation),
        verdict=verdicts.verdict_of(report),
        summary=report.summary,
        findings=verdicts.findings_of(report),
        attempt=operation.id,
        package=operation.launch.package,
        containment=operation.launch.containment,
        model=reading.usage.model,
    )
