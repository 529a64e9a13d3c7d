"""Defines caveats: what harness noticed when it saved a builder's files.

A caveat is recorded with the work. The same words go to the reviewer, the next builder, `show` and the receipt.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from harness.model.base.fields import Model
from harness.model.base.text import one_line, sanitize

Kind = Literal["output", "placeholder", "source", "ignored", "unkept", "refused", "job", "large", "aside", "damaged"]

LARGE_FILE = 10 * 2**20

_MOST_NAMES = 20
_SAYS: dict[Kind, str] = {
    "output": "Left out, as a tool's output",
    "placeholder": "Left out, as empty read-only files that a sandbox made",
    "source": "Left out, as an ignore rule matches them, though they look like new source. Kept for the next round",
    "ignored": "Left out, as an ignore rule matches them, but kept for the next round",
    "unkept": "Left out, as an ignore rule matches them, and not kept",
    "refused": "Left out, as git cannot store them",
    "job": "Still running when a builder exited, and cut short, so what they wrote may be incomplete",
    "large": "Very large",
    "aside": "Left out, as commits or stashes that the files do not show, but kept",
    "damaged": "Left out, as commits or stashes whose objects are damaged, and not kept",
}
_UNREPEATED = ("unkept", "refused", "job", "aside", "damaged")
"""Kinds that the next round's worktree shows no sign of, though they are still true of the work."""


class Caveat(Model):
    kind: Kind
    names: tuple[str, ...]
    """The first few paths or commands."""
    count: int

    @property
    def is_routine(self) -> bool:
        """Whether it names only what tools and sandboxes leave behind, which the owner need not hear of."""
        return self.kind in ("output", "placeholder", "ignored", "unkept")

    @property
    def text(self) -> str:
        more = f" and {self.count - len(self.names):,} more" if self.count > len(self.names) else ""
        return f"{_SAYS[self.kind]}: {', '.join(self.names)}{more}."


def make_caveats(found: Iterable[tuple[Kind, Sequence[str]]]) -> tuple[Caveat, ...]:
    """Make a caveat for each kind that has any names."""
    return tuple(
        Caveat(kind=kind, names=tuple(one_line(sanitize(name), 300) for name in names[:_MOST_NAMES]), count=len(names))
        for kind, names in found
        if names
    )


def carry_over(earlier: Iterable[Caveat], new: Iterable[Caveat]) -> tuple[Caveat, ...]:
    """Add to a round's caveats those of earlier rounds that still hold."""
    return tuple(dict.fromkeys((*(each for each in earlier if each.kind in _UNREPEATED), *new)))


def describe_larger(sizes: dict[str, int], limit: int) -> dict[str, str]:
    """Name each file that is over the limit together with its size, largest first."""
    larger = sorted((path for path in sizes if sizes[path] > limit), key=lambda path: -sizes[path])
    return {path: f"{path} ({sizes[path] / 2**20:,.0f} MiB)" for path in larger}


def find_untold_source(earlier: Iterable[Caveat], new: Iterable[Caveat]) -> Caveat | None:
    """Return the caveat about ignored source, unless this round's builder was already told of some."""
    if any(caveat.kind == "source" for caveat in earlier):
        return None
    return next((caveat for caveat in new if caveat.kind == "source"), None)
