"""Defines who wrote something into memory, and who may be shown it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from harness.model.base.fields import Exact, Model
from harness.model.base.ids import OperationId, TaskId
from harness.model.base.text import one_line


class Author(Model):
    kind: Literal["owner", "agent", "harness", "outside"]
    """`outside` is another machine, or a folder that the owner has opted in."""
    name: Exact
    task: TaskId | None = None
    attempt: OperationId | None = None

    def __str__(self) -> str:
        name = {"owner": "the owner", "harness": "the harness"}.get(self.kind) or one_line(self.name, 120)
        return f"{name} on {one_line(self.task)}" if self.task else name


HARNESS = Author(kind="harness", name="harness")
BY_A_SIBLING = "sealed: another task with the same seal wrote it"


@dataclass(frozen=True)
class Viewer:
    """Whoever memory is being selected for. The owner has no tasks, and nothing is sealed from them."""

    tasks: tuple[TaskId, ...] = ()
    at_work: bool = False
    """It is an attempt, or holds a claim."""
    reviews: bool = False
    siblings: frozenset[TaskId] = frozenset()
    has_landed: Callable[[TaskId], bool] = lambda _: True

    def explain_seal(self, author: Author) -> str | None:
        """Return why this author's words are hidden from the viewer, or None if they may be shown.

        The reason is shown to the viewer, so it names no one.
        """
        if author.kind == "owner":
            return None
        if not self.reviews:
            return BY_A_SIBLING if author.task in self.siblings else None
        if author.kind != "outside" and author.task and author.task not in self.tasks and self.has_landed(author.task):
            return None
        return "sealed: a reviewer gets only the owner's words, and what other landed work left"
