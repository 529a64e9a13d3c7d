"""Defines how a command in a workspace ended."""

from dataclasses import dataclass

from harness.model.base.text import tail
from harness.system.git.command import decode_output
from harness.system.process.job import Exit


@dataclass(frozen=True)
class CommandResult:
    exit: Exit
    stdout: bytes
    stderr: bytes


class SetupFailed(Exception):
    """The set-up command failed, or a service did not start."""

    def __init__(self, ran: CommandResult, what: str, service: str | None = None) -> None:
        self.ran, self.service = ran, service
        self.output = tail(decode_output(ran.stdout))
        last_line = self.output.rpartition("\n")[2]
        super().__init__(f"{what}: {last_line}" if last_line else what)
