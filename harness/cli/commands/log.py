import time
from pathlib import Path

from harness.board.story import history
from harness.cli import output
from harness.cli.options import Json
from harness.core.telling import tell
from harness.core.text import listing
from harness.project.project import Project


def log(task: str | None = None, /, *, json: Json = False) -> None:
    """
    Parameters
    ----------
    task
        List only the events about this task.
    """
    entries = history(Project.at(Path.cwd()), task)
    if json:
        output.document({"events": entries})
        return
    output.columns(
        [
            (str(entry.seq), "dim"),
            (time.strftime("%m-%d %H:%M:%S", time.localtime(entry.at)), "dim"),
            ("" if task else listing(entry.event.tasks, 2), "bold"),
            tell(entry.event),
        ]
        for entry in entries
    )
