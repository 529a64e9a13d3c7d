"""Finds the commits that hold a landed task's change, even after a rebase, and the tasks that a commit holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from harness.model.base.errors import BadInput
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import listing, one_line
from harness.model.records.work import Landing
from harness.project.project import Project
from harness.system.git import history
from harness.system.git.history import Commit
from harness.system.git.merge import Merger
from harness.system.git.repository import Repository


@dataclass(frozen=True)
class Change:
    """Consecutive commits that name the same tasks, or the merge that landed a train."""

    tasks: tuple[TaskId, ...]
    commits: tuple[Commit, ...]

    @property
    def base(self) -> Sha:
        assert self.commits[0].parent
        return self.commits[0].parent

    @property
    def last(self) -> Commit:
        return self.commits[-1]


def list_changes(repository: Repository, *selection: str) -> list[Change]:
    """Return the changes among the selected commits, oldest first. Commits that name no task are left out."""
    commits = (each for each in history.log(repository, *selection) if each.parent)
    groups = groupby(commits, lambda each: (_list_landed_tasks(repository, each), each.tasks))
    return [Change(tasks, tuple(group)) for (tasks, _), group in groups if tasks]


def _list_landed_tasks(repository: Repository, commit: Commit) -> tuple[TaskId, ...]:
    is_train = commit.receipts and not commit.tasks
    named = history.log(repository, f"{commit.parent}..{commit.sha}") if is_train else [commit]
    return list_tasks(named)


def list_tasks(commits: Iterable[Commit]) -> tuple[TaskId, ...]:
    """Return the tasks that these commits name in their trailers, each once."""
    return tuple(dict.fromkeys(TaskId(task) for commit in commits for task in commit.tasks))


def list_landed_changes(repository: Repository, landing: Landing) -> list[Change]:
    """Return the changes of a landing as it was made, or none if git no longer has it."""
    if not repository.objects.find(f"{landing.commit}^{{commit}}"):
        return []
    span = f"{landing.base}..{landing.commit}"
    if landing.pull:  # However the forge shaped it, the whole landing is one changeset's.
        return [Change(landing.tasks, tuple(history.log(repository, "--first-parent", span)))]
    return list_changes(repository, span)


def map_own_commits(changes: Iterable[Change]) -> dict[TaskId, Sha]:
    """Return the last commit of each task. The merge of a train is none of theirs."""
    return {task: each.last.sha for each in changes if each.last.tasks for task in each.tasks}


def is_same_change(repository: Repository, merge: Merger, original: Change, copy: Change) -> bool:
    """Tell whether a copy is just what git makes of the original on the copy's base, with no conflict."""
    merged = merge.apply(repository.objects.tree(copy.base), original.last.sha, original.base)
    return original.tasks == copy.tasks and merged.tree == copy.last.tree and not merged.conflicts


def find_tasks(project: Project, name: str) -> tuple[str, ...]:
    """Return the task with this id, or else the tasks that the commit of this name landed, or else the name."""
    with project.ledger.read() as reader:
        is_task = reader.find_task(name)
    if is_task or not (sha := project.repository.here.find(f"{name}^{{commit}}")):
        return (name,)
    [commit] = history.log(project.repository, "--no-walk", sha)
    named = _list_landed_tasks(project.repository, commit)
    with project.ledger.read() as reader:
        named = named or (reader.landing(sha).tasks if reader.is_landing(sha) else ())
        if known := tuple(filter(reader.find_task, named)):
            return known
    if named:
        message = f"{sha[:10]} is the work of {listing(named)}, which is not on this board."
        raise BadInput("task.unknown", message, f"harness receipt {sha[:10]}")
    hint = "`harness status` lists the tasks"
    raise BadInput("task.unknown", f'no task on this board made {sha[:10]}, "{one_line(commit.subject, 60)}".', hint)
