"""The second half of the gate: one reviewer's verdict on the very tree that passed its checks."""

from dataclasses import replace

from harness.agents.protocol import Failure, Reading
from harness.attempts import agent
from harness.attempts.package import review_brief
from harness.board import operations
from harness.board.writes import write
from harness.core import documents, verdicts
from harness.core.errors import BadInput
from harness.core.events import ReviewRecorded
from harness.core.records import Operation, Review
from harness.core.reports import ReviewReport
from harness.core.task import Changeset
from harness.workspace.context import Context
from harness.workspace.workspace import pooled


def review(context: Context, operation: Operation, changeset: Changeset) -> None:
    assert changeset.checked
    with pooled(context, "review") as workspace:
        if agent.agent_of(operation).kind == "command":
            workspace.prepare(changeset.checked.commit)
        else:  # The built-in agents review read-only, and have no use for set-up or for the owner's secrets.
            workspace.worktree.reset(changeset.checked.commit)
        brief = review_brief(context, changeset, changeset.checked)
        operation, job, stdin = agent.announce(workspace, operation, brief)
        agent.start(workspace, job, stdin)
        collect_review(context, operation)


def collect_review(context: Context, operation: Operation) -> None:
    _, reading = agent.collect(context, operation)
    outcome = reading.failure or _verdict(operation, reading)
    with write(context.project) as tx:
        if isinstance(outcome, Review):
            tx.append(ReviewRecorded(tasks=operation.tasks, review=outcome))
            agent.end(tx, operation, replace(reading, summary=outcome.summary), outcome.verdict)
            return
        if operations.still_wanted(tx, operation):
            agent.record_failure(tx, operation, outcome, context.policy.limits)
        agent.end(tx, operation, reading, outcome.detail)


def _verdict(operation: Operation, reading: Reading) -> Review | Failure:
    """Neither vendor guarantees that a verdict arrives, or that it fits the schema it was given."""
    assert operation.subject and operation.launch
    if reading.verdict is None:
        return Failure("work", "it gave no verdict")
    try:
        written = documents.parse(reading.verdict.encode(errors="replace"), "verdict.json", "review")
        report = documents.validate(ReviewReport, written, "verdict.json", "review")
    except BadInput as error:
        return Failure("work", f"its verdict is malformed: {error.message.removeprefix('verdict.json: ')}")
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
