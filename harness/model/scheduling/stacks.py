"""Decides which unlanded candidates each changeset stands on, and which it must wait for or move off.

These always hold:

- A changeset takes a *place* when its first candidate has been merged on trial. It keeps that place until it
  lands, though nothing stands on it while it is parked or cancelled.
- It stands only on changesets with an earlier place, so there is no cycle.
- Nothing new starts on a stack until all that is beneath has a candidate that has been merged on trial.
- It lands after all that it stands on. It leaves one only by a recorded move, which voids its reviews.
- Overlap alone never makes it wait for a lower priority, or for a person if it merges without their work.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from harness.model.base.ids import Sha, TaskId
from harness.model.base.marks import describe_wait
from harness.model.base.text import count, listing
from harness.model.records.work import Stack
from harness.model.scheduling.overlap import Blocker, Contention, Footprint, find_overlap, is_ordered_folder
from harness.model.scheduling.steps import MoveOff, Snapshot, VoidChecks, Wait
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.resources import explain_landing_conflict
from harness.model.tasks.states import IN_GATE, State
from harness.model.tasks.task import Task

_MOST_TRIED = 20
"""Changesets in one trial merge, besides what they stand on. A conflict with an earlier one is found in the lane."""


@dataclass(eq=False)
class _Layer:
    """One changeset, as the others that might stand on it see it."""

    changeset: Changeset
    footprint: Footprint
    place: float = math.inf
    beneath: list["_Layer"] = field(default_factory=list)
    """All that it stands on, however indirectly, lowest first."""
    gone: list[TaskId] = field(default_factory=list)
    """The tasks that it overlapped and stood on, and that nothing may stand on any longer."""
    lacks: list[TaskId] = field(default_factory=list)
    """Likewise, those that it comes after."""
    is_usable: bool = False
    """Others may stand on it."""
    is_stalled: bool = False
    """It or one beneath cannot land until a person acts."""
    is_placed: bool = False
    """It has been merged on trial as it now is, on what is now beneath it."""

    @property
    def is_settled(self) -> bool:
        """Whether its candidate is final for now: merged on trial, owing no repair, and not in mid-landing."""
        return self.is_placed and self.changeset.is_built and not self.changeset.tasks[0].delivery.landing


class Stacks:
    """The stacks of one snapshot. Previewed work is in every base already, so it is in none of them."""

    def __init__(self, snapshot: Snapshot, stuck: Collection[TaskId] = ()) -> None:
        """`stuck` are tasks that need an agent and can get none without the owner."""
        self._snapshot, self._stuck, self._rules = snapshot, stuck, snapshot.base.policy.schedule
        self._open = {task.id: task for changeset in snapshot.changesets for task in changeset.tasks}
        self._exclusive = [each for each in snapshot.changesets if each.exclusive]
        self._sides = {task: each.ids for each in snapshot.changesets if each.contracts for task in each.ids}
        self._layers: dict[TaskId, _Layer] = {}
        self._placed: list[_Layer] = []
        self._being_placed: list[_Layer] = []
        self.contention = Contention(snapshot.rates, snapshot.workers)
        started = [each for each in snapshot.changesets if each.candidates and not each.is_previewed]
        for changeset in sorted(started, key=lambda each: each.place or math.inf):
            self._add(changeset)
        for operation in snapshot.running:
            if operation.kind in ("build", "check") and operation.tasks[0] in self._open:
                self.note_start(operation.kind, self._open[operation.tasks[0]])

    def _add(self, changeset: Changeset) -> None:
        layer = self._describe(changeset, changeset.place or math.inf)
        self._layers.update(dict.fromkeys(changeset.ids, layer))
        self._placed += [layer] if layer.is_usable else []
        is_coming = layer.is_usable or all(task.state in IN_GATE for task in changeset.tasks)
        is_ready = layer.is_usable and _is_wholly_settled(layer) and not self._is_too_deep([layer])
        awaits_owner = _is_guarded(changeset) and not changeset.is_in(State.QUEUED)
        awaits_resource = explain_landing_conflict(changeset, self._exclusive)
        if is_coming and not (is_ready or layer.is_stalled or awaits_owner or awaits_resource):
            self._block(changeset.tasks[0], layer.footprint)

    def _describe(self, changeset: Changeset, place: float) -> _Layer:
        """Work out how a changeset stands, from the layers that have been added so far: those with earlier places."""
        footprints = (self._snapshot.footprints.get(task, ()) for task in changeset.ids)
        layer = _Layer(changeset, frozenset().union(*footprints))
        after = [task for task in changeset.after if task in self._open and not self._open[task].gate.previewed]
        if not all(self._is_usable(task) for task in after):
            place = math.inf  # It will need a place behind theirs.
        overlapped = [task for task in changeset.beneath if task not in after and not self._is_delivered(task)]
        layer.lacks = [task for task in after if not self._is_usable(task)]
        layer.gone = [task for task in overlapped if not self._is_usable(task)]
        layer.place, layer.beneath = place, _flatten(map(self._layers.get, filter(self._is_usable, after + overlapped)))
        is_clear = not (_is_guarded(changeset) or explain_landing_conflict(changeset, self._exclusive))
        layer.is_usable = place < math.inf and changeset.is_in_line and is_clear
        layer.is_stalled = bool(
            layer.lacks
            or changeset.is_offered
            or any(task.hold and not task.hold.stops_all for task in changeset.tasks)
            or any(task.ownership.is_external or task.id in self._stuck for task in changeset.tasks)
            or any(each.is_stalled for each in layer.beneath)
        )
        now, placement = _list_candidates(layer.beneath), changeset.placement
        layer.is_placed = bool(placement and not layer.gone and now.items() <= placement.on.items())
        return layer

    def _is_usable(self, task: TaskId) -> bool:
        return task in self._layers and self._layers[task].is_usable

    def _is_delivered(self, task: TaskId) -> bool:
        return task in self._snapshot.landed or (task in self._open and self._open[task].gate.previewed)

    def _get(self, changeset: Changeset) -> _Layer:
        return self._layers.get(changeset.ids[0]) or self._describe(changeset, math.inf)

    def _block(self, task: Task, footprint: Footprint) -> None:
        if self._rules.overlap == "avoid" and not task.spec.seal:
            self.contention.add(Blocker(task.id, task.spec.priority, footprint))

    def note_start(self, kind: str, task: Task) -> None:
        """Take account of a build or a run of checks that is under way, or has just been decided on."""
        if kind == "build":
            footprints = (self._snapshot.footprints.get(side, ()) for side in self._sides.get(task.id, (task.id,)))
            self._block(task, frozenset().union(*footprints))
        elif (layer := self._layers.get(task.id)) and layer.place == math.inf:
            self._being_placed.append(layer)

    def find_correction(self, changeset: Changeset) -> MoveOff | VoidChecks | None:
        """Return the step that a changeset needs because of what has become of those beneath it, if any."""
        if changeset.is_previewed or not (layer := self._layers.get(changeset.ids[0])) or layer.lacks:
            return None
        if layer.gone:
            return MoveOff(changeset.tasks, f"{listing(layer.gone)} cannot land for now", tuple(layer.gone))
        if spare := self._find_spare(layer):
            return MoveOff(changeset.tasks, f"it need not wait for {listing(spare)}", spare)
        if changeset.checked and changeset.placement and not layer.is_placed:
            return VoidChecks(changeset.tasks, "work beneath it has changed")
        return None

    def _find_spare(self, layer: _Layer) -> tuple[TaskId, ...]:
        """Return the tasks beneath that wait for a person or are less urgent, and that the changeset can do without.

        Every pull request may wait for one. A changeset that is to be repaired stays on whatever is ready for that.
        """
        changeset, placement = layer.changeset, layer.changeset.placement
        if changeset.is_built and not (placement and layer.is_placed):
            return ()
        is_by_pull = self._snapshot.base.policy.landing.uses_forge
        needed = {*changeset.after, *(placement.needs if placement else ())}

        def may_leave(other: _Layer) -> bool:
            if changeset.is_built:
                is_slower = other.changeset.priority < changeset.priority and not other.changeset.is_in(State.QUEUED)
                return other.is_stalled or is_by_pull or is_slower
            stack = _flatten([other]) if other.is_stalled else ()
            return not all(each.is_placed and each.changeset.is_built for each in stack)

        kept = _flatten(each for each in layer.beneath if needed & set(each.changeset.ids) or not may_leave(each))
        return tuple(task for each in layer.beneath if each not in kept for task in each.changeset.ids)

    def choose_for_build(self, task: Task, changeset: Changeset) -> Stack | Wait:
        """Return what a build is to start from: what the task stands on already, and the candidates that it overlaps.

        A repair keeps its place, so it looks at no new overlap.
        """
        if wait := self.find_wait(changeset):
            return wait
        if self._rules.after == "landed" and (early := [each for each in changeset.after if each in self._layers]):
            return Wait(f"it comes after {listing(early)}")
        if (known := self._layers.get(task.id)) and known.place < math.inf:
            return _make_stack(known.beneath)
        footprint, rates = self._snapshot.footprints.get(task.id, frozenset()), self._snapshot.rates
        is_avoiding = self._rules.overlap == "avoid" and not task.spec.seal
        if blocked := is_avoiding and self.contention.find_blocker(footprint, task.spec.priority, changeset.ids):
            return _wait_for_path(*blocked)
        layer = self._get(changeset)
        ahead = filter(_is_wholly_settled, self._list_ahead(layer) if is_avoiding else ())
        overlaps = {other: path for other in ahead if (path := find_overlap(footprint, other.footprint, rates))}
        if not self._is_too_deep([*layer.beneath, *overlaps]):
            return _make_stack(layer.beneath, overlaps)
        if overlaps:
            last, path = overlaps.popitem()
            return _wait_for_path(path, last.changeset.ids[0])
        return Wait(f"policy allows {count(self._rules.depth, 'unreviewed candidate')} beneath a new build")

    def _is_too_deep(self, layers: Iterable[_Layer]) -> bool:
        unreviewed = sum(not task.gate.approved for each in _flatten(layers) for task in each.changeset.tasks)
        return unreviewed > self._rules.depth

    def choose_for_checks(self, changeset: Changeset) -> Stack | Wait:
        """Return what a changeset is to be checked on, and the others ahead that it must merge with on trial."""
        layer = self._get(changeset)
        ahead = () if changeset.tasks[0].build.previewed_at else self._list_ahead(layer)  # The preview keeps its order.
        sharing = [other for other in ahead if other.footprint & layer.footprint][-_MOST_TRIED:]
        ordered = [other for other in sharing if any(map(is_ordered_folder, other.footprint & layer.footprint))]
        required = _flatten([*layer.beneath, *ordered])
        if wait := self.find_wait(changeset) or _wait_for_unsettled(required):
            return wait
        rivals = self._being_placed if layer.place == math.inf else ()
        first = [other for other in rivals if _may_stand_on(layer, other) and other.footprint & layer.footprint]
        first += [each for each in _flatten(sharing) if not each.is_placed or each.changeset.tasks[0].delivery.landing]
        return Wait(f"{first[0].changeset.name} goes first") if first else _make_stack(required, sharing)

    def find_wait(self, changeset: Changeset) -> Wait | None:
        """Return why no agent or check may start on what the changeset stands on, or None."""
        if not (changeset.after or changeset.beneath) or changeset.is_previewed:
            return None
        layer = self._get(changeset)
        return Wait(f"it comes after {listing(layer.lacks)}") if layer.lacks else _wait_for_unsettled(layer.beneath)

    def get_stack(self, changeset: Changeset) -> Stack:
        """Return what the changeset stands on now."""
        return _make_stack(self._get(changeset).beneath)

    def stands_on(self, changeset: Changeset, other: Changeset) -> bool:
        layer = self._layers.get(changeset.ids[0])
        return bool(layer and (other.ids[0] in layer.lacks or self._layers.get(other.ids[0]) in layer.beneath))

    def _list_ahead(self, layer: _Layer) -> list[_Layer]:
        """Return the changesets with an earlier place that this one may come to stand on because they overlap."""
        ahead = (other for other in self._placed if other.place < layer.place and not other.is_stalled)
        return [other for other in ahead if _may_stand_on(layer, other)]

    def sort_queue(self, queue: Sequence[Changeset], in_flight: Collection[TaskId] = ()) -> list[Changeset]:
        """Return the queued changesets that can join a train, each behind all that it stands on."""
        queued = {changeset.ids for changeset in queue}
        can_share_train = not self._snapshot.base.policy.landing.uses_forge
        line: dict[tuple[TaskId, ...], Changeset] = {}
        for changeset in queue:
            layer = self._layers.get(changeset.ids[0])
            beneath = [each.changeset for each in layer.beneath] if layer else []
            waited_for = [each for each in beneath if each.ids[0] not in in_flight]
            if not (layer and layer.lacks) and (can_share_train or not beneath):
                is_whole = all(each.ids in queued for each in waited_for)
                line |= {each.ids: each for each in (*waited_for, changeset) if is_whole}
        return list(line.values())


def _is_wholly_settled(layer: _Layer) -> bool:
    return all(each.is_settled for each in (layer, *layer.beneath))


def _is_guarded(changeset: Changeset) -> bool:
    """Tell whether a changeset needs the owner's approval. Even with it, it may alter what only the target may give."""
    return bool(changeset.placement and changeset.placement.needs_owner)


def _may_stand_on(layer: _Layer, other: _Layer) -> bool:
    """Tell whether overlap may put one changeset behind another. Sealed work is hidden from its rivals."""
    is_sealed = layer.changeset.is_sealed or other.changeset.is_sealed
    is_as_urgent = other.changeset.priority >= layer.changeset.priority
    return is_as_urgent and not is_sealed and other.changeset.ids != layer.changeset.ids


def _flatten(layers: Iterable[_Layer | None]) -> list[_Layer]:
    """Return these layers and all that they stand on, lowest first."""
    return sorted({each for top in layers if top for each in (top, *top.beneath)}, key=lambda each: each.place)


def _list_candidates(layers: Iterable[_Layer]) -> dict[TaskId, Sha]:
    return {task: work.commit for layer in layers for task, work in layer.changeset.candidates.items()}


def _make_stack(required: Sequence[_Layer], wanted: Iterable[_Layer] = ()) -> Stack:
    layers, needed = _list_candidates(_flatten([*required, *wanted])), _list_candidates(required)
    return Stack(layers=layers, optional=tuple(task for task in layers if task not in needed))


def _wait_for_unsettled(layers: Iterable[_Layer]) -> Wait | None:
    unsettled = next((each for each in layers if not each.is_settled), None)
    return Wait(f"it is stacked on {unsettled.changeset.name}, which goes first") if unsettled else None


def _wait_for_path(path: str, behind: TaskId) -> Wait:
    return Wait(f"it {describe_wait(path, behind)}", path=path, behind=behind)
