"""Finds out, by trying it, whether bubblewrap contains a command on this machine, and what would cure it if not."""

import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.system.process import bubblewrap
from harness.system.process.access import Access

_TRIES = """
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
_SWITCHES = {
    "kernel.apparmor_restrict_unprivileged_userns": ("1", "0"),
    "kernel.unprivileged_userns_clone": ("0", "1"),
    "user.max_user_namespaces": ("0", "15000"),
}
"""The kernel's settings that forbid user namespaces: the value that does, and one that does not."""
_PATIENCE = 60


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
        complaint = _try_sandbox()
    except OSError as error:
        complaint = f"it cannot be started ({error.strerror})"
    return complaint and f"bubblewrap fails its self-test: {complaint}{_find_cure()}"


def _try_sandbox() -> str | None:
    """Run the four tries as a check with a service runs: on a loopback that another process holds."""
    pipe, hold = subprocess.PIPE, bubblewrap.wrap_network_only(["/bin/sh", "-c", "echo $$; read -r _"])
    with (
        tempfile.TemporaryDirectory(prefix="harness-") as name,
        socket.create_server(("127.0.0.1", 0)) as server,
        subprocess.Popen(hold, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, start_new_session=True) as holder,
    ):
        assert holder.stdout
        if not (said := holder.stdout.readline().decode(errors="replace").strip()).isdecimal():
            return said or "it runs nothing"
        inside, hidden = Path(name, "inside"), Path(name, "hidden")
        inside.mkdir()
        hidden.mkdir()
        (hidden / "file").touch()
        access = Access.from_rules(("hidden", [hidden, Path.home() / ".ssh"]), ("writable", [inside]))
        tries = [sys.executable, "-I", "-S", "-c", _TRIES, str(server.getsockname()[1])]
        wrapped = bubblewrap.wrap(tries, str(inside.resolve()), access, own_network=False)
        complaint = _run_for_error(bubblewrap.join_network(int(said), wrapped))
        return complaint or (None if (inside / "file").exists() else "a write inside is lost")


def _find_cure() -> str:
    for setting, (forbidding, allowing) in _SWITCHES.items():
        with suppress(OSError):
            if Path("/proc/sys", *setting.split(".")).read_text().strip() == forbidding:
                return f" (cure: `sudo sysctl -w {setting}={allowing}`)"
    return ""


@cache
def can_overlay(folders: tuple[Path, ...]) -> bool:
    """Tell whether throw-away layers can be laid over these folders.

    That needs bubblewrap 0.11, and no mount inside any of them.
    """
    return not _run_for_error(bubblewrap.wrap(["true"], "/", Access(), own_network=False, overlaid=folders))


def _run_for_error(argv: Sequence[str]) -> str | None:
    """Run a command, and return what went wrong, or None if it succeeds."""
    try:
        ran = subprocess.run(argv, input=b"", capture_output=True, timeout=_PATIENCE, start_new_session=True)
    except subprocess.TimeoutExpired:
        return "it hangs"
    return (ran.stderr.decode(errors="replace").strip() or f"it exits {ran.returncode}") if ran.returncode else None
