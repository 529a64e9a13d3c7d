"""Works out how a base differs from the one that a candidate was built on, and whether only other tasks moved it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.model.base.ids import Sha, TaskId
from harness.model.tasks.task import Task
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.history import Commit


@dataclass(frozen=True)
class Drift:
    """The commits by which two bases differ. A task that is in both as the same candidate is in neither list."""

    added: list[Commit]
    gone: list[Commit]
    """The work of tasks that were beneath the candidate, and have since changed or left."""
    is_race: bool
    """All that differs is work that other tasks of this ledger finished first."""


def find_drift(context: Context, task: Task, onto: Sha, paths: Sequence[str] = ()) -> Drift:
    """Compare `onto` with the base of a task's candidate, in these paths or else in all."""
    assert task.build.candidate
    origin, only = task.build.candidate.base, [f":(literal){path}" for path in paths[:100]]
    added = history.log(context.repository, "--no-merges", f"{origin}..{onto}", "--", *only)
    missing = history.log(context.repository, "--no-merges", f"{onto}..{origin}", "--", *only)
    with context.project.ledger.read() as reader:
        known = {id: other for id in list_tasks(added) if (other := reader.find_task(id))}

    def is_unchanged(id: TaskId) -> bool:
        return id in known and task.stack.built_on.get(id) in (None, known[id].build.candidate_commit)

    same = set(filter(is_unchanged, list_tasks(missing)))
    added, gone = ([each for each in some if not same.issuperset(each.tasks or [""])] for some in (added, missing))
    is_race = bool(added) and not gone and all(each.tasks and known.keys() >= set(each.tasks) for each in added)
    return Drift(added, [each for each in gone if each.tasks], is_race)


def list_tasks(commits: Iterable[Commit]) -> tuple[TaskId, ...]:
    return tuple(dict.fromkeys(TaskId(task) for commit in commits for task in commit.tasks))
