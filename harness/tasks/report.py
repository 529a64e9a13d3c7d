"""Reports what landed in a period, what needs the owner, what agents left behind, and what it all cost."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from harness.ledger.reader import Reader
from harness.ledger.status import find_undone_tasks
from harness.model.base.ids import TaskId
from harness.model.gate.new_tests import summarize_latest
from harness.model.records import events as ev
from harness.model.records.spend import Spend, add_up
from harness.model.tasks import costs
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.agent_runs import AgentRuns, count_agent_runs
from harness.tasks.inbox import Inbox, read_inbox
from harness.tasks.loose_ends import LooseEnd, list_loose_ends_since
from harness.tasks.summary import parse_since


@dataclass(frozen=True)
class LandedTask:
    id: TaskId
    title: str
    commit: str | None
    """None if it was closed with no commit of its own."""
    note: str | None
    """Why it was closed, or which task has undone it."""
    spent: Spend
    """In this period."""
    tests: dict[str, str]
    """What the tests of each check with a report showed, in a line."""


@dataclass(frozen=True)
class Unfinished:
    state: State
    tasks: list[TaskId]


@dataclass(frozen=True)
class LeftOut:
    """Something that harness noticed when it saved a task's files."""

    task: TaskId
    text: str


@dataclass(frozen=True)
class AgentCost:
    name: str
    spent: Spend


@dataclass(frozen=True)
class Report:
    since: float | None
    """None means since the first run."""
    landed: list[LandedTask]
    """Oldest first. One that the target has lost is in the inbox instead."""
    inbox: Inbox
    """As it is now, whatever the period."""
    unfinished: list[Unfinished]
    """The tasks that are still open, by state."""
    loose_ends: list[LooseEnd]
    left_out: list[LeftOut]
    costs: costs.Costs
    agents: list[AgentCost]
    """The costliest first. They add up to the total."""
    agent_runs: AgentRuns


def read_report(project: Project, since: str | None, page: int | None = None) -> Report:
    """Return the report for a period, by default the budget's. `page` limits the inbox to one page."""
    require_owner("read the report")
    start = None if since is None else parse_since(since)
    with project.ledger.read() as reader:
        if start is None and (renewed := reader.setting("renewed")):
            start, after = float(renewed), reader.last_seq_of(ev.BudgetRenewed)
        else:
            after = reader.last_seq_before(start or 0)
    expenses = read_expenses(project, after)
    by_task = costs.add_up_tasks(expenses)
    inbox = read_inbox(project, page)
    with project.ledger.read() as reader:
        undone = find_undone_tasks(reader.sql)
        uses = {id: costs.find_use(reader.task(id), is_undone=id in undone) for id in by_task}
        landed = [
            _describe_landed(reader, task, undone.get(task.id), by_task[task.id])
            for task in _list_tasks(reader, after, ev.LandingObserved, ev.TaskClosed)
            if task.delivery.landed
        ]
        built = (task for task in _list_tasks(reader, after, ev.CandidateSubmitted) if not task.cancelled)
        return Report(
            since=start,
            landed=landed,
            inbox=inbox,
            unfinished=[Unfinished(s, ids) for s in State if s not in FINISHED and (ids := reader.ids_in(s))],
            loose_ends=list_loose_ends_since(reader, after),
            left_out=[LeftOut(t.id, each.text) for t in built for each in t.build.caveats if not each.is_routine],
            costs=costs.split_costs(expenses, uses),
            agents=_add_up_agents(reader, expenses),
            agent_runs=count_agent_runs(reader, after),
        )


def read_expenses(project: Project, after: int = 0) -> list[costs.Expense]:
    """Return what attempts were charged after an event, each with the reason why it was needed."""
    first = after
    if after:  # Why a task was built again may lie before the period.
        with project.ledger.read() as reader:
            first = min([after, *(task.position for task in _list_tasks(reader, after, ev.OperationEnded))])
    return costs.list_expenses(project.ledger.scan(*costs.EVENTS, after=first), after)


def _list_tasks(reader: Reader, after: int, *kinds: type[ev.Event]) -> list[Task]:
    """Return the tasks that later events of these kinds are about, in the order of those events."""
    ids = (task for event in reader.events_of(*kinds, after=after) for task in event.tasks)
    return [reader.task(id) for id in dict.fromkeys(ids)]


def _describe_landed(reader: Reader, task: Task, undone_by: str | None, spent: Spend) -> LandedTask:
    note = f"undone by {undone_by}" if undone_by else task.delivery.closed
    commit = None if task.delivery.closed else task.delivery.commit
    return LandedTask(task.id, task.spec.title, commit, note, spent, summarize_latest(reader.events(task.id)))


def _add_up_agents(reader: Reader, expenses: Sequence[costs.Expense]) -> list[AgentCost]:
    by_agent: dict[str, list[Spend]] = defaultdict(list)
    for expense in expenses:
        agent = reader.operation(expense.attempt).agent
        assert agent
        by_agent[agent.name].append(expense.spent)
    found = [AgentCost(name, add_up(own)) for name, own in by_agent.items()]
    return sorted(found, key=lambda each: each.spent.size, reverse=True)
