"""Defines the context that every operation works in."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from harness.model.base.ids import Digest, digest, digest_bytes, to_canonical_json
from harness.model.config.policy import Base, Policy
from harness.model.gate.protection import Protection
from harness.model.gate.variables import select_stable_variables
from harness.project.policy import read_protection
from harness.project.project import Project
from harness.system.git.repository import Committer, Repository
from harness.system.process.files import remove
from harness.system.process.job import JobFolder
from harness.system.process.launch import Control, stop


@dataclass
class Context:
    """One operation's project, base, job folder and stop signal."""

    project: Project
    base: Base
    name: str
    control: Control = field(default_factory=Control)
    has_hosts: bool = False
    """Its checks are to be run on them."""
    _numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    @classmethod
    @contextmanager
    def temporary(cls, project: Project, base: Base, purpose: str) -> Iterator[Self]:
        """Yield a context for a command's own work, which is no operation, and clean it up afterwards."""
        context = cls(project, base, f"{purpose}-{os.urandom(4).hex()}")
        try:
            yield context
        finally:
            context.clean_up()

    @property
    def repository(self) -> Repository:
        return self.project.repository

    @property
    def policy(self) -> Policy:
        return self.base.policy

    @property
    def folder(self) -> Path:
        """The folder that holds this operation's jobs until what they left is in the ledger."""
        return self.project.jobs / self.name

    @property
    def materials(self) -> Path:
        """The folder of the files that its agent is given to read."""
        return self.folder / "materials"

    def next_job(self) -> JobFolder:
        """Return the folder for a new job."""
        return JobFolder(self.folder / str(next(self._numbers)))

    def new_scratch(self) -> Path:
        """Make a temporary folder, and a link to it that lets a later process remove it.

        It is not in the home, since a socket's path must be short.
        """
        scratch = Path(tempfile.mkdtemp(prefix="harness-")).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"scratch-{scratch.name}").symlink_to(scratch)
        return scratch

    def clean_up(self) -> None:
        """End the jobs and remove their folders, whichever process began this work."""
        self.end_jobs()
        for link in self.folder.glob("scratch-*"):
            remove(link.readlink())
        remove(self.folder)

    def end_jobs(self) -> None:
        for job in JobFolder.find_all_in(self.folder):
            stop(job)

    @cached_property
    def provided(self) -> dict[bytes, Path]:
        """The owner's untracked files that each worktree gets a copy of."""
        return self.project.provided(self.base)

    @cached_property
    def protection(self) -> Protection:
        return read_protection(self.repository, self.base)

    @cached_property
    def owner_name(self) -> str:
        return self.project.owner_name

    @cached_property
    def committer(self) -> Committer:
        """A function that commits as the owner. All of an operation's commits have one date."""
        return self.repository.make_committer()

    def redact(self, data: bytes) -> bytes:
        """Redact the project's secrets, including those in the provided files."""
        _ = self.provided
        return self.project.ledger.secrets.redact(data)

    @property
    def has_local_inputs(self) -> bool:
        """Whether a check is given anything that may differ from one machine to another."""
        return bool(self.policy.workspace.pass_env or self.policy.workspace.provide or self.provided)

    @cached_property
    def setup_digest(self) -> Digest:
        """The digest of everything outside the tree that a check is given, as this machine has it."""
        workspace, sandbox = self.policy.workspace, self.policy.sandbox
        local: object = {}
        if self.has_local_inputs:
            files = {repr(name): digest_bytes(path.read_bytes()) for name, path in self.provided.items()}
            variables = (
                select_stable_variables(self.project.drop_withheld(os.environ), workspace.pass_env) | workspace.env
            )
            local = self.project.home.private_digest(to_canonical_json([files, variables]).encode())
        services = [service.digest_without() for service in self.policy.service]
        return digest([workspace.digest_without("network", "secrets"), local, services, sandbox.digest_without()])
