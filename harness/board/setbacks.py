"""What happens when work does not go forward. Every path here counts against a bound in the ledger."""

from collections.abc import Sequence

from harness.core.events import FailureCounted, FindingsRaised, TaskAsked, TaskHeld
from harness.core.ids import TaskId
from harness.core.policy import Limits, Policy
from harness.core.records import Actor, Finding
from harness.core.task import Hold, Question, Setback
from harness.core.text import count, one_line, tail
from harness.ledger.ledger import Writer


def set_back(tx: Writer, tasks: Sequence[TaskId], cause: Setback | Hold, policy: Policy) -> None:
    if isinstance(cause, Hold):
        tx.append(TaskHeld(tasks=tuple(tasks), hold=cause))
    else:
        send_back(tx, cause, policy)


def send_back(tx: Writer, setback: Setback, policy: Policy) -> None:
    """Each task gets another round with its findings, or is parked if it has had them all."""
    for task_id, findings in setback.findings.items():
        task = tx.task(task_id)
        spent = getattr(task, setback.charge) >= getattr(policy.limits, setback.charge)
        tx.append(FindingsRaised(tasks=(task_id,), findings=tuple(findings), charge=None if spent else setback.charge))
        if spent:
            reason = f"out of repairs after {count(task.round, 'round')}: {one_line(findings[0].text)}"
            question = Question(kind="repairs", reason=reason, next=f"harness retry {task_id}")
            question = question.but(
                evidence=_evidence(findings), for_planner=bool(policy.roles.plan and not task.planned)
            )
            tx.append(TaskAsked(tasks=(task_id,), question=question))


def count_failure(tx: Writer, tasks: Sequence[TaskId], detail: str, limits: Limits) -> None:
    """For a failure that says nothing about the work, and so spends no repair."""
    failures = max(tx.task(task).failures for task in tasks)
    if failures >= limits.retries:
        park(tx, tasks, f"gave up after {count(failures + 1, 'attempt')}: {detail}")
    else:
        tx.append(FailureCounted(tasks=tuple(tasks), detail=one_line(detail, 1000)))


def park(tx: Writer, tasks: Sequence[TaskId], reason: str) -> None:
    question = Question(kind="failures", reason=one_line(reason, 500), next=f"harness retry {tasks[0]}")
    tx.append(TaskAsked(tasks=tuple(tasks), question=question))


def ask(tx: Writer, task: TaskId, builder: Actor, asked: str, summary: str | None) -> None:
    said = tail(summary, 1500) if summary and summary.strip() != asked else None
    reason = f"{builder.name} asks: {one_line(asked, 4000)}"
    question = Question(kind="builder", reason=reason, next=f"harness answer {task} TEXT", evidence=said)
    tx.append(TaskAsked(tasks=(task,), question=question))


def _evidence(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings[:5]:
        place = f" at {finding.path}{f':{finding.line}' if finding.line else ''}" if finding.path else ""
        lines += [f"{finding.source}{place}: {one_line(finding.text, 600)}", tail(finding.output or "", 600)]
    return "\n".join(filter(None, lines))
