"""Leads a command that is typed in a worktree of ours to its project.

The worktree's `.git` cannot, since its user may point that anywhere. The link is a file beside the worktree.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from harness.model.base.errors import BadInput
from harness.system.process.files import write_atomically

_SUFFIX = ".state"
_MODE = stat.S_IFREG | stat.S_IRUSR
"""Git checks no file out with this mode, so no commit can plant one."""


def get_state_folder(worktree: Path) -> Path:
    """Return the folder beside a worktree in which harness keeps its state."""
    return worktree.with_name(f"{worktree.name}{_SUFFIX}")


def write_project_link(worktree: Path, *places: Path) -> None:
    """Record beside a worktree the places where its project may be found, best first."""
    if _read(worktree) != list(places):
        write_atomically(draft := get_state_folder(worktree) / "project.new", b"\0".join(map(os.fsencode, places)))
        draft.chmod(stat.S_IMODE(_MODE))
        draft.replace(draft.with_suffix(""))


def is_stale(worktree: Path) -> bool:
    """Tell whether the repository is no longer where the worktree's link says."""
    return any(not place.exists() for place in _read(worktree))


def follow_project_link(folder: Path) -> tuple[Path, Path] | None:
    """Return the worktree that holds this folder and its project, or None.

    The outermost worktree counts, as one inside it may be forged.
    """
    steps = [folder := folder.resolve(), *folder.parents][:-1]
    for depth, step in reversed(list(enumerate(steps))):
        if places := _read(worktree := Path(str(step).removesuffix(_SUFFIX))):
            if nested := next((each for each in steps[:depth] if (each / ".git").is_dir()), None):
                message = f"{nested} is a repository that was made inside a worktree of harness's."
                raise BadInput("git.no-repository", message, f"run it in {worktree}")
            if not (project := next((place for place in places if place.is_dir()), None)):
                message = f"{worktree} belongs to {places[0]}, which is not there."
                raise BadInput("git.no-repository", message, "name the repository with -C DIR")
            return worktree, project
    return None


def _read(worktree: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        status = (file := get_state_folder(worktree) / "project").lstat()
        if status.st_mode == _MODE and status.st_uid == worktree.lstat().st_uid:
            return [Path(os.fsdecode(place)) for place in file.read_bytes().split(b"\0")]
    return []
