"""Defines what the dashboard shows.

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
from harness.memory import lessons, rollup, search
from harness.memory.callers import OWNER
from harness.model.base.fields import Model
from harness.model.base.ids import TaskId
from harness.model.records import spend
from harness.model.records.receipt import Statement
from harness.model.tasks import costs
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks import budget, records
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
