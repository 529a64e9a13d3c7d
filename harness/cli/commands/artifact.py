from pathlib import Path

from harness.archive.forgetting import recall
from harness.cli import output
from harness.project.project import Project


def artifact(digest: str, /) -> None:
    """
    Parameters
    ----------
    digest
        The start of its digest, as `show` and `log` print it.
    """
    output.raw(recall(Project.at(Path.cwd()).ledger, digest))
