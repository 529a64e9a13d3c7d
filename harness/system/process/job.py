"""Defines what a runner is told to do, what it reports, and the files in its folder."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:  # Even `--help` imports this module, and does without dataclasses.
    from harness.system.process.access import Access

ExitCause = Literal[
    "exit", "unstartable", "no-sandbox", "start", "silence", "total", "after-result", "memory", "stopped", "lost"
]
LAPSED = "was stopped, as its machine had lost touch with the ledger"
LOG_LIMIT = 32 * 2**20


def make_argv(command: str | Sequence[str]) -> list[str]:
    """Return a command's arguments. A string is run by the shell."""
    return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


def decode_path(name: bytes) -> Path:
    """Return the path that this process must use for a file that another has named."""
    return Path(os.fsdecode(name))


class SocketHandler(NamedTuple):
    """A program that runs outside a job's sandbox for each connection to `socket`, which it gets as its stdin."""

    socket: str
    argv: list[str]
    cwd: str
    env: dict[str, str]


class MessageFormat(NamedTuple):
    """How a job is given a message while it runs, and how it says that it has taken one up."""

    line: str
    """For its stdin. `$id` and `$text` stand for JSON strings."""
    taken: dict[str, str]
    """What a JSON line on its stdout then holds, besides the message's id under `id_key`."""
    id_key: str


class Confinement(NamedTuple):
    """What bubblewrap holds a job to."""

    access: "Access"
    has_network: bool = False
    loopback: int | None = None
    """The pid of a process whose private loopback it joins. Otherwise, without the network, it has its own."""
    overlaid: Sequence[Path] = ()
    """What it writes in these folders is thrown away."""


class Job(NamedTuple):
    """A command for a runner, with its deadlines in seconds and its caps."""

    argv: list[str]
    cwd: str
    env: dict[str, str]
    total: float
    start: float | None = None
    silence: float | None = None
    after_result: float | None = None
    result_types: tuple[str, ...] = ()
    """A JSON line on stdout with one of these as its `type` is a result. So is a report file."""
    one_stream: bool = False
    """Send stderr to stdout, so that the log keeps the order in which things were printed."""
    interruptible: bool = False
    """To be ended, it is first sent SIGINT and given time to say its last words."""
    names_jobs: bool = False
    """Its exit record names the commands that it left running."""
    confinement: Confinement | None = None
    client: Sequence[str] = ()
    """A program that runs outside the sandbox, and starts the command, which it is given as its arguments."""
    memory: int | None = None
    """Bytes, for its whole tree."""
    cpus: int | None = None
    lease: str | None = None
    """A file from `write_deadline`. The job is ended once that has passed."""
    socket_handler: SocketHandler | None = None
    grace: float = 5
    log_limit: int = LOG_LIMIT
    is_watched: bool = False
    """Its latest output can be followed after its logs have reached their cap."""
    messages: MessageFormat | None = None
    """Its stdin stays open for messages until it gives a result. If it is slow to take one up, it is stopped."""


class Exit(NamedTuple):
    """How a job ended."""

    cause: ExitCause
    code: int | None = None
    seconds: float = 0
    detail: str = ""
    left_running: Sequence[str] = ()

    @property
    def is_clean(self) -> bool:
        return self.cause == "exit" and self.code == 0

    @property
    def was_started(self) -> bool:
        return self.cause not in ("unstartable", "no-sandbox")

    @property
    def is_machines_fault(self) -> bool:
        """Whether its runner or its sandbox failed, which says nothing about the command."""
        return self.cause in ("lost", "no-sandbox")

    @property
    def was_killed(self) -> bool:
        """Whether it was lost, or killed from outside by SIGKILL or SIGTERM, directly or as a shell reports it."""
        return self.cause == "lost" or (self.cause == "exit" and self.code in (-9, -15, 128 + 9, 128 + 15))

    def __str__(self) -> str:
        if self.cause == "exit":
            return f"was killed by signal {-self.code}" if self.code and self.code < 0 else f"exited {self.code}"
        return {
            "unstartable": f"could not start: {self.detail}",
            "no-sandbox": f"could not start, as its sandbox failed: {self.detail}",
            "start": f"printed nothing in its first {self.seconds:.0f}s",
            "silence": f"fell silent, and was ended after {self.seconds:.0f}s",
            "total": f"timed out after {self.seconds:.0f}s",
            "after-result": "gave its result but did not exit, and was ended",
            "memory": "went over its cap on memory, and was ended",
            "stopped": "was stopped",
            "lost": LAPSED if self.detail == LAPSED else f"was lost with its runner {self.detail}".strip(),
        }[self.cause]


class JobFolder:
    """The files through which a launcher and a runner share one job."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stdin = path / "stdin"
        self.inbox = path / "inbox"
        """Exists only if the job takes messages. Each is a file, named by its id."""
        self.stdout = path / "stdout"
        self.stderr = path / "stderr"
        self.report = path / "out" / "report.json"
        """In a folder of its own, the only one here that a sandboxed job may write to."""
        self.stop = path / "stop"
        self.lock = path / "lock"
        self.processes = path / "processes.json"
        self.exit = path / "exit.json"
        self.room_at_start = path / "room-at-start"
        self.out_of_room = path / "out-of-room"
        """Left by a runner that could not write. An empty file needs no block."""
        self.runner_log = path / "runner.log"

    def read_last_activity(self) -> float:
        """Return when the job ended or, if its runner was lost, when it last showed a sign of life."""
        written = (self.lock, self.processes, self.stdout, self.stderr, self.exit)
        return max((path.stat().st_mtime for path in written if path.exists()), default=0)

    @classmethod
    def find_all_in(cls, folder: Path) -> list["JobFolder"]:
        return [cls(lock.parent) for lock in folder.glob("*/lock")]
