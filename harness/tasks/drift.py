"""Works out how a base differs from the one that work was built on, and whether only other tasks moved it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.model.base.ids import Sha, TaskId
from harness.model.records.events import BuildStacked, Event, FindingsRaised
from harness.model.tasks.task import Task
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.history import Commit
from harness.tasks.landed_commits import list_tasks

_MOST_LOSSES = 2
"""To one task. A further conflict with it is no race, so that free repairs cannot go on for ever."""


@dataclass(frozen=True)
class Drift:
    """The commits by which two bases differ. A task that is in both as the same candidate is in neither list."""

    added: list[Commit]
    gone: list[Commit]
    """The work of tasks that were beneath, and have since changed or left."""
    is_race: bool
    """All that differs is work that other tasks of this ledger finished first."""


def find_drift(context: Context, task: Task, origin: Sha, onto: Sha, paths: Sequence[str] = ()) -> Drift:
    """Compare `onto` with a base that the task was built on, in these paths or else in all."""
    only = [f":(literal){path}" for path in paths[:100]]
    added = history.log(context.repository, "--no-merges", f"{origin}..{onto}", "--", *only)
    missing = history.log(context.repository, "--no-merges", f"{onto}..{origin}", "--", *only)
    with context.project.ledger.read() as reader:
        known = {id: other for id in list_tasks(added) if (other := reader.find_task(id))}
        events = reader.events(task.id)
    stood_on = find_stack(events, origin) or task.stack.built_on

    def is_unchanged(id: TaskId) -> bool:
        return id in known and stood_on.get(id) in (None, known[id].build.candidate_commit)

    same = set(filter(is_unchanged, list_tasks(missing)))
    added, gone = ([each for each in some if not same.issuperset(each.tasks or [""])] for some in (added, missing))
    are_ours = all(each.tasks and known.keys() >= set(each.tasks) for each in added)
    losses = Counter(other for event in events for other in _list_winners(event))
    is_new = any(losses[other] < _MOST_LOSSES for other in list_tasks(added))
    return Drift(added, [each for each in gone if each.tasks], are_ours and is_new and not gone)


def _list_winners(event: Event) -> Sequence[TaskId]:
    if isinstance(event, FindingsRaised) and event.findings[0].source == "conflict":
        return event.findings[0].fails_with
    return ()


def find_stack(events: Iterable[Event], base: Sha) -> dict[TaskId, Sha]:
    """Return the unlanded candidates that were merged into one of a task's bases, by the task's events."""
    return next((event.on for event in events if isinstance(event, BuildStacked) and event.base == base), {})
