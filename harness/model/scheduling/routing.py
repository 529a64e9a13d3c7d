"""Chooses the agent for an attempt: a pure function of policy and of what the ledger records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Agent
from harness.model.records.work import Actor
from harness.model.scheduling.steps import Snapshot, Wait
from harness.model.tasks.task import Task


@dataclass(frozen=True)
class Ranking:
    """The agents that could make an attempt, best first."""

    agents: Sequence[Actor]
    why: str
    """Why the first is first. Empty when there is no other to choose."""


def qualifies(agent: Agent, spec: TaskSpec) -> bool:
    """Tell whether an agent has the level and the skills that a task needs."""
    return agent.level >= spec.difficulty and set(spec.needs) <= set(agent.skills)


def rank_builders(task: Task, able: Sequence[Actor], snapshot: Snapshot) -> Ranking:
    """Rank the agents for a task's next build. `able` are those that qualify, in the policy's order."""
    agents = snapshot.base.policy.agents
    ranked = _sort_by_price(able, snapshot)
    # The first failure gets an ordinary repair. After that, each goes a level above whoever failed last.
    if task.history.failed_rounds >= 2 and task.history.failed_by in agents:
        failed_at = agents[task.history.failed_by].level
        floor = min((agents[a.name].level for a in able if agents[a.name].level > failed_at), default=failed_at)
        strong = [actor for actor in ranked if agents[actor.name].level >= floor]
        if strong != ranked and any(not _find_outage(actor, snapshot) for actor in strong):
            verb = "escalates to" if floor > failed_at else "stays at"
            return Ranking(strong, f"a failed repair {verb} level {floor}")
    interrupted = [actor for actor in ranked if task.build.session and actor.name == task.build.session.agent]
    if interrupted and not _find_outage(interrupted[0], snapshot):
        return Ranking(interrupted, "it resumes its interrupted session")
    return Ranking(ranked, _explain_first(ranked, snapshot))


def rank_in_turn(failures: int, able: Sequence[Actor], snapshot: Snapshot) -> Ranking:
    """Rank the agents, moving on by one after each attempt that gave no verdict."""
    ranked = _sort_by_price(able, snapshot)
    turn = failures % len(ranked)
    why = "the last attempt gave no verdict" if turn else _explain_first(ranked, snapshot)
    return Ranking([*ranked[turn:], *ranked[:turn]], why)


def find_obstacle(actor: Actor, snapshot: Snapshot, busy: Mapping[str, int]) -> Wait | None:
    """Return why an agent cannot start now, or None if it can. `busy` counts each agent's running attempts."""
    limit = snapshot.base.policy.agents[actor.name].concurrency
    at_limit = limit and busy.get(actor.name, 0) >= limit
    return _find_outage(actor, snapshot) or (Wait(f"{actor.name} is at its limit of {limit}") if at_limit else None)


def _sort_by_price(able: Sequence[Actor], snapshot: Snapshot) -> list[Actor]:
    """Sort the agents cheapest first, then those of unknown price in the policy's order, and the slow last."""

    def rank(actor: Actor) -> tuple[bool, float]:
        price = snapshot.base.policy.agents[actor.name].price
        return _is_slow(actor, snapshot), price.input + price.output if price else math.inf

    return sorted(able, key=rank)


def _explain_first(ranked: Sequence[Actor], snapshot: Snapshot) -> str:
    if len(ranked) == 1:
        return ""
    if _is_slow(ranked[-1], snapshot) and not _is_slow(ranked[0], snapshot):
        return f"{ranked[-1].name} has been slow"
    priced = snapshot.base.policy.agents[ranked[0].name].price
    return "it is the cheapest that qualifies" if priced else "it is first in the policy's order"


def _is_slow(actor: Actor, snapshot: Snapshot) -> bool:
    return snapshot.availability_of(actor.name).is_slow(snapshot.now)


def _find_outage(actor: Actor, snapshot: Snapshot) -> Wait | None:
    record = snapshot.availability_of(actor.name)
    if record.down:
        return Wait(f"{actor.name} needs the owner", is_stuck=True)
    if record.until > snapshot.now:
        return Wait(f"{actor.name} is cooling down", record.until)
    return None
