"""Reads what a running builder has changed so far, for the owner to see."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.model.base.errors import HarnessError
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.system.git.history import split_diff
from harness.system.git.worktrees.peeking import peek_at_changes
from harness.system.git.worktrees.pool import read_mark
from harness.system.git.worktrees.worktree import Worktree

_MOST_FILES, _MOST_TEXT = 100, 2**20


@dataclass(frozen=True)
class LivePatches:
    by_path: dict[str, str]
    more_files: int


def read_live_patches(project: Project, attempt: Operation) -> LivePatches | None:
    """Return a builder's patches, redacted, or None if its worktree is elsewhere or is no longer its own."""
    if attempt.kind != "build" or attempt.ended_at or not attempt.launch:
        return None
    project.learn_secrets()
    worktree, redact = Worktree(project.repository, Path(attempt.launch.worktree)), project.ledger.secrets.redact_text
    with suppress(HarnessError, OSError):  # Its files may change while they are read.
        if read_mark(worktree) != attempt.id:
            return None
        diff, more = peek_at_changes(worktree, _MOST_FILES)
        patches, kept, room = split_diff(diff), {}, _MOST_TEXT
        for path, patch in patches.items():
            if len(patch) <= room:
                kept[redact(path)], room = redact(patch), room - len(patch)
        if read_mark(worktree) == attempt.id:
            return LivePatches(kept, more + len(patches) - len(kept))
    return None
