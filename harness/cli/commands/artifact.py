from pathlib import Path

from harness.archive.forgetting import show_artifact
from harness.cli import output
from harness.project.project import Project


def artifact(digest: str, /) -> None:
    """
    Parameters
    ----------
    digest
        The start of its digest, as `show` and `log` print it.
    """
    output.raw(show_artifact(Project.at(Path.cwd()), digest))
