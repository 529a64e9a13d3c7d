"""Defines a task's states, and every legal move between them.

These always hold:

- A state is never set. `status.derive_status` works it out from the task's record at the end of each transaction.
- Every move is in `TRANSITIONS`, or is one of the two that `is_legal` names. Any other aborts the transaction.
- Work goes forward one stage at a time, and can be sent back from any stage.
- A task is building exactly while it has a claim, and it has at most one.
- A task has landed only once git has shown that the target holds it, or it is closed as needing no change.
- While its landing is under way, a task stays queued, and nothing may change it.
"""

from enum import StrEnum


class State(StrEnum):
    WAITING = "waiting"
    READY = "ready"
    BUILDING = "building"
    CHECKING = "checking"
    REVIEWING = "reviewing"
    QUEUED = "queued"
    LANDED = "landed"
    PARKED = "parked"
    CANCELLED = "cancelled"


WAITING, READY, BUILDING, CHECKING, REVIEWING, QUEUED, LANDED, PARKED, CANCELLED = State

_SET_BACK = frozenset({WAITING, READY, CHECKING, PARKED, CANCELLED})

TRANSITIONS: dict[State, frozenset[State]] = {
    WAITING: _SET_BACK,
    READY: _SET_BACK | {BUILDING},
    BUILDING: _SET_BACK,
    CHECKING: _SET_BACK | {REVIEWING},
    REVIEWING: _SET_BACK | {QUEUED},
    QUEUED: _SET_BACK | {LANDED},
    PARKED: _SET_BACK,
    CANCELLED: _SET_BACK,
    LANDED: frozenset({PARKED}),  # The target has lost its change.
}

IN_GATE = frozenset({CHECKING, REVIEWING, QUEUED})
ACTIVE = frozenset({READY, BUILDING, *IN_GATE})
MEND = "harness tests --mend"
"""The next step of a task that the target's failing tests hold."""
FINISHED = frozenset({LANDED, CANCELLED})


def is_legal(old: State, new: State, *, merged: bool = False) -> bool:
    """Tell whether a task may move between these states.

    `merged` allows any move to `landed`: a person can merge a task's pull request at any stage, bring back a landing
    that was lost, or close a task as done elsewhere.
    """
    return old is new or new in TRANSITIONS[old] or (merged and new is LANDED)
