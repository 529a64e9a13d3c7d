"""Copies untracked files of the owner's, such as `.env`, into each worktree."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from harness.model.base import documents
from harness.model.config.policy import Base
from harness.model.gate.protection import COPY_LIST
from harness.system.git.command import Git
from harness.system.git.repository import Repository, find_git_dir


def find_provided_files(repository: Repository, base: Base) -> dict[bytes, Path]:
    """Return the checkout's untracked files that the policy or `.worktreeinclude` names."""
    checkout = repository.main_checkout
    if not checkout:
        return {}
    listed = repository.objects.file(base.trusted, COPY_LIST)
    if listed is None and (checkout / COPY_LIST).is_file():
        listed = (checkout / COPY_LIST).read_bytes()
    lines = documents.decode(listed or b"", COPY_LIST, "policy").splitlines()
    patterns = [*base.policy.workspace.provide, *(line.strip() for line in lines if not line.startswith("#"))]
    if not any(patterns):
        return {}
    options = (f"--exclude={pattern}" for pattern in patterns if pattern)
    names = Git(find_git_dir(checkout), checkout).run("ls-files", "-z", "--others", "--ignored", *options)
    files = {name: checkout / os.fsdecode(name) for name in names.split(b"\0")[:-1]}
    return {name: path for name, path in files.items() if path.is_file()}


def copy_into(worktree: Path, files: Mapping[bytes, Path]) -> list[bytes]:
    """Copy the files into a worktree, and return the names of those copied.

    No copy replaces a file of the tree, or is written through a link that leads out of it.
    """
    copied = []
    for name, source in files.items():
        destination = worktree / os.fsdecode(name)
        if not os.path.lexists(destination) and destination.resolve().is_relative_to(worktree.resolve()):
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, destination)
            copied.append(name)
    return copied
