"""Reports whether each agent can work, and how it has done."""

import time
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from harness.agents.adapters.registry import find_program
from harness.model.records.availability import Availability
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
    unpriced_attempts: int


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


def report_agents(project: Project) -> Agents:
    policy, now = project.base().policy, time.time()
    attempts: dict[str, dict[str | None, list[Operation]]] = defaultdict(lambda: defaultdict(list))
    with project.ledger.read() as reader:
        known, tasks = reader.availability(), {task: reader.task(task) for task in reader.task_ids()}
        hosts = reader.hosts()
        for attempt in (each for each in reader.ended_attempts() if each.tasks):
            assert attempt.agent
            attempts[attempt.agent.name][attempt.usage.model].append(attempt)
    reports = []
    for name, agent in policy.agents.items():
        if name in (
            *policy.roles.build,
            *policy.roles.review,
            *policy.roles.plan,
            *policy.roles.design,
            *attempts,
            *known,
        ):
            record = known.get(name, Availability())
            where = [host.name for host in hosts if host.is_there and name in host.agents]
            state = (
                _describe_availability(record, now) if (where if hosts else find_program(agent)) else "not-installed"
            )
            reason = record.reason if state in ("down", "cooling-down") else None
            until = record.until if state == "cooling-down" else None
            records = [
                _summarize_attempts(model, own, [tasks[a.tasks[0]] for a in own])
                for model, own in attempts[name].items()
            ]
            reports.append(AgentReport(name, agent.kind, agent.family, state, reason, until, records, where))
    return Agents(reports)


def _describe_availability(record: Availability, now: float) -> str:
    if record.down:
        return "down"
    if record.until > now:
        return "cooling-down"
    return "slow" if record.is_slow(now) else "available"


def _summarize_attempts(model: str | None, attempts: list[Operation], tasks: list[Task]) -> Record:
    began = {
        task.id: task for attempt, task in zip(attempts, tasks, strict=True) if task.history.first_build == attempt.id
    }
    judged = [task for task in began.values() if task.delivery.landed or task.history.failed_rounds]
    costs = [attempt.usage.cost_usd for attempt in attempts if attempt.usage.cost_usd is not None]
    return Record(
        model=model,
        builds=sum(attempt.kind == "build" for attempt in attempts),
        reviews=sum(attempt.kind == "review" for attempt in attempts),
        first_pass_rate=sum(not task.history.failed_rounds for task in judged) / len(judged) if judged else None,
        median_seconds=round(median((attempt.ended_at or 0) - attempt.started_at for attempt in attempts), 3),
        cost_usd=round(sum(costs), 6) if costs else None,
        unpriced_attempts=len(attempts) - len(costs),
    )
