"""Offers an attempt what the tasks before its own did, and what the others on the board are for."""

import re
from collections.abc import Iterator, Sequence

from harness.ledger.reader import Reader
from harness.memory import pages
from harness.model.base.ids import TaskId
from harness.model.base.text import one_line
from harness.model.memory.authors import Viewer
from harness.model.memory.recalled import EarlierTask, OtherTask
from harness.model.memory.selection import Offer, estimate_tokens
from harness.model.tasks.task import Task
from harness.tasks.loose_ends import list_loose_ends

_MOST_BEFORE, _MOST_RECENT, _MOST_OTHERS, _MOST_PATHS = 8, 3, 12, 20


def offer_earlier_tasks(
    reader: Reader, viewer: Viewer, tasks: Sequence[Task], stacked_on: Sequence[TaskId]
) -> Iterator[Offer]:
    """Yield the tasks that these come after or stand on, and then the last few that landed."""
    own = (other for task in tasks for other in (*task.spec.after, *task.replan.parts, *task.stack.beneath))
    before = dict.fromkeys(list(dict.fromkeys((*own, *stacked_on)))[-_MOST_BEFORE:], "the task builds on it")
    recent = [task for _, landing in reader.latest_landings(_MOST_RECENT, 0) for task in reversed(landing.tasks)]
    hidden = {*viewer.tasks, *_list_rivals(reader, tasks), *(task.spec.follows for task in tasks)}
    for id, why in (before | {id: before.get(id, "it landed lately") for id in recent[:_MOST_RECENT]}).items():
        if id not in hidden and (other := reader.task(id)).build.paths and (other.delivery.landed or id in before):
            shown = _describe(reader, viewer, other)
            yield Offer("earlier-task", id, estimate_tokens(f"{pages.earlier_task(shown)}\n\n"), why, value=shown)


def _describe(reader: Reader, viewer: Viewer, task: Task) -> EarlierTask:
    """Describe a task. A reviewer hears what another builder said only once that work has landed."""
    assert task.build.candidate
    candidate, title = task.build.candidate, one_line(task.spec.title)
    shown = EarlierTask(id=task.id, title=title, commit=task.delivery.commit, paths=candidate.paths[:_MOST_PATHS])
    if viewer.reviews and not task.delivery.landed:
        return shown
    caveats = (*(each.text for each in candidate.caveats), *(each.text for each in list_loose_ends(reader, task)))
    said = re.split(r"[*_#\s-]*NOT DONE", candidate.summary or "")[0]  # The rest is among the caveats.
    of_whole = candidate.message if candidate.round > 1 else None  # A repair's summary tells only of the repair.
    summary = of_whole or said or candidate.message
    return shown.but(
        summary=summary and one_line(summary, 600), caveats=tuple(one_line(each, 300) for each in caveats[:5])
    )


def offer_other_tasks(reader: Reader, viewer: Viewer, tasks: Sequence[Task]) -> Iterator[Offer]:
    """Yield the titles of the open tasks that are nearest to these in the plan, as one offer."""
    hidden = {*viewer.tasks, *_list_rivals(reader, tasks), *(other for task in tasks for other in task.stack.beneath)}
    near = reader.open_titles_near(tasks[0].position, _MOST_OTHERS // 2)
    if others := tuple(OtherTask(id=id, title=one_line(title, 120)) for id, title in near if id not in hidden):
        tokens = estimate_tokens(f"{pages.other_tasks(others)}\n\n")
        yield Offer("other-tasks", "board", tokens, "they are on the board too", value=others)


def _list_rivals(reader: Reader, tasks: Sequence[Task]) -> list[TaskId]:
    return [rival for task in tasks for rival in reader.sealed_with(task)]
