"""Reports what a run would do first, and leaves the board as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.model.scheduling import steps
from harness.model.scheduling.decide import decide
from harness.project.home import require_owner
from harness.project.project import Project
from harness.scheduler import preflight
from harness.scheduler import snapshot as snapshots
from harness.scheduler.footprints import Footprints
from harness.scheduler.naming import admit
from harness.tasks.holds import lift_holds
from harness.tasks.operations import operation_kind
from harness.tasks.plans.attaching import read_with_attachments
from harness.tasks.plans.importing import Report, compare_with_target
from harness.tasks.plans.loading import apply_plan, read_landed_contracts
from harness.tasks.writes import update_states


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
    imported: Report | None = None
    """How another tool's task list would become tasks."""


def rehearse_run(project: Project, plan_file: Path | None, workers: int | None, only: Sequence[str] = ()) -> DryRun:
    """Return a run's first decision. The plan is loaded in a transaction that is then rolled back."""
    require_owner("rehearse a run")
    base = project.base()
    plan, source = read_with_attachments(project, plan_file, dry_run=True) if plan_file else (None, "")
    unbilled = snapshots.find_subscribed_agents(project, base)
    landed = read_landed_contracts(project, plan) if plan else {}
    plan = compare_with_target(project, plan) if plan else None
    project.learn_secrets()
    with project.ledger.write_and_roll_back() as tx:
        imported = apply_plan(tx, plan, source, base.policy, landed).imported if plan else None
        if only:
            admit(tx, only)
        lift_holds(tx)
        update_states(tx)
        snapshot = snapshots.read_snapshot(tx, base, workers, unbilled, only=only or None)
    decision = decide(snapshots.add_footprints(project, snapshot, Footprints(project.repository)))
    start, wait = [], [WouldWait(task, waiting.reason) for task, waiting in decision.waits.items()]
    for step in decision.steps:
        if isinstance(step, steps.Conclusion):
            wait += [WouldWait(task.id, step.reason) for task in step.tasks]
        else:
            agent = step.agent.name if isinstance(step, steps.Attempt) else None
            start += [WouldStart(task.id, operation_kind(step), agent, step.reason) for task in step.tasks]
    return DryRun(start, wait, [problem.message for problem in preflight.find_problems(project, base)], imported)
