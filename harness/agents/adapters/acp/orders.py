"""Defines what the ACP client is told to do, and answers an agent's requests for permission from that."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness.agents.adapters.protocol import Server
from harness.model.base.fields import Model, match_paths
from harness.model.records.spend import Grant
from harness.system.process.access import Access

_CHANGES = ("edit", "delete", "move")


class Orders(Model):
    """One attempt, as the client gets it on its stdin."""

    profile: str | None
    home: Path
    folder: Path
    """The worktree, by the path at which the session knows it."""
    worktree: Path
    resumes: str | None
    model: str | None
    effort: str | None
    server: Server | None
    prompt: str
    """If it is empty, the session is only opened."""
    pictures: tuple[Path, ...]
    builds: bool
    grant: Grant
    access: Access


def explain_refusal(orders: Orders, kind: str | None, paths: Sequence[str]) -> str | None:
    """Return why a tool call of this kind, on these paths, is beyond the attempt's grant, or None if it is within it.

    This spares an agent some wasted work. Nothing relies on it, since an agent need not ask.
    """
    if kind == "switch_mode":
        return "nobody is here to approve a change of mode"
    if not orders.builds and kind in (*_CHANGES, "execute", "fetch"):
        return "this attempt may only read"
    for path in (Path(os.path.normpath(orders.folder / each)) for each in paths):
        inside = next(
            (path.relative_to(top) for top in (orders.folder, orders.worktree) if path.is_relative_to(top)), None
        )
        level = orders.access.find_level(orders.worktree / inside if inside else path)
        if kind in _CHANGES and level != "writable":
            return f"{path} cannot be written"
        if kind in _CHANGES and inside and not all(match_paths(each, [str(inside)]) for each in orders.grant.paths):
            return f"{inside} is outside the paths of this task (to undo an earlier change there, use git)"
        if level == "hidden":
            return f"{path} is hidden"
    return None
