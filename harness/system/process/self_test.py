"""Finds out whether bubblewrap works on this machine, and what would cure it if not."""

import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.system.process.access import Access
from harness.system.process.bubblewrap import MAX_STARTS, STARTED, wrap, wrap_network_only
from harness.system.process.job import Confinement

_SELF_TEST = """
import _socket, sys
def succeeds(action):
    try:
        action()
    except OSError:
        return False
    return True
if not succeeds(lambda: open("file", "w")):
    sys.exit("a write inside fails")
if succeeds(lambda: open("../file", "w")):
    sys.exit("a write outside succeeds")
if succeeds(lambda: open("../hidden/file")):
    sys.exit("a hidden file can be read")
if succeeds(lambda: _socket.socket().connect(("127.0.0.1", int(sys.argv[1])))):
    sys.exit("a connection out succeeds")
"""
_INSTALLERS = {"apt-get": "install", "dnf": "install", "zypper": "install", "pacman": "-S", "apk": "add"}
_PACKAGES = {"bwrap": "bubblewrap", "nsenter": "util-linux"}
_SYSCTLS = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
"""The kernel's settings that forbid user namespaces: the value that does, and one that does not."""
_TIMEOUT = 60


@cache
def explain_unusable() -> str | None:
    """Say why bubblewrap cannot be used, and which command cures that if one does. None if it can."""
    if sys.platform != "linux":
        return "bubblewrap runs only on Linux"
    if missing := [package for program, package in _PACKAGES.items() if not shutil.which(program)]:
        installer = next(filter(shutil.which, _INSTALLERS), None)
        cure = f" (cure: `sudo {installer} {_INSTALLERS[installer]} {' '.join(missing)}`)" if installer else ""
        return f"{missing[0]} is not installed{cure}"
    try:
        failure = _try_sandbox()
    except OSError as error:
        failure = f"it cannot be started ({error.strerror})"
    return failure and f"bubblewrap fails its self-test: {failure}{_find_cure()}"


def _try_sandbox() -> str | None:
    """Run the self-test as a check with a service runs: on a loopback that another process holds."""
    pipe, holder_argv = subprocess.PIPE, wrap_network_only(["/bin/sh", "-c", "echo $$; read -r _"])
    with (
        tempfile.TemporaryDirectory(prefix="harness-") as name,
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(
            holder_argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True
        ) as holder,
    ):
        assert holder.stdout
        if not (output := holder.stdout.readline().decode(errors="replace").strip()).isdecimal():
            return output or "it runs nothing"
        inside, hidden = Path(name, "inside"), Path(name, "hidden")
        inside.mkdir()
        hidden.mkdir()
        (hidden / "file").touch()
        access = Access.from_rules(("hidden", [hidden, Path.home() / ".ssh"]), ("writable", [inside]))
        self_test = [sys.executable, "-I", "-S", "-c", _SELF_TEST, str(server.getsockname()[1])]
        failure = _run_for_error(self_test, str(inside.resolve()), Confinement(access, loopback=int(output)))
        return failure or (None if (inside / "file").exists() else "a write inside is lost")


def _find_cure() -> str:
    for setting, (forbidding, allowing) in _SYSCTLS.items():
        with suppress(OSError):
            if Path("/proc/sys", *setting.split(".")).read_text().strip() == forbidding:
                return f" (cure: `sudo sysctl -w {setting}={allowing}`)"
    return ""


@cache
def can_overlay(folders: tuple[Path, ...]) -> bool:
    """Tell whether throw-away layers can be laid over these folders.

    That needs bubblewrap 0.11, and no mount inside any of them.
    """
    return not _run_for_error(["true"], "/", Confinement(Access(), has_network=True, overlaid=folders))


def _run_for_error(argv: Sequence[str], cwd: str, confinement: Confinement) -> str | None:
    """Run a command in the sandbox, and return what went wrong, or None if it succeeds."""
    for _ in range(MAX_STARTS):
        try:
            ran = subprocess.run(
                wrap(argv, cwd, confinement), input=b"", capture_output=True, timeout=_TIMEOUT, start_new_session=True
            )
        except subprocess.TimeoutExpired:
            return "it hangs"
        if STARTED in ran.stderr:
            break
    said = ran.stderr.replace(STARTED, b"").decode(errors="replace").strip()
    return (said or f"it exits {ran.returncode}") if ran.returncode else None
