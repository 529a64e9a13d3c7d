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


def report_budget(project: Project) -> BudgetReport:
    limits = project.base().policy.limits
    with project.ledger.read() as reader:
        renewed = reader.setting("renewed")
        return BudgetReport(
            get_run_caps(limits), reader.spent(), limits.review_share, float(renewed) if renewed else None
        )


def renew(project: Project, why: str | None) -> None:
    """Start counting the run's spending afresh, and clear the budget alert."""
    require_owner("renew the budget")
    with write(project) as tx:
        tx.append(BudgetRenewed(why=why))
        if tx.alert("budget"):
            tx.append(AlertSet(id="budget", alert=None))
