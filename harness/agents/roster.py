"""Reports whether each agent can work, and how it has done."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import median

from harness.agents.adapters.registry import find_program
from harness.model.base.ids import OperationId, TaskId
from harness.model.records.availability import Availability
from harness.model.records.events import OperationEnded
from harness.model.records.spend import Spend, add_up
from harness.model.records.work import Operation
from harness.model.tasks.task import Task
from harness.project.project import Project


@dataclass(frozen=True)
class Record:
    """One agent's attempts with one model."""

    model: str | None
    builds: int
    reviews: int
    first_pass_rate: float | None
    """Of the tasks whose first round it built and whose fate is known, those that landed with no repair."""
    median_seconds: float
    cost_usd: float | None
    """What they reported, billed or not."""
    unpriced_attempts: int
    others: int
    """Attempts that neither built nor reviewed a task, such as those that drafted a plan."""
    spent: Spend
    """What the budget was charged for them."""

    @property
    def corrected_usd(self) -> float | None:
        """The cost that `ledger reread` has found, if that is not what was charged."""
        charged = self.spent.usd - self.spent.assumed_usd + self.spent.estimate_usd
        return self.cost_usd if abs((self.cost_usd or 0) - charged) > 1e-4 else None


@dataclass(frozen=True)
class AgentReport:
    name: str
    kind: str
    family: str
    availability: str
    reason: str | None
    until: float | None
    records: list[Record]
    hosts: list[str]
    """Those that offer it, and have not gone."""


@dataclass(frozen=True)
class Agents:
    agents: list[AgentReport]
    """Those that the policy no longer names come last, with the availability `removed`."""
    total: Spend
    """Over all time. The records add up to it."""


def report_agents(project: Project) -> Agents:
    policy, now = project.base().policy, time.time()
    attempts: dict[str, dict[str | None, list[Operation]]] = defaultdict(lambda: defaultdict(list))
    ended = (entry.event for entry in project.ledger.scan(OperationEnded))
    charged = {each.operation: each.charged for each in ended if isinstance(each, OperationEnded) and each.usage}
    with project.ledger.read() as reader:
        known, tasks = reader.availability(), {task: reader.task(task) for task in reader.task_ids()}
        hosts = reader.hosts()
        for attempt in map(reader.operation, charged):
            assert attempt.agent
            attempts[attempt.agent.name][attempt.usage.model].append(attempt)
    records = {
        name: [_summarize_attempts(model, own, tasks, charged) for model, own in by_model.items()]
        for name, by_model in attempts.items()
    }
    reports, listed = [], {*attempts, *known, *(name for _, names in policy.roles for name in names)}
    for name, agent in policy.agents.items():
        if name in listed:
            record = known.get(name, Availability())
            where = [host.name for host in hosts if host.is_there and name in host.agents]
            is_installed = where if hosts else find_program(agent)
            state = _describe_availability(record, now) if is_installed else "not-installed"
            reason = record.reason if state in ("down", "cooling-down") else None
            until = record.until if state == "cooling-down" else None
            reports.append(
                AgentReport(name, agent.kind, agent.family, state, reason, until, records.get(name, []), where)
            )
    for name in (name for name in attempts if name not in policy.agents):
        actor = next(iter(attempts[name].values()))[-1].agent
        assert actor
        reports.append(AgentReport(name, actor.kind, actor.family, "removed", None, None, records[name], []))
    return Agents(reports, add_up(charged.values()))


def _describe_availability(record: Availability, now: float) -> str:
    if record.down:
        return "down"
    if record.until > now:
        return "cooling-down"
    return "slow" if record.is_slow(now) else "available"


def _summarize_attempts(
    model: str | None, attempts: list[Operation], tasks: Mapping[TaskId, Task], charged: Mapping[OperationId, Spend]
) -> Record:
    began = [tasks[id] for each in attempts for id in each.tasks if tasks[id].history.first_build == each.id]
    roles = Counter(each.kind if each.tasks else None for each in attempts)
    judged = [task for task in began if task.delivery.landed or task.history.failed_rounds]
    costs = [attempt.usage.cost_usd for attempt in attempts if attempt.usage.cost_usd is not None]
    return Record(
        model=model,
        builds=roles["build"],
        reviews=roles["review"],
        first_pass_rate=sum(not task.history.failed_rounds for task in judged) / len(judged) if judged else None,
        median_seconds=round(median((attempt.ended_at or 0) - attempt.started_at for attempt in attempts), 3),
        cost_usd=round(sum(costs), 6) if costs else None,
        unpriced_attempts=len(attempts) - len(costs),
        others=len(attempts) - roles["build"] - roles["review"],
        spent=add_up(charged[attempt.id] for attempt in attempts),
    )
