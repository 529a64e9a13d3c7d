"""Has a planning agent look once at a task that is out of repairs, to rebrief, split or escalate it."""

import itertools
import math
from dataclasses import replace

from harness.agents.adapters.protocol import Failure
from harness.agents.attempts import agent
from harness.agents.attempts.briefs import make_plan_brief
from harness.agents.attempts.ending import end_attempt, record_failure
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.workspaces import review_workspace
from harness.ledger.ledger import Writer
from harness.model.base.ids import TaskId
from harness.model.base.text import one_line, quoted, sanitize, tail
from harness.model.config.plan import Budget
from harness.model.config.policy import Limits
from harness.model.records import events as ev
from harness.model.records.reports import PlanReport
from harness.model.records.spend import Spend
from harness.model.records.work import Operation
from harness.model.scheduling.grants import get_task_caps
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.task import Task
from harness.project.workspace.context import Context
from harness.tasks import operations
from harness.tasks.writes import write

_ONLY_FOR_THE_WHOLE = {"covers": (), "deliverables": (), "check": (), "issue": None, "message": None}
"""The fields that a part does not take from its task."""


def run_replan(context: Context, operation: Operation, changeset: Changeset) -> None:
    task = changeset.task(operation.tasks[0])
    with context.project.ledger.read() as reader:
        events = reader.events(task.id)
    findings = [finding for event in events if isinstance(event, ev.FindingsRaised) for finding in event.findings]
    with review_workspace(context, operation, task.build.work_commit or context.base.commit) as workspace:
        collect_plan(
            context, agent.launch_agent(workspace, operation, make_plan_brief(context, task, changeset, findings))
        )


def collect_plan(context: Context, operation: Operation) -> None:
    """Wait for the planning agent, and carry out its decision."""
    _, reading = agent.collect(context, operation)
    report, limits = parse_answer(reading, PlanReport), context.policy.limits
    with write(context.project) as tx:
        is_wanted = operations.is_still_wanted(tx, operation)
        if isinstance(report, Failure):
            end_attempt(tx, operation, reading, report.detail)
        else:
            end_attempt(tx, operation, replace(reading, summary=report.advice), report.decision)
        if is_wanted:
            task = tx.task(operation.tasks[0])
            if isinstance(report, PlanReport):
                _apply_decision(tx, task, report, limits)
            elif report.kind in ("work", "setup") or (
                report.kind == "died" and task.counters.failures >= limits.retries
            ):
                _escalate(tx, task, f"It came to nothing: {report.detail}")
            else:
                record_failure(tx, operation, report, limits)


def _apply_decision(tx: Writer, task: Task, report: PlanReport, limits: Limits) -> None:
    replanned = ev.TaskReplanned(tasks=(task.id,), decision=report.decision, advice=sanitize(tail(report.advice)))
    if report.decision == "escalate" or get_task_caps(task.spec, limits).reached_by(task.counters.spent):
        _escalate(tx, task, replanned.advice)
    else:
        tx.append(_split_task(tx, task, report, replanned, limits) if report.decision == "split" else replanned)


def _escalate(tx: Writer, task: Task, advice: str) -> None:
    assert task.question
    evidence = f"From the planning agent: {tail(advice, 1500)}\n{task.question.evidence or ''}".strip()
    tx.append(ev.TaskReplanned(tasks=(task.id,), decision="escalate", advice=advice))
    tx.append(ev.TaskAsked(tasks=(task.id,), question=task.question.but(for_planner=False, evidence=evidence)))


def _split_task(
    tx: Writer, task: Task, report: PlanReport, replanned: ev.TaskReplanned, limits: Limits
) -> ev.TaskReplanned:
    """Add a task for each part, and return the event that records the split.

    Each part has the task's own grant, and an equal share of what is left of its budget.
    """
    parts = report.parts or ()
    left = get_task_caps(task.spec, limits).less(task.counters.spent).given
    share = {unit: amount / (len(parts) + 1) for unit, amount in left.items()}
    budget = Budget(
        usd=share.get("usd"),
        tokens=math.ceil(share["tokens"]) if "tokens" in share else None,
        time=share.get("seconds"),
    )
    names = (TaskId(f"{task.id[:56]}-part{number}") for number in itertools.count(1))
    added: list[TaskId] = []
    for part, id in zip(parts, (name for name in names if not tx.find_task(name)), strict=False):
        brief = f"{part.brief}\n\n{_quote_parent_task(task)}".strip()
        spec = task.spec.but(id=id, title=one_line(part.title), brief=brief, criteria=part.criteria, budget=budget)
        spec = spec.but(**_ONLY_FOR_THE_WHOLE, after=tuple(added[-1:]) or task.spec.after)
        tx.append(ev.TaskAdded(tasks=(id,), spec=spec, part_of=task.id))
        added.append(id)
    each = Spend(usd=budget.usd or 0, tokens=budget.tokens or 0, seconds=budget.time or 0)
    return replanned.but(parts=tuple(added), handed_on=Spend().plus(each, len(added)))


def _quote_parent_task(task: Task) -> str:
    """Quote the owner's own words for the task, which bind a part as they bind the whole."""
    words = [task.spec.title, task.spec.brief, *task.history.notes]
    words += [
        f'Asked "{one_line(each.question, 1000)}", the owner answered: {each.answer}' for each in task.history.answers
    ]
    lead = (
        "A planning agent split this off from the task below. Do only this part, within whatever limits that task sets."
    )
    return lead + "\n\n" + quoted("\n\n".join(filter(None, words)))
