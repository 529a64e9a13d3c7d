"""How a command in a workspace ended."""

from dataclasses import dataclass

from harness.model.base.text import tail
from harness.system.git.command import decoded
from harness.system.process.job import Exit


@dataclass(frozen=True)
class Ran:
    exit: Exit
    stdout: bytes
    stderr: bytes


class SetupFailed(Exception):
    """The set-up command, or a service."""

    def __init__(self, ran: Ran, what: str, service: str | None = None) -> None:
        self.ran, self.service = ran, service
        self.output = tail(decoded(ran.stdout))
        last_line = self.output.rpartition("\n")[2]
        super().__init__(f"{what}: {last_line}" if last_line else what)
