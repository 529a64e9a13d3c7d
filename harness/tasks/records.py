"""Reads pages of obligations, and finds the costliest tasks."""

from dataclasses import dataclass

from harness.ledger.status import ObligationStatus, TaskStatus, read_status
from harness.project.project import Project
from harness.tasks.paging import Paging, paginate


@dataclass(frozen=True)
class Obligations:
    obligations: list[ObligationStatus]
    """Those that are not met first."""
    paging: Paging


def read_obligations(project: Project, page: int) -> Obligations:
    order = ("uncovered", "open", "deferred", "met")
    found = sorted(read_status(project.ledger.database).obligations, key=lambda each: order.index(each.state))
    pages = paginate(len(found), page, 50)
    return Obligations(pages.of(found), pages)


def find_costliest_tasks(project: Project) -> list[TaskStatus]:
    priced = (task for task in read_status(project.ledger.database).tasks if task.cost_usd)
    return sorted(priced, key=lambda task: -(task.cost_usd or 0))[:10]
