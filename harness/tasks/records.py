"""Reads pages of operations, landings and obligations, and finds the costliest tasks."""

from dataclasses import dataclass

from harness.ledger.status import ObligationStatus, TaskStatus, read_status
from harness.model.records.work import Landing, Operation
from harness.project.project import Project
from harness.tasks.paging import Paging, paginate


@dataclass(frozen=True)
class Timeline:
    operations: list[Operation]
    """Attempts, checks and trains."""
    paging: Paging


def read_timeline(project: Project, page: int) -> Timeline:
    with project.ledger.read() as reader:
        pages = paginate(reader.count_operations(), page, 60)
        return Timeline(reader.latest_operations(pages.size, pages.start), pages)


@dataclass(frozen=True)
class Landed:
    at: float
    landing: Landing
    titles: list[str]


@dataclass(frozen=True)
class Landings:
    landings: list[Landed]
    paging: Paging


def read_landings(project: Project, page: int) -> Landings:
    with project.ledger.read() as reader:
        pages = paginate(reader.count_landings(), page, 30)
        found = reader.latest_landings(pages.size, pages.start)
        return Landings(
            [Landed(at, each, [reader.task(t).spec.title for t in each.tasks]) for at, each in found], pages
        )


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
