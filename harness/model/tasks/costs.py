"""Works out what each attempt's cost was for: work that landed, rework, or work that was thrown away.

Every charge goes to exactly one use, so the uses add up to what the budget was charged.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.model.base.ids import Digest, OperationId, TaskId
from harness.model.records import events as ev
from harness.model.records.spend import Spend, add_up
from harness.model.records.work import Finding, Operation
from harness.model.tasks.task import Task

Use = Literal["landed", "rework", "thrown_away", "in_progress", "no_task"]
Cause = Literal["check", "review", "scope", "unfinished", "conflict", "moved", "failure", "outage", "owner", "lapsed"]

USES: dict[Use, str] = {
    "landed": "landed work",
    "rework": "rework",
    "thrown_away": "thrown away",
    "in_progress": "in progress",
    "no_task": "plans, designs and trials",
}
CAUSES: dict[Cause, tuple[str, str | None]] = {
    "check": ("failed checks", "limits.repairs"),
    "review": ("reviewers' rejections", "limits.repairs"),
    "scope": ("changes that a task may not make", "limits.repairs"),
    "unfinished": ("builds that gave no usable work", "limits.repairs"),
    "conflict": ("conflicts with other work", "schedule.overlap"),
    "moved": ("changes beneath work that was already reviewed", "schedule.depth"),
    "failure": ("agents that died or gave no verdict", "limits.retries"),
    "outage": ("providers' outages", "limits.outages"),
    "owner": ("people's rejections, edits and retries", None),
    "lapsed": ("reviews that were stopped or no longer counted", None),
}
"""Each cause of rework in words, and the policy key that governs it."""
_SOURCES: dict[str, Cause] = {
    **dict.fromkeys(("check", "contract", "forge"), "check"),
    **dict.fromkeys(("attempt", "report"), "unfinished"),
    **dict.fromkeys(("owner", "pull-request"), "owner"),
    "review": "review",
    "scope": "scope",
}
EVENTS = (
    *(ev.OperationStarted, ev.OperationEnded, ev.FindingsRaised, ev.FailureCounted, ev.OutageMet),
    *(ev.TaskEdited, ev.TaskRetried, ev.TaskReplanned, ev.WorkDiscarded, ev.ContractAgreed, ev.ChangesetMoved),
)
"""The kinds that `list_expenses` needs."""


@dataclass(frozen=True)
class Expense:
    """One task's share of what one attempt was charged."""

    attempt: OperationId
    task: TaskId | None
    spent: Spend
    cause: Cause | None = None
    """Why the work was being done again, if it was."""
    is_discarded: bool = False
    """The task has since started again from nothing."""


@dataclass(frozen=True)
class Share:
    use: Use
    label: str
    spent: Spend


@dataclass(frozen=True)
class ReworkCause:
    cause: Cause
    label: str
    key: str | None
    """The policy key that governs it."""
    attempts: int
    tasks: list[TaskId]
    spent: Spend


@dataclass(frozen=True)
class Costs:
    total: Spend
    shares: list[Share]
    """One for each use. They add up to the total."""
    rework: list[ReworkCause]
    """The largest first: by money, or by tokens and then time where that is equal. They add up to its share."""

    @property
    def shown(self) -> list[Share]:
        """The shares that are worth a row: those for unfinished work and for no task only if they have anything."""
        return [each for each in self.shares if each.use not in ("in_progress", "no_task") or each.spent != Spend()]


@dataclass
class _Progress:
    """What has happened to a task since it last started from nothing."""

    attempts: dict[OperationId, Cause | None] = field(default_factory=dict)
    has_build: bool = False
    reviews: dict[OperationId, tuple[str, Digest | None]] = field(default_factory=dict)
    """The reviewer and the subject of each."""
    has_moved: bool = False
    """In its present round it has been taken off a task that it stood on."""
    setback: Cause | None = None
    """Why its present round was needed."""
    mishap: Cause | None = None
    """What ended its last attempt. It explains only the next one."""

    def begin(self, attempt: Operation, agent: str, shared: Cause | None) -> None:
        """Record why an attempt is needed, if it repeats earlier work. `shared` is the setback of any of its tasks."""
        cause = self.setback or shared
        if attempt.kind == "review":
            is_repeat = any(name == agent or subject != attempt.subject for name, subject in self.reviews.values())
            cause = ("moved" if self.has_moved else cause or "lapsed") if is_repeat else None
            self.reviews[attempt.id] = agent, attempt.subject
        elif attempt.purpose == "first":
            cause = None
        elif attempt.purpose == "conflict" and self.has_build:
            cause = "conflict"
        self.attempts[attempt.id], self.mishap = self.mishap or cause, None
        self.has_build |= attempt.kind == "build"

    def note(self, event: ev.Event, task: TaskId) -> None:
        """Remember what an event means for the attempts that follow it."""
        match event:
            case ev.FindingsRaised():
                self.setback, self.mishap, self.has_moved = _find_cause(event.findings[0]), None, False
            case ev.ChangesetMoved() if self.reviews:
                self.has_moved = True
            case ev.OperationEnded(usage=None):  # No agent ran.
                self.reviews.pop(event.operation, None)
            case ev.FailureCounted() if self.attempts:
                self.mishap = "failure"
            case ev.OutageMet():
                self.mishap = "outage"
            case ev.TaskEdited(restart=True) if self.has_build:
                self.setback = "owner"
            case ev.TaskRetried() if self.has_build:
                self.setback = self.setback or "owner"
            case ev.ContractAgreed() if task in event.outdated:
                self.setback = "conflict"


def _find_cause(finding: Finding) -> Cause:
    return "conflict" if finding.is_about_other_work else _SOURCES[finding.source]


def list_expenses(entries: Iterable[ev.Entry], after: int) -> list[Expense]:
    """Return what was charged after the event numbered `after`. The entries must go back to each task's beginning."""
    progress: dict[TaskId, _Progress] = defaultdict(_Progress)
    ended: list[ev.OperationEnded] = []
    for entry in entries:
        event = entry.event
        if isinstance(event, ev.OperationEnded) and event.usage and entry.seq > after:
            ended.append(event)
        for task in event.tasks:
            if isinstance(event, ev.WorkDiscarded) or (isinstance(event, ev.TaskReplanned) and event.parts):
                progress[task] = _Progress()
            elif isinstance(event, ev.OperationStarted) and event.operation.agent:
                shared = next(filter(None, (progress[side].setback for side in event.tasks)), None)
                progress[task].begin(event.operation, event.operation.agent.name, shared)
            else:
                progress[task].note(event, task)
    return [expense for event in ended for expense in _share_out(event, progress)]


def _share_out(event: ev.OperationEnded, progress: Mapping[TaskId, _Progress]) -> Iterator[Expense]:
    if not event.tasks:
        yield Expense(event.operation, None, event.charged)
        return
    for task, spent in zip(event.tasks, event.charged.split(len(event.tasks)), strict=True):
        attempts = progress[task].attempts
        yield Expense(event.operation, task, spent, attempts.get(event.operation), event.operation not in attempts)


def add_up_tasks(expenses: Iterable[Expense]) -> defaultdict[TaskId, Spend]:
    """Return what each task was charged."""
    spent: defaultdict[TaskId, Spend] = defaultdict(Spend)
    for expense in expenses:
        if expense.task:
            spent[expense.task] = spent[expense.task].plus(expense.spent)
    return spent


def find_use(task: Task, *, is_undone: bool) -> Use:
    """Return what has become of a task's work."""
    is_done_elsewhere = task.delivery.closed and not (task.build.candidate and task.build.candidate.is_done_already)
    if task.cancelled or is_undone or is_done_elsewhere:
        return "thrown_away"
    return "landed" if task.delivery.landed else "in_progress"


def split_costs(expenses: Sequence[Expense], uses: Mapping[TaskId, Use]) -> Costs:
    """Add up the expenses by use, and the rework by cause. `uses` has the result of `find_use` for each task."""
    by_use: dict[Use, list[Expense]] = {use: [] for use in USES}
    by_cause: dict[Cause, list[Expense]] = defaultdict(list)
    for expense in expenses:
        use = "no_task" if not expense.task else "thrown_away" if expense.is_discarded else uses[expense.task]
        if expense.cause and use != "thrown_away":
            use = "rework"
            by_cause[expense.cause].append(expense)
        by_use[use].append(expense)
    shares = [Share(use, USES[use], add_up(each.spent for each in own)) for use, own in by_use.items()]
    rework = [_summarize_cause(cause, own) for cause, own in by_cause.items()]
    rework.sort(key=lambda each: each.spent.size, reverse=True)
    return Costs(add_up(each.spent for each in expenses), shares, rework)


def _summarize_cause(cause: Cause, expenses: Sequence[Expense]) -> ReworkCause:
    tasks = list(dict.fromkeys(each.task for each in expenses if each.task))
    attempts = len({each.attempt for each in expenses})
    return ReworkCause(cause, *CAUSES[cause], attempts, tasks, add_up(each.spent for each in expenses))
