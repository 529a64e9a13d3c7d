"""What happens when work does not go forward. Every path here counts against a bound in the ledger."""

from collections.abc import Sequence

from harness.board import mail
from harness.core.events import FailureCounted, FindingsRaised, QuestionLapsed, TaskAsked, TaskHeld
from harness.core.ids import TaskId
from harness.core.policy import Limits, Policy
from harness.core.records import Finding, Operation
from harness.core.task import Hold, Question, Setback
from harness.core.text import count, harmless, one_line, tail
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


def ask(tx: Writer, attempt: Operation, asked: str, summary: str | None, policy: Policy) -> None:
    """A builder has stopped for an answer. If it put the question to another task, that task's agent is asked first."""
    assert attempt.agent
    task, asked = tx.task(attempt.tasks[0]), harmless(asked)
    said = harmless(tail(summary, 1500)) if summary and harmless(summary).strip() != asked else None
    reason = f"{attempt.agent.name} asks: {one_line(asked, 4000)}"
    question = Question(kind="builder", reason=reason, next=f"harness answer {task.id} TEXT", evidence=said)
    sent = [m for m in tx.memory.messages_from(task.id) if m.sender.attempt == attempt.id]
    sent = sorted((m for m in sent if m.kind in ("question", "blocker")), key=lambda message: message.open)
    last = sent[-1] if sent else None
    if last and (last.to or not last.open) and task.questions < policy.limits.questions:
        theirs = [builder.name for builder in tx.task(last.to).builders] if last.to else []
        question = question.but(for_planner=True, answerers=tuple(dict.fromkeys((*theirs, *policy.roles.build))))
    tx.append(TaskAsked(tasks=(task.id,), question=question.but(message=last and last.id)))
    if last and not last.open and question.for_planner:
        tx.append(QuestionLapsed(tasks=(task.id,), why=f"{last.id} was answered while it worked"))
    elif last and not last.to:
        mail.close(tx, last)  # The owner is asked once.


def _evidence(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings[:5]:
        place = f" at {finding.path}{f':{finding.line}' if finding.line else ''}" if finding.path else ""
        lines += [f"{finding.source}{place}: {one_line(finding.text, 600)}", tail(finding.output or "", 600)]
    return "\n".join(filter(None, lines))
