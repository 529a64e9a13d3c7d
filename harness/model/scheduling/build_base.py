"""Chooses what new work is built on.

With `land = "branch"` that is the preview, so one task can follow another overnight.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.model.base.ids import PREVIEW_BRANCH, Sha, TaskId
from harness.model.config.policy import Base
from harness.model.records.work import Preview
from harness.model.tasks.task import Task


@dataclass(frozen=True)
class BuildBase:
    """The commit that new work starts from, and the state of the preview."""

    base: Base
    tasks: tuple[TaskId, ...] = ()
    """Those that are previewed, in their order."""
    behind: bool = False
    """The target has moved since the preview was tested."""
    stale: bool = False
    """The preview holds work that has since been taken back, so nothing may be built on it."""


def choose_build_base(target: Base, preview: Preview | None, open_tasks: Iterable[Task]) -> BuildBase:
    """Return the preview if it holds exactly the previewed tasks, and otherwise the target."""
    previewed = {task.id for task in open_tasks if task.gate.previewed}
    if not target.policy.landing.has_preview or not preview or not previewed:
        return BuildBase(target)
    tasks, behind = tuple(task for task in preview.tasks if task in previewed), preview.base != target.commit
    if tasks != preview.tasks:
        return BuildBase(target, tasks, behind, stale=True)
    return BuildBase(make_preview_base(target, preview.commit), tasks, behind)


def make_preview_base(target: Base, commit: Sha) -> Base:
    return target.but(target=PREVIEW_BRANCH, commit=commit, above=target.commit)
