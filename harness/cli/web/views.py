"""Every view. Each is a page at its path, and JSON at the same path under `/api/v1`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from harness.agents import roster
from harness.agents.attempts.task_details import TaskDetails, describe_task
from harness.gate import contract_actions
from harness.lane.receipts.judging import Verdict
from harness.lane.receipts.verifying import find_receipt
from harness.ledger.status import HostStatus, TaskStatus, status
from harness.memory import lessons, rollup, search
from harness.memory.callers import OWNER
from harness.model.base.fields import Model
from harness.model.records.receipt import Statement
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.tasks import budget, records
from harness.tasks.inbox import Inbox, inbox
from harness.tasks.listing import Listing, listing
from harness.tools.design.report import Designs, report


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


def _receipt(project: Project, asked: Asked) -> Receipt:
    verdict, receipt = find_receipt(project, asked.id)
    return Receipt(verdict, receipt.statement)


def _memory(project: Project, asked: Asked) -> Memory:
    found = search.search(project, OWNER, asked.q, search.Filter(), 50)
    return Memory(found, rollup.roll_up(project).scopes[:30], lessons.report(project).lessons)


def _spend(project: Project, _: Asked) -> Spend:
    return Spend(budget.report(project), roster.report(project).agents, records.costliest(project))


@dataclass(frozen=True)
class View:
    path: str
    name: str
    """Of its template and its schema."""
    gives: type
    read: Callable[[Project, Asked], Any]


VIEWS = (
    View("/inbox", "inbox", Inbox, lambda project, asked: inbox(project, asked.page)),
    View("/board", "board", Listing, lambda project, asked: listing(project, asked.state, asked.q, asked.page)),
    View("/timeline", "timeline", records.Timeline, lambda project, asked: records.timeline(project, asked.page)),
    View("/tasks/{id}", "task", TaskDetails, lambda project, asked: describe_task(project, asked.id, asked.attempt)),
    View("/obligations", "obligations", records.Obligations, lambda project, a: records.obligations(project, a.page)),
    View("/contracts", "contracts", contract_actions.Contracts, lambda project, _: contract_actions.survey(project)),
    View("/receipts", "receipts", records.Landings, lambda project, asked: records.landings(project, asked.page)),
    View("/receipts/{id}", "receipt", Receipt, _receipt),
    View("/memory", "memory", Memory, _memory),
    View("/design", "design", Designs, lambda project, _: report(project)),
    View("/hosts", "hosts", Hosts, lambda project, _: Hosts(status(project.ledger.database).hosts)),
    View("/spend", "spend", Spend, _spend),
)
