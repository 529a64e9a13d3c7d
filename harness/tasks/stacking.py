"""Merges unlanded changesets one on top of another.

A train, a lookahead, the preview and the base of a stacked build or check are all made in this way, so the same
changesets in the same order give the same tree wherever they are merged.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import Sha, TaskId
from harness.model.records.events import ChangesetPlaced
from harness.model.records.work import Stack
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Rework
from harness.project.workspace.context import Context
from harness.system.git.merge import Merger, open_merger
from harness.tasks.compose import Composed, compose
from harness.tasks.rework import send_back
from harness.tasks.writes import write


class StackChanged(Refused):
    """Work beneath an operation is not as it was decided on. That is no fault of the task above it."""

    def __init__(self, what: str) -> None:
        super().__init__("stack.changed", f"{what}.", RUN)


class MergedStack:
    """Changesets merged in order onto the context's base, with one commit for each."""

    def __init__(self, context: Context, merge: Merger) -> None:
        self.context, self.merge = context, merge
        self.layers: list[Composed] = []

    @property
    def tip(self) -> Sha:
        return self.layers[-1].commit if self.layers else self.context.base.commit

    @property
    def candidates(self) -> dict[TaskId, Sha]:
        return {task: work.commit for each in self.layers for task, work in each.changeset.candidates.items()}

    def compose(self, changeset: Changeset) -> Composed | Rework:
        """Merge a changeset onto the tip, without adding it."""
        return compose(self.context, self.merge, self.tip, changeset)

    def copy(self) -> "MergedStack":
        other = MergedStack(self.context, self.merge)
        other.layers = [*self.layers]
        return other


@contextmanager
def open_stack(context: Context) -> Iterator[MergedStack]:
    """Yield an empty stack on the context's base."""
    with open_merger(context.repository, context.project.worktrees, context.base.commit) as merge:
        yield MergedStack(context, merge)


def merge_layers(empty: MergedStack, stack: Stack | None) -> tuple[MergedStack, MergedStack]:
    """Merge a decided stack. Return its required layers alone, and then with those optional ones that merge.

    A required layer that does not merge is sent back. Then, or if a layer has changed, raise `StackChanged`.
    """
    context, required = empty.context, empty.copy()
    if not stack or not stack.layers:
        return required, required
    with context.project.ledger.read() as reader:
        layers = _read_layers(reader, stack)
    context.project.obtain(*(commit for layer in layers for commit in layer.commits))
    for layer in (each for each in layers if each.ids[0] not in stack.optional):
        if isinstance(composed := required.compose(layer), Rework):
            raise send_layer_back(context, layer, composed, required)
        required.layers.append(composed)
    whole = required.copy()
    for layer in (each for each in layers if each.ids[0] in stack.optional):
        lacks_layer = any(task in stack.layers and task not in whole.candidates for task in layer.prerequisites)
        if not lacks_layer and isinstance(composed := whole.compose(layer), Composed):
            whole.layers.append(composed)
    return required, whole


def _read_layers(reader: Reader, stack: Stack) -> list[Changeset]:
    layers = {changeset.ids: changeset for changeset in map(reader.changeset, stack.layers)}
    for layer in layers.values():
        for task in layer.tasks:
            if not task.is_in_line or task.build.candidate_commit != stack.layers.get(task.id):
                raise StackChanged(f"{task.id}, which is beneath it, has changed")
    return list(layers.values())


def send_layer_back(context: Context, layer: Changeset, rework: Rework, beneath: MergedStack) -> StackChanged:
    """Send back a changeset whose fault was found by work above it, and return the error that ends that work.

    It is repaired on top of those in `beneath` that it does not go with.
    """
    findings = [finding for each in rework.findings.values() for finding in each]
    others = [task for finding in findings for task in finding.fails_with if task in beneath.candidates]
    with write(context.project) as tx:
        if (now := tx.changeset(layer.ids[0])).subject == layer.subject and now.place and _can_be_sent_back(now):
            record_place(tx, ChangesetPlaced(tasks=now.ids, place=now.place, beneath=tuple(others), placement=None))
            send_back(tx, rework, context.policy)
    return StackChanged(f"{layer.name}, which is beneath it, must be repaired first: {findings[0].text}")


def _can_be_sent_back(changeset: Changeset) -> bool:
    is_busy = any(task.ownership.claim or task.delivery.landing for task in changeset.tasks)
    return changeset.is_in_line and changeset.is_built and not is_busy


def record_place(tx: Writer, placed: ChangesetPlaced) -> None:
    """Record a changeset's place. Its state may stay as it is, yet those that come after it may now start."""
    tx.append(placed)
    tx.touched.update(dict.fromkeys(other for task in placed.tasks for other in tx.affected_by(task)))


def read_stack(reader: Reader, changeset: Changeset) -> Stack:
    """Return what a changeset stands on now, for work that no controller has decided on."""
    found: dict[tuple[TaskId, ...], Changeset] = {}
    pending = list(changeset.prerequisites)
    while pending:
        layer = reader.changeset(pending.pop())
        if layer.is_in_line and not layer.is_previewed and layer.ids not in (*found, changeset.ids):
            found[layer.ids] = layer
            pending += layer.prerequisites
    in_order = sorted(found.values(), key=lambda each: each.place or 0)
    return Stack(layers={task: work.commit for each in in_order for task, work in each.candidates.items()})


def merge_stack(context: Context, stack: Stack | None) -> MergedStack:
    """Return the stack that an agent works on, merged. Nothing more can be merged onto it."""
    with open_stack(context) as empty:
        return merge_layers(empty, stack)[1]


def merge_without_blame(context: Context, changeset: Changeset) -> MergedStack:
    """Return as much as merges of what a changeset stands on now, for a command that records nothing."""
    with context.project.ledger.read() as reader:
        stack = read_stack(reader, changeset)
    return merge_stack(context, stack.but(optional=tuple(stack.layers)))


def compose_without_blame(context: Context, changeset: Changeset) -> Composed | Rework:
    """Merge a changeset onto as much as merges of what it stands on now, for a command that records nothing."""
    context.project.obtain(*changeset.commits)
    beneath = merge_without_blame(context, changeset)
    with open_stack(context) as empty:
        return compose(context, empty.merge, beneath.tip, changeset)
