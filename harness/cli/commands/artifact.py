from pathlib import Path

from harness.cli import output
from harness.project.project import Project
from harness.tools.archive.artifacts import show_artifact


def artifact(digest: str, /) -> None:
    """
    Parameters
    ----------
    digest
        The start of its digest, as `show` and `log` print it.
    """
    output.print_bytes(show_artifact(Project.at(Path.cwd()), digest))
