"""Reports and renews the run's budget."""

from dataclasses import dataclass

from harness.model.records.events import AlertSet, BudgetRenewed
from harness.model.records.spend import Caps, Spend
from harness.model.scheduling.grants import get_run_caps
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.writes import write


@dataclass(frozen=True)
class BudgetReport:
    caps: Caps
    spent: Spend
    review_share: float
    renewed_at: float | None
    stopped: str | None = None
    """Which work the budget has stopped and how to go on, if it has."""


def report_budget(project: Project) -> BudgetReport:
    limits = project.base().policy.limits
    with project.ledger.read() as reader:
        renewed, spent = reader.setting("renewed"), reader.spent()
    caps, share = get_run_caps(limits), limits.review_share
    return BudgetReport(caps, spent, share, float(renewed) if renewed else None, _explain_stop(caps, spent, share))


def _explain_stop(caps: Caps, spent: Spend, review_share: float) -> str | None:
    if unit := caps.reached_by(spent):
        stopped = f"The budget of {caps.say(unit)} is spent, so no agent starts."
    elif unit := caps.times(1 - review_share).reached_by(spent):
        stopped = f"What is left of the budget of {caps.say(unit)} is kept for reviews, so no build starts."
    else:
        return None
    key = f"limits.run_{'time' if unit == 'seconds' else unit}"
    return f"{stopped} To go on, {'run `harness budget --renew` or ' if caps.given[unit] else ''}raise `{key}`."


def renew(project: Project, why: str | None) -> None:
    """Start counting the run's spending afresh, and clear the budget alert."""
    require_owner("renew the budget")
    with write(project) as tx:
        tx.append(BudgetRenewed(why=why))
        if tx.alert("budget"):
            tx.append(AlertSet(id="budget", alert=None))
