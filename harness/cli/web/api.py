"""Defines what the dashboard shows, and the decisions that it carries out.

Each view is a page at its path, and JSON at the same path under `/api/v1`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from harness.agents import roster
from harness.agents.attempts.task_details import TaskDetails, describe_task
from harness.gate import contract_actions
from harness.lane.receipts import listing
from harness.lane.receipts.judging import Verdict
from harness.lane.receipts.verifying import find_receipt
from harness.ledger.status import HostStatus, TaskStatus, read_status
from harness.memory import lessons, messages, rollup, search
from harness.memory.callers import OWNER
from harness.model.base.errors import BadInput
from harness.model.base.fields import Model, Written
from harness.model.base.ids import TaskId
from harness.model.records import spend
from harness.model.records.receipt import Statement
from harness.model.tasks import costs
from harness.model.tasks.decisions import Seen
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks import alerts, budget, decisions, delivery, records, steering
from harness.tasks.decisions import find_last_decision, undo_decision
from harness.tasks.inbox import Inbox, read_inbox
from harness.tasks.listing import Listing, list_tasks
from harness.tasks.report import Report, read_expenses, read_report
from harness.tasks.timeline import Timeline, read_timeline
from harness.tools.design.report import Designs, report_designs

_FACTS = 50
"""On one page."""


class Params(Model):
    """The parameters in a request's path and query."""

    model_config = ConfigDict(extra="ignore")
    id: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = ""
    page: Annotated[int, Field(ge=1)] = 1
    q: Annotated[str, Field(max_length=1000)] = ""
    state: State | None = None
    attempt: str | None = None
    since: Annotated[str, Field(max_length=100)] | None = None
    start: Annotated[float, Field(ge=0, lt=2**34)] | None = None
    end: Annotated[float, Field(ge=0, lt=2**34)] | None = None


@dataclass(frozen=True)
class Receipt:
    verdict: Verdict
    statement: Statement
    reversals: list[str]
    """A sentence for each of its tasks that has been undone since, or that the target has lost."""


@dataclass(frozen=True)
class Memory:
    found: search.Found
    handoffs: list[rollup.Scope]
    lessons: list[lessons.LessonReport]
    has_more: bool
    """The next page has further facts."""


@dataclass(frozen=True)
class Spend:
    budget: budget.BudgetReport
    agents: list[roster.AgentReport]
    costliest: list[TaskStatus]
    by_task: dict[str, spend.Spend]
    """What each of the costliest was charged."""
    total: spend.Spend
    """Over all time. The agents' records add up to it."""


@dataclass(frozen=True)
class Hosts:
    hosts: list[HostStatus]


def _read_receipt(project: Project, params: Params) -> Receipt:
    verdict, receipt = find_receipt(project, params.id)
    return Receipt(verdict, receipt.statement, listing.list_reversals(project, verdict.receipt))


def _read_memory(project: Project, words: str, page: int) -> Memory:
    end = page * _FACTS
    found = search.search(project, OWNER, words, search.Filter(), end + 1)
    shown = search.Found(found.facts[end - _FACTS : end], found.notes)
    return Memory(shown, rollup.roll_up(project).scopes[:30], lessons.report(project).lessons, len(found.facts) > end)


def _read_spend(project: Project, _: Params) -> Spend:
    agents, costliest = roster.report_agents(project), records.find_costliest_tasks(project)
    by_task = costs.add_up_tasks(read_expenses(project))
    charged = {task.id: by_task[TaskId(task.id)] for task in costliest}
    return Spend(budget.report_budget(project), agents.agents, costliest, charged, agents.total)


@dataclass(frozen=True)
class View:
    path: str
    name: str
    """The name of its template and of its schema."""
    returns: type
    read: Callable[[Project, Params], Any]


VIEWS = (
    View("/report", "report", Report, lambda project, p: read_report(project, p.since, p.page)),
    View("/inbox", "inbox", Inbox, lambda project, p: read_inbox(project, p.page)),
    View("/board", "board", Listing, lambda project, p: list_tasks(project, p.state, p.q, p.page)),
    View("/timeline", "timeline", Timeline, lambda project, p: read_timeline(project, p.page, p.start, p.end)),
    View("/tasks/{id}", "task", TaskDetails, lambda project, p: describe_task(project, p.id, p.attempt)),
    View(
        "/obligations", "obligations", records.Obligations, lambda project, p: records.read_obligations(project, p.page)
    ),
    View(
        "/contracts",
        "contracts",
        contract_actions.Contracts,
        lambda project, _: contract_actions.list_contracts(project),
    ),
    View("/receipts", "receipts", listing.Landings, lambda project, p: listing.read_landings(project, p.page)),
    View("/receipts/{id}", "receipt", Receipt, _read_receipt),
    View("/memory", "memory", Memory, lambda project, p: _read_memory(project, p.q, p.page)),
    View("/design", "design", Designs, lambda project, _: report_designs(project)),
    View("/hosts", "hosts", Hosts, lambda project, _: Hosts(read_status(project.ledger.database).hosts)),
    View("/spend", "spend", Spend, _read_spend),
)


class Action(Written):
    text: str | None = Field(None, description="The answer, the instruction, or your reason.")
    seen: Seen = Field(Seen(), description="The task's `decision.seen`. An approval needs at least its `subject`.")
    overrule: bool = Field(False, strict=True)
    decision: int | None = Field(None, strict=True, description="For `take-back`: from that decision's reply.")


@dataclass(frozen=True)
class Moved:
    task: str
    state: State
    reason: str
    next: str | None
    decision: int | None = None
    """The number of its event, if it can be taken back."""


def decide_task(project: Project, id: str, verb: str, action: Action) -> Moved:
    """Carry out a decision on a task, and return the task's new state."""
    why = (action.text or "").strip() or None
    match verb:
        case "answer":
            decisions.answer(project, id, why, action.seen)
        case "approve" if action.seen.subject:
            decisions.approve(project, id, why, action.seen, overrule=action.overrule)
        case "approve":
            raise BadInput("request.missing-key", "an approval names what it approves.", "send the task's `seen`")
        case "reject":
            decisions.reject(project, id, why, action.seen)
        case "retry":
            decisions.retry(project, id, why, action.seen)
        case "cancel":
            decisions.cancel(project, id, why, action.seen)
        case "steer":
            steering.steer(project, id, why or "")
        case "take-back" if action.decision:
            undo_decision(project, id, action.decision)
        case "take-back":
            raise BadInput("request.missing-key", "name the decision to take back.", "send the reply's `decision`")
        case _:
            raise BadInput(
                "web.unknown", f'there is no decision "{verb}".', "answer, approve, reject, retry, cancel or steer"
            )
    with project.ledger.read() as reader:
        task = reader.task(id)
        made = find_last_decision(reader, task)
    return Moved(id, task.state, task.status.reason, task.status.next, made.seq if made else None)


def decide_item(project: Project, id: str, verb: str, action: Action) -> dict[str, str]:
    """Answer or dismiss an inbox item that belongs to no task."""
    if verb == "answer" and id.startswith(delivery.INBOX_PREFIX):
        if not (action.text or "").strip():
            raise BadInput("answer.empty", "the answer is empty.", "write one, or dismiss the message")
        messages.send(project, OWNER, {"text": action.text, "answers": id})
    elif verb == "dismiss":
        alerts.dismiss(project, id)
    else:
        raise BadInput("web.unknown", f'there is no decision "{verb}" for {id}.', "answer a message, or dismiss")
    return {"item": id}
