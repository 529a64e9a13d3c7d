"""Records which file each ready task waits for, and behind whom, so that `status` can say so."""

from collections import defaultdict

from harness.model.base.ids import TaskId
from harness.model.records.events import OverlapsNoted
from harness.model.scheduling.steps import Decision, Snapshot
from harness.project.project import Project


class OverlapNotes:
    """What the ledger has been told of those waits. An event is written only when that changes."""

    def __init__(self, project: Project) -> None:
        self._project = project
        with project.ledger.read() as reader:
            self._behind, self._paths = reader.contested_paths(), reader.awaited_paths()

    def update(self, snapshot: Snapshot, decision: Decision) -> None:
        """Record a decision's waits. A task that a large board leaves out keeps its path while that is contested."""
        contested = decision.contention.by_path if snapshot.chains else {}
        behind = {path: contested[path][0].task for path in self._behind if contested.get(path)}
        changed: dict[str, list[TaskId]] = defaultdict(list)
        for task in (task for changeset in (*snapshot.changesets, *snapshot.left_out) for task in changeset.ids):
            wait = decision.waits.get(task)
            if wait and wait.path and wait.behind:
                behind[wait.path] = wait.behind
            if (path := (wait and wait.path) or "") != self._paths.get(task, ""):
                changed[path].append(task)
        self._record(behind, changed)

    def clear(self) -> None:
        """Record that nothing waits for a file, since the run that ordered the tasks has ended."""
        self._record({}, {})

    def _record(self, behind: dict[str, TaskId], changed: dict[str, list[TaskId]]) -> None:
        if changed or behind != self._behind:
            with self._project.ledger.record() as tx:
                tx.append(OverlapsNoted(behind=behind, waiting={path: tuple(ids) for path, ids in changed.items()}))
            self._behind = behind
            self._paths |= {task: path for path, tasks in changed.items() for task in tasks}
