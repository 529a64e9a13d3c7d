"""Holds off idle sleep, where the system has a way to."""

import shutil
import subprocess

from harness.system.process.environment import strip_forge_tokens

# Each runs `cat` on our pipe, so the hold ends with us however we end.
_INHIBITORS = (
    ("caffeinate", "-i", "cat"),
    ("systemd-inhibit", "--what=idle", "--who=harness", "--why=Agents are working", "cat"),
)


class SleepInhibitor:
    def __init__(self) -> None:
        self._command = next((command for command in _INHIBITORS if shutil.which(command[0])), None)
        self._process: subprocess.Popen[bytes] | None = None

    def hold(self, wanted: bool) -> None:
        """Start or stop keeping the machine awake."""
        if wanted and self._command and not self._process:
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=quiet,
                stderr=quiet,
                env=strip_forge_tokens(),
                start_new_session=True,
            )
        elif not wanted and self._process:
            self._process.terminate()
            self._process.communicate()
            self._process = None
