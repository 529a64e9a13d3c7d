"""Finds previewed work that the owner has put on the target by hand, so that it is not landed a second time."""

from collections import defaultdict
from collections.abc import Sequence

from harness.model.base.ids import Sha, TaskId
from harness.model.records.events import LandingObserved
from harness.model.records.work import Landing, Preview
from harness.model.tasks.states import IN_GATE
from harness.project.workspace.context import Context
from harness.system.git import history
from harness.system.git.history import Commit
from harness.system.git.merge import Merger, open_merger
from harness.tasks.writes import write


def record_hand_merges(context: Context) -> bool:
    """Record each previewed task that the target holds as landed, with no receipt. Return whether there were any."""
    project, base = context.project, context.base
    with project.ledger.read() as reader:
        preview = reader.preview()
        if not preview or preview.base == base.commit or not any(reader.task(t).gate.previewed for t in preview.tasks):
            return False
    project.obtain(preview.commit)
    if not (found := _find_landings(context, preview)):
        return False
    with write(project) as tx:
        before = tx.head()
        for commit, ids in found.items():
            tasks = tuple(task.id for task in map(tx.task, ids) if task.gate.previewed and task.state in IN_GATE)
            if tasks and commit.parent:
                where = {"target": base.target, "base": commit.parent, "commit": commit.sha, "tree": commit.tree}
                landing = Landing.model_validate(where | {"receipt": None, "tasks": tasks, "remote": base.remote})
                tx.append(LandingObserved(tasks=tasks, landing=landing))
        return tx.head() != before


def _find_landings(context: Context, preview: Preview) -> dict[Commit, list[TaskId]]:
    """Map commits of the target to the previewed tasks that they brought: by a merge, a rebase, a pick or a squash."""
    repository, since = context.repository, f"{preview.base}..{context.base.commit}"
    shown = history.log(repository, f"{preview.base}..{preview.commit}")
    added = history.log(repository, since)
    theirs = [commit for commit in added if not commit.receipts]
    found: dict[Commit, list[TaskId]] = defaultdict(list)
    with open_merger(repository, context.project.worktrees, context.base.commit) as merge:
        finder = _CommitFinder(context, merge, [*theirs, *added[-1:]])
        squash = None
        for commit in reversed(shown):  # A squash holds all that is beneath the last task in it.
            own = commit if commit in theirs else finder.find_holder(commit.parent, commit.sha)
            squash = squash or finder.find_holder(preview.base, commit.sha)
            if holder := own or squash:
                found[holder] += map(TaskId, commit.tasks)
    return dict(reversed(found.items()))


class _CommitFinder:
    def __init__(self, context: Context, merge: Merger, commits: Sequence[Commit]) -> None:
        self._repository, self._merge, self._tip = context.repository, merge, context.base.commit
        self._paths = {each: set(self._repository.changed(each.parent, each.sha)) for each in commits if each.parent}

    def find_holder(self, old: Sha | None, new: Sha) -> Commit | None:
        """Find the first commit that holds the whole change from `old` to `new`, however many commits brought it."""
        if not old or not (paths := set(self._repository.changed(old, new))):
            return None
        for commit in (each for each, changed in self._paths.items() if paths & changed or each.sha == self._tip):
            merged = self._merge.apply(commit.tree, new, old)
            if merged.tree == commit.tree and not merged.conflicts:
                return commit
        return None
