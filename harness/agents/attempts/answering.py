"""Has an agent answer, on behalf of one task, another task's builder. If it cannot, the owner is asked."""

from dataclasses import replace

from harness.agents.adapters.protocol import Failure
from harness.agents.attempts import agent
from harness.agents.attempts.briefs import make_assignment, make_bare_brief
from harness.agents.attempts.ending import end_attempt, record_failure
from harness.agents.attempts.results import parse_answer
from harness.agents.attempts.workspaces import review_workspace
from harness.model.base.text import sanitize
from harness.model.memory.authors import Author
from harness.model.records.events import TaskAsked
from harness.model.records.reports import AnswerReport
from harness.model.records.work import Operation
from harness.model.tasks.changeset import Changeset
from harness.project.workspace.context import Context
from harness.tasks import delivery, operations
from harness.tasks.writes import write


def run_answer(context: Context, operation: Operation, changeset: Changeset) -> None:
    """Run an agent on the question that the operation's task has put to another task."""
    question = changeset.task(operation.tasks[0]).question
    assert question and question.message
    with context.project.ledger.read() as reader:
        message = reader.memory.message(question.message)
        asked = reader.task(message.to or "")
        contracts = tuple(reader.contracts_of(asked.id))
    commit = asked.build.work.commit if asked.build.work and not asked.delivery.landed else context.base.commit
    brief = make_bare_brief(context, "plan").but(
        purpose="answer",
        tasks=(make_assignment(asked),),
        contracts=contracts,
        message=message,
        request=question.asked,
    )
    with review_workspace(context, operation, commit) as workspace:
        collect_answer(context, agent.launch_agent(workspace, operation, brief))


def collect_answer(context: Context, operation: Operation) -> None:
    """Wait for the answering agent, and deliver its answer or pass the question to the owner."""
    _, reading = agent.collect(context, operation)
    report, message = parse_answer(reading, AnswerReport), agent.read_brief(context).message
    assert message
    text = sanitize(report.answer or "").strip() if isinstance(report, AnswerReport) else ""
    result = report.detail if isinstance(report, Failure) else "answered" if text else "it is for the owner to say"
    with write(context.project) as tx:
        is_wanted = operations.is_still_wanted(tx, operation)
        end_attempt(tx, operation, replace(reading, summary=text), result)
        question = tx.task(operation.tasks[0]).question
        if not (question and question.message == message.id and is_wanted):
            return
        if text:
            author = Author(kind="agent", name=agent.agent_of(operation).name, task=message.to, attempt=operation.id)
            delivery.reply(tx, tx.memory.message(message.id), author, text)
            delivery.withdraw_questions(tx, operation.tasks[0], message.to)
        elif isinstance(report, Failure) and report.kind in ("stopped", "outage", "account"):
            record_failure(tx, operation, report, context.policy.limits)
        else:
            evidence = f"An agent was asked for {message.to}: {result}\n{question.evidence or ''}".strip()
            tx.append(TaskAsked(tasks=operation.tasks, question=question.but(for_planner=False, evidence=evidence)))
