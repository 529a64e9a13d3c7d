"""Locates the harness home: what belongs to this machine, and stays out of every repository."""

import hmac
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from harness.model.base import documents
from harness.model.base.errors import Refused
from harness.model.config.policy import Settings, read_settings
from harness.system.process.files import write_atomically
from harness.system.process.lock import Lock


@dataclass(frozen=True)
class Home:
    """The folder with this machine's key, the owner's settings and the worktrees."""

    path: Path

    @classmethod
    def from_environment(cls) -> Self:
        """Return the home that `HARNESS_HOME` names, or else the default one."""
        named = os.environ.get("HARNESS_HOME")
        return cls(Path(named).expanduser().resolve()) if named else cls.by_default()

    @classmethod
    def by_default(cls) -> Self:
        return cls(Path(platformdirs.user_state_dir("harness")).resolve())

    @property
    def key(self) -> Path:
        return self.path / "key.pem"

    @property
    def locks(self) -> Path:
        return self.path / "locks"

    def private_digest(self, data: bytes) -> str:
        """Return a digest that only this machine can compute, so that no one can test guesses of a secret on it."""
        if not (salt := self.path / "salt").exists():
            with Lock.wait_for(self.locks / "salt"):
                if not salt.exists():
                    write_atomically(salt, os.urandom(32), durable=True)
        return hmac.new(salt.read_bytes(), data, "sha256").hexdigest()

    def settings(self) -> Settings:
        file = self.path / "settings.toml"
        if not file.exists():
            return Settings()
        with file.open("rb") as stream:
            return read_settings(stream.read(documents.LARGEST + 1), str(file))


def require_owner(action: str) -> None:
    """Refuse an action if this runs inside an attempt. It is a guard rail, not a sandbox."""
    if attempt := os.environ.get("HARNESS_ATTEMPT"):
        message = f"only the owner may {action}, and this is running inside {attempt}."
        raise Refused("attempt.not-owner", message, "finish your task, and say in your summary what is needed")
