"""Sums up the whole project on one page: what is done, what is decided, and what is blocked."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.ledger.status import InboxItem, TaskStatus, read_status
from harness.memory.callers import OWNER
from harness.memory.pages import bullets, format_time
from harness.memory.search import Filter, search
from harness.model.base.text import listing
from harness.model.memory.handoffs import STANDING_BRIEF, Save
from harness.model.memory.recalled import Recalled
from harness.model.tasks.states import FINISHED, State
from harness.project.home import require_owner
from harness.project.project import Project

_DECISIONS = 200
_DONE = 30


@dataclass(frozen=True)
class Scope:
    """The summary of one scope's current handoff."""

    scope: str
    version: str
    at: float
    by: str
    journal: str
    decisions: list[str]
    next: list[str]
    questions: list[str]
    conflicts: list[str]


@dataclass(frozen=True)
class RollUp:
    done: list[TaskStatus]
    decided: list[Recalled]
    """The newest decisions, and whether each is firm or only proposed."""
    blocked: list[InboxItem]
    waiting: list[TaskStatus]
    under_way: list[TaskStatus]
    scopes: list[Scope]
    """Each current handoff, newest first, but for those of finished tasks."""
    conflicts: list[Recalled]


def roll_up(project: Project) -> RollUp:
    require_owner("read every task's handoff")
    board = read_status(project.ledger.database)
    finished, scopes = {task.id for task in board.tasks if task.state in FINISHED}, []
    with project.ledger.read() as reader:
        for scope in reader.memory.scopes():
            save, *others = reader.memory.heads(scope)
            if others or (scope not in finished and (scope != STANDING_BRIEF or save.origin)):
                scopes.append(_summarize_scope(save, others))
    asking = {item.task for item in board.inbox}
    open_tasks = [task for task in board.tasks if task.state not in FINISHED and task.id not in asking]
    return RollUp(
        done=[task for task in board.tasks if task.state is State.LANDED],
        decided=search(project, OWNER, "", Filter(types=["decision"]), _DECISIONS).facts,
        blocked=board.inbox,
        waiting=[task for task in open_tasks if task.state is State.WAITING],
        under_way=[task for task in open_tasks if task.state is not State.WAITING],
        scopes=scopes,
        conflicts=search(project, OWNER, "", Filter(only_conflicts=True), _DECISIONS).facts,
    )


def _summarize_scope(save: Save, others: Sequence[Save]) -> Scope:
    return Scope(
        scope=save.scope,
        version=save.id,
        at=save.at,
        by=str(save.author),
        journal=save.journal,
        decisions=list(save.sections.decisions),
        next=list(save.sections.next),
        questions=list(save.sections.questions),
        conflicts=[other.id for other in others],
    )


def render_page(rolled: RollUp) -> str:
    def tasks(some: list[TaskStatus]) -> str:
        return bullets(f"{task.id}: {task.title} ({task.state}: {task.reason})" for task in some)

    earlier = f"\n- and {len(rolled.done) - _DONE} earlier" if len(rolled.done) > _DONE else ""
    decided = (f"{_describe_firmness(each)} {each.id}, from {each.by[0]}: {each.text}" for each in rolled.decided)
    in_handoffs = (f"in {scope.scope}: {text}" for scope in rolled.scopes for text in scope.decisions)
    rivals = (f"{f.id} against {listing(r.id for r in f.conflicts_with)}: {f.text}" for f in rolled.conflicts)
    versions = (f"the handoff of {s.scope}: {listing([s.version, *s.conflicts])}" for s in rolled.scopes if s.conflicts)
    sections = {
        "Done": bullets(f"{task.id}: {task.title}" for task in rolled.done[: -_DONE - 1 : -1]) + earlier,
        "Decided": bullets((*decided, *in_handoffs)),
        "Blocked": bullets(f"{item.task or item.id}: {item.reason}. Next: {item.next}" for item in rolled.blocked),
        "Waiting": tasks(rolled.waiting),
        "Under way": tasks(rolled.under_way),
        "Handoffs": bullets(f"{s.scope}, by {s.by} at {format_time(s.at)}: {s.journal}" for s in rolled.scopes),
        "Open questions": bullets(f"in {scope.scope}: {text}" for scope in rolled.scopes for text in scope.questions),
        "Conflicts": bullets((*versions, *rivals)),
    }
    shown = ((title, body) for title, body in sections.items() if body or title in ("Done", "Decided", "Blocked"))
    return "\n\n".join(
        ["# Where the project stands", *(f"## {title}\n\n{body or 'Nothing.'}" for title, body in shown)]
    )


def _describe_firmness(decision: Recalled) -> str:
    return decision.standing if decision.standing != "active" else "firm" if decision.firm else "advice"
