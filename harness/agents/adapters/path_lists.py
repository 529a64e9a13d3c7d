"""Restates what an agent may reach for a sandbox whose rules do not nest, by listing what is beside a hidden path."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from harness.system.process.access import Access, Level

_MOST_NAMES = 250
"""A sandbox makes a mount for each path that it is given, and all of them must fit in one argument."""


def simplify_rules(access: Access) -> dict[Path, Level]:
    """Return only the access rules that differ from what a path inherits from its parent."""
    return {path: level for path, level in access.levels.items() if level != access.find_level(path.parent)}


def list_around(folder: Path, holes: Collection[Path]) -> Iterator[Path]:
    """List the largest paths that make up a folder without these holes. Links are listed, and not followed."""
    inside = [hole for hole in holes if hole.is_relative_to(folder)]
    if not inside:
        yield folder
    elif folder not in inside:
        on_the_way = {hole.relative_to(folder).parts[0] for hole in inside}
        for name in sorted({*list_names(folder), *on_the_way}):
            yield from list_around(folder / name, inside) if name in on_the_way else [folder / name]


def list_names(folder: Path) -> list[str]:
    """List a folder. A crowded one is cut short, after the likely tools: what a variable names, and dotted names."""
    names = []
    with suppress(OSError):
        names = [entry.name for entry in os.scandir(folder) if entry.name.isprintable()]
    if len(names) <= _MOST_NAMES:
        return names
    mentioned = "\n".join(os.environ.values())
    names.sort(key=lambda name: (f"{folder / name}" not in mentioned, not name.startswith("."), name))
    return names[:_MOST_NAMES]
