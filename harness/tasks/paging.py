"""Splits a long list into pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Paging:
    page: int
    """From 1. One past the end is taken to mean the last."""
    pages: int
    size: int
    total: int

    @property
    def start(self) -> int:
        return (self.page - 1) * self.size

    def of(self, items: Sequence[T]) -> list[T]:
        """Return the items on this page."""
        return list(items[self.start : self.start + self.size])


def paginate(total: int, page: int, size: int) -> Paging:
    pages = max(-(-total // size), 1)
    return Paging(min(page, pages), pages, size, total)
