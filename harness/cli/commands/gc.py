from pathlib import Path

from harness.cli import output
from harness.cli.options import Json
from harness.model.base import documents
from harness.model.base.text import count
from harness.model.config.policy import Settings
from harness.project.project import Project
from harness.tools.archive.garbage import collect_garbage


def gc(*, older_than: str | None = None, dry_run: bool = False, json: Json = False) -> None:
    """
    Parameters
    ----------
    older_than
        A duration such as 7d, in place of the policy's `retention`.
    dry_run
        Only say what would be removed.
    """
    given = documents.validate(Settings, {"retention": older_than}, "--older-than", "usage") if older_than else None
    removed = collect_garbage(Project.at(Path.cwd()), given.retention if given else None, dry_run=dry_run)
    if json:
        output.print_json(removed)
        return
    artifacts = f"{count(len(removed.artifacts), 'artifact')} ({removed.bytes / 2**20:.1f} MiB)"
    rest = f"{count(removed.worktrees, 'idle worktree')} and {count(removed.refs, 'spare ref')}"
    output.say(f"{'Would remove' if dry_run else 'Removed'} {artifacts}, {rest}.")
