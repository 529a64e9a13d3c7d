"""Runs a quick command that asks a vendor's program about itself, and calls no model."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path


def run_briefly(argv: Sequence[str], env: Mapping[str, str], folder: Path) -> subprocess.CompletedProcess[bytes] | None:
    """Run a command and capture its output. Return None if it cannot start, or takes too long."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(argv, env=env, cwd=folder, input=b"", capture_output=True, timeout=30, check=False)
    return None


def ask_program(argv: Sequence[str], env: Mapping[str, str], *, with_errors: bool = False) -> str | None:
    """Run a command and return what it prints, or None if it fails."""
    if not (said := run_briefly(argv, env, Path("/"))) or said.returncode:
        return None
    return (said.stdout + (said.stderr if with_errors else b"")).decode(errors="replace").strip()
