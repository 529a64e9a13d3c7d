from pathlib import Path

from harness.cli import output
from harness.project.project import Project


def artifact(digest: str, /) -> None:
    """
    Parameters
    ----------
    digest
        The start of its digest, as `show` and `log` print it.
    """
    artifacts = Project.at(Path.cwd()).ledger.artifacts
    output.raw(artifacts.get(artifacts.complete(digest)))
