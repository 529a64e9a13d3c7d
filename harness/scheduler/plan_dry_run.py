"""Reports what loading a plan would change and in which order its tasks would be built, and loads nothing."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from harness.model.base.marks import MARKS
from harness.model.scheduling.forecast import Forecast, forecast_order
from harness.model.tasks.states import State
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.scheduler.footprints import Footprints
from harness.tasks.plans.attaching import read_with_attachments
from harness.tasks.plans.importing import compare_with_target
from harness.tasks.plans.loading import Loaded, apply_plan, read_landed_contracts
from harness.tasks.writes import update_states


@dataclass(frozen=True)
class PlanDryRun(Forecast):
    would_load: Loaded


def forecast_plan(project: Project, plan_file: Path, *, prune: bool = False) -> PlanDryRun:
    """Forecast the whole board as it would be with a plan, which is loaded in a transaction that is rolled back."""
    require_owner("rehearse a plan")
    base, (plan, source) = project.base(), read_with_attachments(project, plan_file, dry_run=True)
    plan = compare_with_target(project, plan)
    landed = read_landed_contracts(project, plan, prune=prune)
    project.learn_secrets()
    with project.ledger.write_and_roll_back() as tx:
        loaded = apply_plan(tx, plan, source, base.policy, landed, prune=prune)
        update_states(tx)
        board = tx.open_changesets()
    footprints = Footprints(project.repository).read(base, (_as_ready(task) for each in board for task in each.tasks))
    with project.ledger.read() as reader:
        rates = reader.conflict_rates(MARKS.union(*footprints.values()))
    forecast = forecast_order(board, footprints, rates, base.policy, time.time())
    return PlanDryRun(**vars(forecast), would_load=loaded)


def _as_ready(task: Task) -> Task:
    """Return a task as it will be once it has stopped waiting. Only then is its footprint predicted."""
    return replace(task, status=task.status.but(state=State.READY)) if task.state is State.WAITING else task
