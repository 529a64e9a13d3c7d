"""Lets threads that want the same slow answer at the same time share one computation of it."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from harness.system.process.launch import Stopped

T = TypeVar("T")


@dataclass
class _Call(Generic[T]):
    ended: threading.Event = field(default_factory=threading.Event)
    result: T | None = None


class SingleFlight(Generic[T]):
    """The computations that are under way, by key."""

    def __init__(self) -> None:
        self._in_flight: dict[Hashable, _Call[T]] = {}

    def once(self, key: Hashable, compute: Callable[[], T], stop: threading.Event) -> T:
        """Return the result, computing it only if no other thread is doing so already.

        Nothing is remembered afterwards. If whoever began it fails or is stopped, the next one begins again.
        """
        own = _Call[T]()
        while (theirs := self._in_flight.setdefault(key, own)) is not own:
            while not theirs.ended.wait(0.05):
                if stop.is_set():
                    raise Stopped
            if theirs.result is not None:
                return theirs.result
        try:
            own.result = compute()
            return own.result
        finally:
            del self._in_flight[key]
            own.ended.set()
