"""Defines what an importer is given, and the one form in which it returns any tool's task list."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol
from unicodedata import normalize

from harness.model.base import documents
from harness.model.base.fields import Model
from harness.model.base.text import strip_controls

DONE = "as done"
OPTIONAL = "as optional"


class Step(Model):
    """A piece of work that is too small for a build and a review of its own."""

    label: str
    """Its number in the list, such as T004 or 2.1."""
    text: str
    details: str = ""
    left_out: str | None = None
    """Why it is not to be built, in words that follow "Left out,"."""


class Item(Model):
    """A part of a list that is worth a task."""

    label: str
    """Its name in the list, which no other item has."""
    title: str
    id: str | None = None
    """The id that its task should have. By default, one is made of the spec's name and the title."""
    brief: str = ""
    background: str = ""
    """What the spec says about it. The files that this names are not expected to change."""
    criteria: tuple[str, ...] = ()
    """Besides its steps."""
    steps: tuple[Step, ...] = ()
    after: tuple[str, ...] = ()
    """The labels of other items."""
    priority: int = 0
    left_out: str | None = None
    holds_up: bool = False
    """Whether it is left out though it is still to be done, so that what comes after it cannot start."""

    @property
    def is_done(self) -> bool:
        """Whether it is marked as done, or some of its steps are and no other is to be built."""
        reasons = {step.left_out for step in self.steps}
        return self.left_out == DONE or (not self.left_out and DONE in reasons and None not in reasons)


class TaskList(Model):
    """Another tool's task list, as it is written."""

    kind: str
    rule: str
    """What becomes a task, in a few words."""
    name: str
    """Of its spec."""
    file: str
    """From the top of its repository, or absolute if it is in none."""
    items: tuple[Item, ...]
    spec: tuple[str, ...] = ()
    """The documents that it was made from, named as `file` is."""
    is_sequence: bool = False
    """Whether items come only after earlier ones, and still wait for those when one in between is done."""
    has_fixed_labels: bool = False
    """Whether the tool never gives an item's label to another."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ListFile:
    """A file that may be a task list, with a way to those around it."""

    path: Path
    """Absolute."""
    source: documents.Source

    @cached_property
    def text(self) -> str:
        return tidy(documents.decode(self.source.data, self.source, "plan", limited=True))

    @property
    def name(self) -> str:
        return self.name_of(self.path)

    @cached_property
    def root(self) -> Path | None:
        """The top of the checkout that it is in."""
        return next((folder for folder in self.path.parents if (folder / ".git").exists()), None)

    def name_of(self, path: Path) -> str:
        return (path.relative_to(self.root) if self.root and path.is_relative_to(self.root) else path).as_posix()

    def find_beside(self, *names: str) -> tuple[str, ...]:
        """Return the full names of those that exist in its folder."""
        return tuple(self.name_of(path) for name in names if (path := self.path.parent / name).exists())

    def read_beside(self, name: str) -> str:
        """Return the text of a file that is named from its folder, which is empty if that cannot be read."""
        try:
            with (self.path.parent / name).open("rb") as file:
                return tidy(documents.decode_lossily(file.read(documents.LARGEST)).replace("\r\n", "\n"))
        except OSError:
            return ""


class Importer(Protocol):
    """Reads one tool's task list. It writes nothing, and knows nothing of the board."""

    def accepts(self, file: ListFile) -> bool:
        """Tell whether the file is this tool's, by its name and a glance at its text."""

    def read(self, file: ListFile) -> TaskList:
        """Return the list, or raise `BadInput` with the line at fault."""


def tidy(text: str) -> str:
    """Return text without what differs from one editor to the next."""
    return strip_controls(normalize("NFC", text))


def join_paragraphs(*paragraphs: str | None) -> str:
    return "\n\n".join(each.strip("\n").rstrip() for each in paragraphs if each and each.strip())


def walk(start: Iterable[str], list_next: Callable[[str], Iterable[str]]) -> list[str]:
    """Return these labels and all that can be reached from them, each once."""
    reached = list(seen := dict.fromkeys(start))
    for id in reached:  # It grows as more are met.
        new = dict.fromkeys(each for each in list_next(id) if each not in seen)
        seen |= new
        reached += new
    return reached
