"""Lets threads that want the same slow answer at the same time share one computation of it."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from harness.system.process.launch import Stopped

T = TypeVar("T")


@dataclass
class _Work(Generic[T]):
    ended: threading.Event = field(default_factory=threading.Event)
    answer: T | None = None


class SingleFlight(Generic[T]):
    """The computations that are under way, by question."""

    def __init__(self) -> None:
        self._under_way: dict[Hashable, _Work[T]] = {}

    def once(self, question: Hashable, work_out: Callable[[], T], stop: threading.Event) -> T:
        """Return the answer, computing it only if no other thread is doing so already.

        Nothing is remembered afterwards. If whoever began it fails or is stopped, the next one begins again.
        """
        own = _Work[T]()
        while (theirs := self._under_way.setdefault(question, own)) is not own:
            while not theirs.ended.wait(0.05):
                if stop.is_set():
                    raise Stopped
            if theirs.answer is not None:
                return theirs.answer
        try:
            own.answer = work_out()
            return own.answer
        finally:
            del self._under_way[question]
            own.ended.set()
