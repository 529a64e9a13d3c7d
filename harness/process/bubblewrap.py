"""Runs a command under bubblewrap: it sees the machine read-only, and none of its other processes."""

import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

_APART = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp")
# Each holds the socket of something that would run a command outside the sandbox on request.
_WAYS_OUT = ("/run/user", "/run/dbus", "/run/systemd/private", "/run/docker.sock", "/run/podman", "/run/containerd")


@dataclass(frozen=True)
class Walls:
    """Where two places overlap, the later field decides."""

    shared: Sequence[Path] = ()
    """Writable, if they exist."""
    hidden: Sequence[Path] = ()
    read_only: Sequence[Path] = ()
    private: Sequence[Path] = ()
    """Hidden, even inside a read-only folder."""
    given: Sequence[Path] = ()
    """Readable, even inside a hidden folder."""
    own: Sequence[Path] = ()
    """Writable, even inside a hidden folder."""
    network: bool = True

    def around(self, argv: Sequence[str], cwd: str) -> list[str]:
        words = [shutil.which("bwrap") or "bwrap", *_APART, *_SYSTEM, *([] if self.network else ["--unshare-net"])]
        words += _mounts("--bind-try", self.shared) + _masks([*self.hidden, *map(Path, _WAYS_OUT)])
        words += _mounts("--ro-bind-try", self.read_only) + _masks(self.private)
        words += _mounts("--ro-bind", self.given) + _mounts("--bind", self.own)
        # By way of a shell, so that a missing program exits 127 and is not taken for a failure of its own.
        return [*words, "--chdir", cwd, "--", "/bin/sh", "-c", 'exec "$@"', "sh", *argv]


@cache
def why_unusable() -> str | None:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    tried = subprocess.run(Walls(network=False).around(["true"], "/"), input=b"", capture_output=True)
    return (
        f"bubblewrap does not work here ({tried.stderr.decode(errors='replace').strip()})" if tried.returncode else None
    )


def _mounts(option: str, places: Sequence[Path]) -> list[str]:
    return [word for place in places for word in (option, str(place.resolve()), str(place.resolve()))]


def _masks(places: Sequence[Path]) -> list[str]:
    words = []
    for place in (path.resolve() for path in places if _exists(path)):
        words += ["--tmpfs", str(place)] if place.is_dir() else ["--ro-bind", "/dev/null", str(place)]
    return words


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except PermissionError:
        return False
