"""Chooses the agent for an attempt: a pure function of policy and of what the ledger records."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.core.plan import TaskSpec
from harness.core.policy import Agent
from harness.core.records import Actor
from harness.core.steps import Snapshot, Wait
from harness.core.task import Task


@dataclass(frozen=True)
class Route:
    agent: Actor
    why: str
    """Empty when there was no other to choose."""

    def reason(self, need: str) -> str:
        return f"{need}, and {self.why}" if self.why else need


def qualifies(agent: Agent, spec: TaskSpec) -> bool:
    return agent.level >= spec.difficulty and set(spec.needs) <= set(agent.skills)


def route_build(task: Task, able: Sequence[Actor], snapshot: Snapshot, busy: Mapping[str, int]) -> Route | Wait:
    """`able` qualify, and are in the policy's order. `busy` counts each agent's running attempts."""
    agents = snapshot.base.policy.agents
    ranked = _ranked(able, snapshot)
    # The first failure gets an ordinary repair. After that, each goes a level above whoever failed last.
    if task.failed_rounds >= 2 and task.failed_by in agents:
        failed_at = agents[task.failed_by].level
        floor = min((agents[a.name].level for a in able if agents[a.name].level > failed_at), default=failed_at)
        strong = [actor for actor in ranked if agents[actor.name].level >= floor]
        if strong != ranked and any(not _trouble(actor, snapshot) for actor in strong):
            verb = "escalates to" if floor > failed_at else "stays at"
            return _first_free(strong, snapshot, busy, f"a failed repair {verb} level {floor}")
    interrupted = [actor for actor in ranked if task.session and actor.name == task.session.agent]
    if interrupted and not _trouble(interrupted[0], snapshot):
        return _first_free(interrupted, snapshot, busy, "it resumes its interrupted session")
    return _first_free(ranked, snapshot, busy, _why_first(ranked, snapshot))


def route_review(failures: int, able: Sequence[Actor], snapshot: Snapshot, busy: Mapping[str, int]) -> Route | Wait:
    """After an attempt that gave no verdict, the next reviewer is asked."""
    ranked = _ranked(able, snapshot)
    turn = failures % len(ranked)
    why = "the last attempt gave no verdict" if turn else _why_first(ranked, snapshot)
    return _first_free([*ranked[turn:], *ranked[:turn]], snapshot, busy, why)


def _ranked(able: Sequence[Actor], snapshot: Snapshot) -> list[Actor]:
    """Cheapest first, with those of unknown price after them in the policy's order, and the slow last."""

    def rank(actor: Actor) -> tuple[bool, float]:
        price = snapshot.base.policy.agents[actor.name].price
        return snapshot.availability_of(actor.name).is_slow(
            snapshot.now
        ), price.input + price.output if price else math.inf

    return sorted(able, key=rank)


def _why_first(ranked: Sequence[Actor], snapshot: Snapshot) -> str:
    if len(ranked) == 1:
        return ""
    if snapshot.availability_of(ranked[-1].name).is_slow(snapshot.now) and not snapshot.availability_of(
        ranked[0].name
    ).is_slow(snapshot.now):
        return f"{ranked[-1].name} has been slow"
    priced = snapshot.base.policy.agents[ranked[0].name].price
    return "it is the cheapest that qualifies" if priced else "it is first in the policy's order"


def _trouble(actor: Actor, snapshot: Snapshot) -> Wait | None:
    record = snapshot.availability_of(actor.name)
    if record.down:
        return Wait(f"{actor.name} needs the owner")
    if record.until > snapshot.now:
        return Wait(f"{actor.name} is cooling down", record.until)
    return None


def _first_free(ranked: Sequence[Actor], snapshot: Snapshot, busy: Mapping[str, int], why: str) -> Route | Wait:
    passed_over: list[Wait] = []
    for actor in ranked:
        limit = snapshot.base.policy.agents[actor.name].concurrency
        at_limit = (
            Wait(f"{actor.name} is at its limit of {limit}") if limit and busy.get(actor.name, 0) >= limit else None
        )
        if not (obstacle := _trouble(actor, snapshot) or at_limit):
            return Route(actor, "; ".join(wait.reason for wait in passed_over) or why)
        passed_over.append(obstacle)
    until = min((wait.until for wait in passed_over if wait.until), default=None)
    return Wait("; ".join(wait.reason for wait in passed_over), until)
