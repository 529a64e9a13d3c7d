"""What a run would do first, with the board left as it is."""

from dataclasses import dataclass
from pathlib import Path

from harness.model.scheduling import steps
from harness.model.scheduling.decide import decide
from harness.project.home import require_owner
from harness.project.project import Project
from harness.scheduler import preflight
from harness.scheduler import snapshot as snapshots
from harness.tasks.holds import lift_holds
from harness.tasks.operations import kind_of
from harness.tasks.plans.loading import landed_contracts, load
from harness.tasks.plans.reading import read_with_source
from harness.tasks.writes import settle


@dataclass(frozen=True)
class WouldStart:
    task: str
    operation: str
    agent: str | None
    reason: str


@dataclass(frozen=True)
class WouldWait:
    task: str
    reason: str


@dataclass(frozen=True)
class DryRun:
    start: list[WouldStart]
    wait: list[WouldWait]
    problems: list[str]
    """Why a real run would refuse to begin."""


def plan_dry_run(project: Project, plan_file: Path | None, workers: int | None) -> DryRun:
    """The first decision of a run. The plan is loaded, and then unloaded."""
    require_owner("rehearse a run")
    base, (plan, source) = project.base(), read_with_source(plan_file) if plan_file else (None, "")
    unbilled = snapshots.subscribed(project, base)
    landed = landed_contracts(project, plan) if plan else {}
    with project.ledger.write_and_roll_back() as tx:
        if plan:
            load(tx, plan, source, base.policy, landed)
        lift_holds(tx)
        settle(tx)
        snapshot = snapshots.take(tx, base, workers, unbilled)
    decision = decide(snapshot)
    start, wait = [], [WouldWait(task, waiting.reason) for task, waiting in decision.waits.items()]
    for step in decision.steps:
        if isinstance(step, steps.Conclusion):
            wait += [WouldWait(task.id, step.reason) for task in step.tasks]
        else:
            agent = step.agent.name if isinstance(step, steps.Attempt) else None
            start += [WouldStart(task.id, kind_of(step), agent, step.reason) for task in step.tasks]
    return DryRun(start, wait, [problem.message for problem in preflight.problems(project, base)])
