"""Gives each task's footprint to the controller's turns, and remembers what was costly to work out."""

import posixpath
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain

from harness.model.base.ids import Sha, TaskId
from harness.model.base.marks import UNFORESEEN, UNPREDICTED
from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Base
from harness.model.scheduling.footprints import FileIndex, FootprintRules, predict_footprint
from harness.model.scheduling.overlap import Footprint, is_ordered_folder
from harness.model.tasks.states import State
from harness.model.tasks.task import Task
from harness.system.git.repository import Repository
from harness.system.git.unions import select_unions_at

_FRESH_FOR = 60.0
"""Seconds for which a list of the target's files serves, though the target has moved."""
_Source = tuple[TaskSpec | None, tuple[str, ...]]
"""What a footprint was made from: an assignment to predict from, if any, and the paths that were seen."""


class Footprints:
    """The footprints of the tasks that are ready or have been started."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._base: Base | None = None
        self._known: dict[TaskId, tuple[_Source, Footprint]] = {}

    def read(self, base: Base, tasks: Iterable[Task]) -> dict[TaskId, Footprint]:
        sources = {task.id: source for task in tasks if (source := _find_source(task))}
        if sources:
            self._follow(base)
        if new := {id: each for id, each in sources.items() if id not in self._known or self._known[id][0] != each}:
            self._work_out(base, new)
        return {id: self._known[id][1] for id in sources}

    def _follow(self, base: Base) -> None:
        """Forget everything if the policy or the attributes have changed."""
        old, self._base = self._base, base
        if (
            old
            and old.policy_digest == base.policy_digest
            and not self._have_attributes_changed(old.commit, base.commit)
        ):
            return
        self._known, self._rules = {}, FootprintRules(base.policy)
        self._list_files(base.commit)
        texts = [self._repository.objects.file(base.commit, path) for path in self._files.find_named(".gitattributes")]
        with suppress(FileNotFoundError):
            texts.append((self._repository.common_dir / "info" / "attributes").read_bytes())
        self._may_have_unions = any(b"union" in text for text in texts if text)

    def _have_attributes_changed(self, old: Sha, new: Sha) -> bool:
        if old != new and not self._repository.objects.find(f"{old}^{{tree}}"):
            return True
        return old != new and ".gitattributes" in map(posixpath.basename, self._repository.changed(old, new))

    def _list_files(self, commit: Sha) -> None:
        self._files, self._listed = FileIndex(self._repository.paths(commit)), (commit, time.monotonic())

    def _work_out(self, base: Base, sources: dict[TaskId, _Source]) -> None:
        commit, listed_at = self._listed
        is_stale = commit != base.commit and time.monotonic() > listed_at + _FRESH_FOR
        if is_stale and any(spec for spec, _ in sources.values()):
            self._list_files(base.commit)
        predicted = {id: predict_footprint(spec, self._files, self._rules) for id, (spec, _) in sources.items() if spec}
        paths = {id: self._rules.make_footprint(seen).union(predicted.get(id, ())) for id, (_, seen) in sources.items()}
        unions = self._select_unions(base.commit, set(chain.from_iterable(paths.values())))
        for id, source in sources.items():
            marks = [UNFORESEEN if predicted[id] else UNPREDICTED] if id in predicted else []
            self._known[id] = source, paths[id].difference(unions).union(marks)

    def _select_unions(self, commit: Sha, paths: Collection[str]) -> frozenset[str]:
        files = [path for path in paths if self._may_have_unions and not is_ordered_folder(path)]
        return frozenset(select_unions_at(self._repository, commit, files) if files else ())


def _find_source(task: Task) -> _Source | None:
    if task.build.candidate:
        return None, (*task.build.paths, *task.stack.seen) if task.stack.seen else task.build.paths
    return (task.spec, task.stack.seen) if task.state in (State.READY, State.BUILDING) else None
