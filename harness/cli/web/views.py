"""Lists the dashboard's views. Each is a page at its path, and JSON at the same path under `/api/v1`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from harness.agents import roster
from harness.agents.attempts.task_details import TaskDetails, describe_task
from harness.gate import contract_actions
from harness.lane.receipts.judging import Verdict
from harness.lane.receipts.verifying import find_receipt
from harness.ledger.status import HostStatus, TaskStatus, read_status
from harness.memory import lessons, rollup, search
from harness.memory.callers import OWNER
from harness.model.base.fields import Model
from harness.model.records.receipt import Statement
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks import budget, records
from harness.tasks.inbox import Inbox, read_inbox
from harness.tasks.listing import Listing, list_tasks
from harness.tools.design.report import Designs, report_designs


class Asked(Model):
    """What a request's path and query say."""

    model_config = ConfigDict(extra="ignore")
    id: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = ""
    page: Annotated[int, Field(ge=1)] = 1
    q: Annotated[str, Field(max_length=1000)] = ""
    state: State | None = None
    attempt: str | None = None


@dataclass(frozen=True)
class Receipt:
    verdict: Verdict
    statement: Statement


@dataclass(frozen=True)
class Memory:
    found: search.Found
    handoffs: list[rollup.Scope]
    lessons: list[lessons.LessonReport]


@dataclass(frozen=True)
class Spend:
    budget: budget.BudgetReport
    agents: list[roster.AgentReport]
    costliest: list[TaskStatus]


@dataclass(frozen=True)
class Hosts:
    hosts: list[HostStatus]


def _read_receipt(project: Project, asked: Asked) -> Receipt:
    verdict, receipt = find_receipt(project, asked.id)
    return Receipt(verdict, receipt.statement)


def _read_memory(project: Project, asked: Asked) -> Memory:
    found = search.search(project, OWNER, asked.q, search.Filter(), 50)
    return Memory(found, rollup.roll_up(project).scopes[:30], lessons.report(project).lessons)


def _read_spend(project: Project, _: Asked) -> Spend:
    return Spend(
        budget.report_budget(project), roster.report_agents(project).agents, records.find_costliest_tasks(project)
    )


@dataclass(frozen=True)
class View:
    path: str
    name: str
    """Of its template and its schema."""
    gives: type
    read: Callable[[Project, Asked], Any]


VIEWS = (
    View("/inbox", "inbox", Inbox, lambda project, asked: read_inbox(project, asked.page)),
    View("/board", "board", Listing, lambda project, asked: list_tasks(project, asked.state, asked.q, asked.page)),
    View("/timeline", "timeline", records.Timeline, lambda project, asked: records.read_timeline(project, asked.page)),
    View("/tasks/{id}", "task", TaskDetails, lambda project, asked: describe_task(project, asked.id, asked.attempt)),
    View(
        "/obligations", "obligations", records.Obligations, lambda project, a: records.read_obligations(project, a.page)
    ),
    View(
        "/contracts",
        "contracts",
        contract_actions.Contracts,
        lambda project, _: contract_actions.list_contracts(project),
    ),
    View("/receipts", "receipts", records.Landings, lambda project, asked: records.read_landings(project, asked.page)),
    View("/receipts/{id}", "receipt", Receipt, _read_receipt),
    View("/memory", "memory", Memory, _read_memory),
    View("/design", "design", Designs, lambda project, _: report_designs(project)),
    View("/hosts", "hosts", Hosts, lambda project, _: Hosts(read_status(project.ledger.database).hosts)),
    View("/spend", "spend", Spend, _read_spend),
)
