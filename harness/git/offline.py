"""Nothing is left to do here: a workspace's variables name its global config."""

from pathlib import Path

from harness.git.repository import Repository


def offline(repository: Repository, folder: Path) -> dict[str, str]:
    return {}
