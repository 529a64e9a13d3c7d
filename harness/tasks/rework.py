"""Sends back, holds or parks work that cannot go forward. Retries count against limits in the ledger."""

import re
from collections.abc import Sequence

from harness.ledger.ledger import Writer
from harness.model.base.causes import BuilderAsked, PullProblem
from harness.model.base.fields import match_paths
from harness.model.base.ids import TaskId
from harness.model.base.text import count, one_line, sanitize, tail, truncate
from harness.model.config.policy import Limits, Policy
from harness.model.records.events import FailureCounted, FindingsRaised, QuestionLapsed, TaskAsked, TaskHeld
from harness.model.records.work import Finding, Operation
from harness.model.tasks.task import Charge, Hold, Question, Rework, Task
from harness.tasks import delivery


def record_setback(tx: Writer, tasks: Sequence[TaskId], cause: Rework | Hold, policy: Policy) -> None:
    """Put the tasks on hold or send them back for repair, as the cause says."""
    if isinstance(cause, Hold):
        tx.append(TaskHeld(tasks=tuple(tasks), hold=cause))
    else:
        send_back(tx, cause, policy)


def send_back(tx: Writer, rework: Rework, policy: Policy) -> None:
    """Give each task another round with its findings, or park it if it has no repairs left."""
    for task_id, findings in rework.findings.items():
        task = tx.task(task_id)
        charge = rework.charge
        spent = charge and getattr(task.counters, charge) >= getattr(policy.limits, charge)
        tx.append(FindingsRaised(tasks=(task_id,), findings=tuple(findings), charge=None if spent else charge))
        if spent:
            reason = f"out of repairs after {count(task.history.round, 'round')}: {one_line(findings[0].text)}"
            question = Question(kind="repairs", reason=reason, next=_suggest_way_on(task, findings[0], charge))
            for_planner = bool(policy.roles.plan and not task.replan.planned)
            said = describe_account(tx.task(task_id))
            evidence = _format_findings(findings) + (f"\nIts builder said: {said}" if said else "")
            question = question.but(evidence=evidence, for_planner=for_planner)
            tx.append(TaskAsked(tasks=(task_id,), question=question))


def _suggest_way_on(task: Task, finding: Finding, charge: Charge | None) -> str:
    """Return the command for a task that is out of repairs.

    A bare retry helps only if other work was the cause, and no advice helps a builder that needs other paths.
    """
    if charge == "conflict_repairs":
        return f"harness retry {task.id}"
    is_outside_paths = finding.source == "scope" and finding.path and not match_paths(task.spec.paths, [finding.path])
    candidate = task.build.candidate
    said = " ".join(filter(None, [candidate.summary, *candidate.not_done])) if candidate else ""
    named = re.findall(r"[\w.-]+(?:/[\w.-]*\w)+", said)
    is_wanted_outside = re.search(r"(?i)\b(outside|allowed)\b.*\bpaths?\b", said) or set(named) - set(
        match_paths(task.spec.paths, named)
    )
    if task.spec.paths and (is_outside_paths or is_wanted_outside):
        return f"harness edit {task.id}"
    return f"harness retry {task.id} --why ADVICE"


def describe_account(task: Task) -> str | None:
    """Return the builder's own account of its last candidate. A round with none has that in its finding."""
    candidate = task.build.candidate
    if not candidate or any(finding.source == "attempt" for finding in task.build.findings[:1]):
        return None
    rest = (each for each in candidate.not_done if each not in (candidate.summary or ""))
    return one_line(" ".join(filter(None, [candidate.summary, *rest])), 1500) or None


def count_failure(tx: Writer, tasks: Sequence[TaskId], detail: str, limits: Limits) -> None:
    """Count a failure that says nothing about the work, and so spends no repair. Park the tasks at the limit."""
    failures = max(tx.task(task).counters.failures for task in tasks)
    if failures >= limits.retries:
        park(tx, tasks, f"gave up after {count(failures + 1, 'attempt')}: {detail}")
    else:
        tx.append(FailureCounted(tasks=tuple(tasks), detail=one_line(detail, 1000)))


def park(tx: Writer, tasks: Sequence[TaskId], reason: str, cause: PullProblem | None = None) -> None:
    """Stop the tasks until the owner retries them."""
    question = Question(kind="failures", reason=one_line(reason, 500), next=f"harness retry {tasks[0]}", cause=cause)
    tx.append(TaskAsked(tasks=tuple(tasks), question=question))


def record_question(tx: Writer, attempt: Operation, asked: str, summary: str | None, policy: Policy) -> None:
    """Record the question that a builder stopped for.

    If it was put to another task, that task's agent is asked first.
    """
    assert attempt.agent
    task, asked = tx.task(attempt.tasks[0]), sanitize(asked)
    said = sanitize(tail(summary, 1500)) if summary and sanitize(summary).strip() != asked else None
    sent = [m for m in tx.memory.messages_from(task.id) if m.sender.attempt == attempt.id and m.kind != "answer"]
    waiting = [message for message in sent if message.wants_an_answer]
    unseen = [m for m in tx.memory.messages_to(task.id) if not m.read and m.answers in {each.id for each in sent}]
    asked = " ".join([asked, *(f"(It had asked: {m.text})" for m in waiting if m.text not in asked)])
    evidence = "\n".join(filter(None, [said, *(tail(message.evidence or "", 1500) for message in waiting)]))
    cause = BuilderAsked(text=truncate(asked.strip(), 8000))
    reason, next = f"{attempt.agent.name} asks: {cause.text}", f"harness answer {task.id} TEXT"
    question = Question(kind="builder", reason=reason, next=next, evidence=evidence or None, cause=cause)
    to = waiting[-1].to if waiting and all(message.to for message in waiting) else None
    if (to or (unseen and not waiting)) and task.counters.questions < policy.limits.questions:
        theirs = [builder.name for builder in tx.task(to).history.builders] if to else []
        question = question.but(for_planner=True, answerers=tuple(dict.fromkeys((*theirs, *policy.roles.build))))
    if to or unseen:
        question = question.but(message=(waiting or unseen)[-1].id)
    tx.append(TaskAsked(tasks=(task.id,), question=question))
    if question.for_planner and not to:
        tx.append(QuestionLapsed(tasks=(task.id,), why="it has an answer that it has not seen"))
    for message in (each for each in waiting if not each.to):
        delivery.close(tx, message)  # It is part of the question, and the owner is asked once.


def _format_findings(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings[:5]:
        place = f" at {finding.place}" if finding.place else ""
        lines += [f"{finding.source}{place}: {one_line(finding.text, 600)}", tail(finding.output or "", 600)]
    return "\n".join(filter(None, lines))
