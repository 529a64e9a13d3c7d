"""Works out what `harness run` was given, and makes the tasks that it names ready to run."""

from collections.abc import Sequence
from pathlib import Path

from harness.ledger.ledger import Writer
from harness.model.base.errors import BadInput, Refused
from harness.model.base.text import listing
from harness.model.scheduling.selection import select_needed
from harness.project.project import Project
from harness.tasks.plans.loading import record_edit
from harness.tasks.writes import write


def split_arguments(project: Project, words: Sequence[str]) -> tuple[Path | None, list[str]]:
    """Return the plan file among a run's arguments, and the ids of tasks.

    The first is a file if it looks like a path or is one, unless a task has that id and no file has that name.
    """
    ids = list(dict.fromkeys(word.removeprefix("task:") for word in words))
    if not words or not ({".", "/"} & set(words[0]) or Path(words[0]).exists()):
        return None, ids
    if project.ledger.database.exists and not ("." in words[0] and Path(words[0]).is_file()):
        with project.ledger.read() as reader:
            if reader.find_task(ids[0]):
                return None, ids
    return Path(words[0]), ids[1:]


def admit_named(project: Project, task_ids: Sequence[str]) -> list[str]:
    """Check and unpause the tasks that a run names, in a transaction of their own. Return those that were paused."""
    with write(project) as tx:
        return admit(tx, task_ids)


def admit(tx: Writer, task_ids: Sequence[str]) -> list[str]:
    """Unpause the named tasks, and return those that were paused. Raise if one could not be run."""
    for id in task_ids:
        if "/" in id or (not tx.find_task(id) and Path(id).is_file()):
            raise BadInput("usage", f"{id}: a run takes one plan, before any task.", "harness run [FILE] [TASK...]")
        if tx.task(id).cancelled:
            raise Refused("task.cannot-run", f"cannot run {id}: it is cancelled.", f"harness retry {id}")
    paused = [task for task in map(tx.task, task_ids) if task.spec.paused and not task.delivery.landed]
    for task in paused:
        record_edit(tx, task, task.spec.but(paused=False), task.planned_spec, restart=False)
    needed = select_needed(tx.open_changesets(), task_ids)
    if others := [task.id for changeset in needed for task in changeset.tasks if task.spec.paused]:
        message = f"cannot run {listing(task_ids)} without what is paused: {listing(others)}."
        raise Refused("task.cannot-run", message, " ".join(["harness run", *task_ids, *others]))
    return [task.id for task in paused]
