"""Lists what needs the owner, each item with the decisions that it allows."""

from collections import Counter
from dataclasses import dataclass

from harness.ledger.reader import Reader
from harness.ledger.status import CoolDown, InboxItem, read_status
from harness.ledger.status import list_inbox_items as items_in
from harness.model.tasks.decisions import Seen
from harness.model.tasks.status import PROMOTE
from harness.project.project import Project
from harness.tasks import delivery
from harness.tasks.decisions import read_case
from harness.tasks.paging import Paging, paginate
from harness.tasks.rework import describe_account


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
    builder_said: str | None = None
    """Its builder's own account, if it is out of repairs."""

    @property
    def needs_terminal(self) -> bool:
        """Whether none of its decisions is the next step."""
        return self.next.startswith("harness edit ") or {"answer", "approve", "retry"}.isdisjoint(self.decision.allowed)


@dataclass(frozen=True)
class Inbox:
    items: list[Waiting]
    paging: Paging
    previewed: list[str]
    """The tasks that wait to be promoted."""
    counts: dict[str, int]
    """Of tasks, by state."""
    cooling_down: list[CoolDown]


def read_inbox(project: Project, page: int | None) -> Inbox:
    """Return one page of the inbox or, with no page, all of it."""
    board = read_status(project.ledger.database)
    distinct = _deduplicate(board.inbox)
    pages = paginate(len(distinct), page or 1, 20 if page else max(len(distinct), 1))
    with project.ledger.read() as reader:
        items, previewed = [_describe_item(reader, item) for item in pages.of(distinct)], _list_previewed(reader)
    counts = dict(Counter(str(task.state) for task in board.tasks))
    return Inbox(items, pages, previewed, counts, board.cooling_down)


def count_items(reader: Reader) -> int:
    """Count the inbox's items. All the work that waits in the preview counts as one."""
    return len(_deduplicate(items_in(reader.sql))) + bool(_list_previewed(reader))


def _deduplicate(items: list[InboxItem]) -> list[InboxItem]:
    """Keep one item for the sides of a pair, since they wait for one approval."""
    first: dict[object, InboxItem] = {}
    for item in items:
        first.setdefault(item.next if item.next.startswith("harness approve ") else item.id, item)
    return list(first.values())


def _list_previewed(reader: Reader) -> list[str]:
    return reader.sql.column(
        "SELECT id FROM tasks WHERE state = 'queued' AND next = :next ORDER BY position", next=PROMOTE
    )


def read_decision(reader: Reader, task: str) -> Decision:
    """Return the decisions that the owner may make on a task now."""
    case = read_case(reader, task)
    return Decision(list(case.allowed), case.seen, case.is_split, bool(case.task.lost))


def _describe_item(reader: Reader, item: InboxItem) -> Waiting:
    if not item.task:
        allowed = ["answer", "dismiss"] if item.id.startswith(delivery.INBOX_PREFIX) else ["dismiss"]
        return Waiting(**vars(item), decision=Decision(allowed if reader.alert(item.id) else []))
    paths = tuple(path for work in reader.changeset(item.task).candidates.values() for path in work.paths)
    task, decision = reader.task(item.task), read_decision(reader, item.task)
    is_out_of_repairs = task.question and task.question.kind == "repairs"
    said = describe_account(task) if is_out_of_repairs else None
    return Waiting(**vars(item), title=task.spec.title, paths=paths, decision=decision, builder_said=said)
