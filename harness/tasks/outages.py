"""Sets an agent aside when its provider fails, and takes it back."""

from harness.ledger.ledger import Writer
from harness.model.base.text import count, one_line
from harness.model.config.policy import Limits, require_agent
from harness.model.records import events as ev
from harness.model.records.availability import Availability, compute_retry_time
from harness.model.records.work import Operation
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.rework import park
from harness.tasks.writes import write


def record_outage(
    tx: Writer, attempt: Operation, detail: str, limits: Limits, *, resets_at: float | None, needs_owner: bool
) -> None:
    """Set the attempt's agent aside because its provider failed, and free its tasks for another agent."""
    assert attempt.agent
    name, record = attempt.agent.name, tx.availability().get(attempt.agent.name, Availability())
    # Attempts that were already running meet the same outage, which counts once.
    if not record.down and (needs_owner or attempt.started_at >= record.failed_at):
        until = None if needs_owner else compute_retry_time(record.outages, limits, tx.now, resets_at)
        reason = detail if until or needs_owner else f"{count(record.outages + 1, 'outage')} in a row: {detail}"
        tx.append(ev.AgentSetAside(agent=name, reason=one_line(reason, 500), until=until))
    # Only a task that itself brings the errors on can meet this many without any agent going down.
    if (met := max(tx.task(task).counters.outages for task in attempt.tasks)) > 3 * (limits.outages + 1):
        park(tx, attempt.tasks, f"gave up after {count(met + 1, 'outage')}: {name}: {detail}")
    else:
        tx.append(ev.OutageMet(tasks=attempt.tasks, detail=one_line(f"{name}: {detail}", 1000)))


def retry_agent(project: Project, name: str) -> None:
    """Make an agent that was set aside available again."""
    require_owner("retry an agent")
    require_agent(project.base().policy, name)
    with write(project) as tx:
        tx.append(ev.AgentTakenBack(agent=name))
