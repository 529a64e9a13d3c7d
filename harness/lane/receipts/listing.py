"""Lists the landings: those that the ledger recorded, and those that only the target's history knows of."""

from dataclasses import dataclass

from harness.lane.receipts.trust import find_target_tip
from harness.ledger.reader import Reader
from harness.ledger.status import find_undone_tasks
from harness.model.base.errors import HarnessError
from harness.model.records.work import Landing
from harness.project.project import Project
from harness.system.git import history
from harness.tasks.overview import Move
from harness.tasks.paging import Paging, paginate

_RECENT = 200
"""Commits of the target that are looked at."""


@dataclass(frozen=True)
class Landed:
    at: float
    landing: Landing
    titles: list[str]
    reversals: list[str]
    """A sentence for each of its tasks that has been undone since, or that the target has lost."""


@dataclass(frozen=True)
class Landings:
    landings: list[Landed]
    paging: Paging
    elsewhere: list[Move]
    """Recent commits that name a receipt for tasks which this ledger does not have, as in a fresh clone."""


def read_landings(project: Project, page: int) -> Landings:
    commits = _list_commits_with_receipts(project)
    with project.ledger.read() as reader:
        pages = paginate(reader.count_landings(), page, 30)
        landings = [
            Landed(at, each, [reader.task(t).spec.title for t in each.tasks], _explain_reversals(reader, each))
            for at, each in reader.latest_landings(pages.size, pages.start)
        ]
        unknown = [
            each for each in commits if not (reader.is_landing(each.sha) or any(map(reader.find_task, each.tasks)))
        ]
    elsewhere = [Move(each.sha, each.subject) for each in reversed(unknown)] if pages.page == pages.pages else []
    return Landings(landings, pages, elsewhere)


def list_reversals(project: Project, receipt: str | None) -> list[str]:
    """Say which of a receipt's tasks have been undone since, or lost from the target."""
    with project.ledger.read() as reader:
        landing = reader.find_landing_with(receipt) if receipt else None
        return _explain_reversals(reader, landing) if landing else []


def _explain_reversals(reader: Reader, landing: Landing) -> list[str]:
    undone, found = find_undone_tasks(reader.sql), []
    for task in map(reader.task, landing.tasks):
        if task.id in undone:
            found.append(f"{task.id} was undone by {undone[task.id]}.")
        elif not task.delivery.landed:
            found.append(f"{landing.target} no longer holds {task.id}.")
    return found


def _list_commits_with_receipts(project: Project) -> list[history.Commit]:
    try:
        tip = find_target_tip(project)
    except HarnessError:  # The repository has no target yet.
        return []
    commits = history.list_latest(project.repository, _RECENT, "--first-parent", tip)
    return [each for each in reversed(commits) if each.receipts]
