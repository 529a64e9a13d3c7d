from pathlib import Path

from harness.cli import output
from harness.cli.options import Json, Why
from harness.model.base.text import count
from harness.project.project import Project
from harness.tools.archive import forgetting


def forget(digest: str, /, *more: str, why: Why = None, json: Json = False) -> None:
    """
    Parameters
    ----------
    digest
        The start of an artifact's digest, as `show` and `log` print it.
    more
        Further artifacts.
    """
    removed = forgetting.forget(Project.at(Path.cwd()), (digest, *more), why)
    if json:
        output.print_json(removed)
        return
    output.say(f"Forgot {count(len(removed.artifacts), 'artifact')}. Copies in backups are unchanged.")
    if removed.left:
        output.heading("Some of its text is still in")
        output.block("\n".join(removed.left), indent=2)
