"""What needs the owner, each with the decisions that it allows."""

from collections import Counter
from dataclasses import dataclass

from harness.ledger.reader import Reader
from harness.ledger.status import CoolDown, InboxItem, status
from harness.ledger.status import inbox as items_in
from harness.model.tasks.decisions import Seen
from harness.model.tasks.status import PROMOTE
from harness.project.project import Project
from harness.tasks import delivery
from harness.tasks.decisions import case_of
from harness.tasks.paging import Paging, paging


@dataclass(frozen=True)
class Decision:
    allowed: list[str]
    seen: Seen | None = None
    """To be sent back with the decision."""
    overrules: bool = False
    """An approval would stand in place of the reviewers'."""
    is_lost: bool = False
    """The target has lost its landing. An approval then says that the target does hold the change."""


@dataclass(frozen=True)
class Waiting(InboxItem):
    title: str | None = None
    paths: tuple[str, ...] = ()
    """Those that its changeset changes."""
    decision: Decision = Decision([])


@dataclass(frozen=True)
class Inbox:
    items: list[Waiting]
    paging: Paging
    previewed: list[str]
    """The tasks that wait to be promoted."""
    counts: dict[str, int]
    """Of tasks, by state."""
    cooling_down: list[CoolDown]


def inbox(project: Project, page: int) -> Inbox:
    board = status(project.ledger.database)
    pages = paging(len(distinct := _distinct(board.inbox)), page, 20)
    with project.ledger.read() as reader:
        items, previewed = [_waiting(reader, item) for item in pages.of(distinct)], _previewed(reader)
    counts = dict(Counter(str(task.state) for task in board.tasks))
    return Inbox(items, pages, previewed, counts, board.cooling_down)


def size(reader: Reader) -> int:
    return len(_distinct(items_in(reader.sql))) + bool(_previewed(reader))


def _distinct(items: list[InboxItem]) -> list[InboxItem]:
    """The sides of a pair wait for one approval."""
    first: dict[object, InboxItem] = {}
    for item in items:
        first.setdefault(item.next if item.next.startswith("harness approve ") else item.id, item)
    return list(first.values())


def _previewed(reader: Reader) -> list[str]:
    return reader.sql.column(
        "SELECT id FROM tasks WHERE state = 'queued' AND next = :next ORDER BY position", next=PROMOTE
    )


def decision_on(reader: Reader, task: str) -> Decision:
    case = case_of(reader, task)
    return Decision(list(case.allowed), case.seen, case.is_split, bool(case.task.lost))


def _waiting(reader: Reader, item: InboxItem) -> Waiting:
    if not item.task:
        allowed = ["answer", "dismiss"] if item.id.startswith(delivery.INBOX) else ["dismiss"]
        return Waiting(**vars(item), decision=Decision(allowed if reader.alert(item.id) else []))
    paths = tuple(path for work in reader.changeset(item.task).candidates.values() for path in work.paths)
    title = reader.task(item.task).spec.title
    return Waiting(**vars(item), title=title, paths=paths, decision=decision_on(reader, item.task))
