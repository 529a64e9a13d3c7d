"""Defines the interface of an adapter. An adapter starts nothing: it says what to run, and parses the output."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.agents.adapters.answers import SCHEMAS
from harness.agents.adapters.inheritance import Inheritance, Table
from harness.model.config.policy import Agent
from harness.model.records.reports import Usage
from harness.model.records.spend import Grant
from harness.model.records.work import Session
from harness.system.process.access import Access
from harness.system.process.job import Exit, MessageFormat

SERVER = "harness"
FailureKind = Literal["work", "died", "outage", "account", "setup", "stopped", "question", "proposal", "report"]


@dataclass(frozen=True)
class Server:
    """The harness's own MCP server, for one attempt. A vendor starts it outside the sandbox."""

    argv: list[str]
    env: dict[str, str]
    passed: list[str]
    """The names of the agent's variables."""

    @property
    def config(self) -> str:
        """The server's configuration as JSON, in the form that most MCP clients read."""
        return json.dumps({"mcpServers": {SERVER: {"command": self.argv[0], "args": self.argv[1:], "env": self.env}}})


@dataclass(frozen=True)
class Call:
    """Everything that an adapter needs to start one attempt."""

    agent: Agent
    program: list[str]
    form: str
    """Its role, or for a planning agent its purpose."""
    prompt: str
    worktree: Path
    materials: Path
    """A folder outside the worktree with the prompt and the brief, which the agent may read."""
    grant: Grant
    resumes: Session | None
    access: Access = field(default_factory=Access)
    """What its shell and its file tools may read and write."""
    server: Server | None = None
    inheritance: Inheritance = field(default_factory=Inheritance)
    pictures: tuple[Path, ...] = ()
    """Among the materials. The prompt names them too."""
    home: Path | None = None
    """For an agent that has its own."""

    @property
    def builds(self) -> bool:
        """Whether it changes files, or else only reads and answers with a document."""
        return self.form not in SCHEMAS

    @property
    def private(self) -> Path:
        """A folder for the vendor's settings, which the agent may not read."""
        return self.materials.with_name(f"{self.materials.name}-private")


@dataclass(frozen=True)
class Invocation:
    """A command to run, with its stdin, its variables and the files to write first."""

    argv: list[str]
    stdin: str
    files: dict[Path, str] = field(default_factory=dict)
    result_types: tuple[str, ...] = ()
    sandbox: str | None = None
    """Its vendor's own, by name."""
    interruptible: bool = False
    """On SIGINT it reports what it has spent, and exits."""
    env: dict[str, str] = field(default_factory=dict)
    folders: tuple[Path, ...] = ()
    """To be made in the agent's own home."""
    access: Access | None = None
    """For harness's sandbox, in place of the call's."""
    client: Sequence[str] = ()
    """A program that runs outside the sandbox, and starts the command that follows it. It gets the stdin."""
    messages: MessageFormat | None = None
    """How it is steered in mid-turn, if it can be. Its adapter must then have `find_heard`."""


@dataclass(frozen=True)
class Failure:
    """Why an attempt gave no result, classified by what would help.

    `work`: it ran and did not finish, so repair. `died`: its process was killed, so go on at once. `outage`: the
    provider failed or is limiting us, so wait. `account`: its login or credit needs the owner. `setup`: it cannot run
    as configured, and the task needs the owner.

    `stopped`: we ended it, or its part of a budget ran out, so go on when there is room. `question`: it asked the owner
    something. `proposal`: it wants a contract changed before it goes on. `report`: a builder's report cannot be read,
    and may hold a question.
    """

    kind: FailureKind
    detail: str
    resets_at: float | None = None


@dataclass(frozen=True)
class Transcript:
    """The raw output of an agent's process, and how that process ended."""

    exit: Exit
    stdout: bytes
    stderr: bytes
    report: bytes | None
    tally: bytes | None = None

    @property
    def complaint(self) -> str:
        """How the process ended, with its last errors from stderr, where many failures are only printed."""
        lines = self.stderr.decode(errors="replace").strip().splitlines()
        lines = [line for line in lines if line.lower().startswith("error")] or lines
        return f"it {self.exit}: {' '.join(lines[-3:])}" if lines else f"it {self.exit}"

    def unexplained(self, *, began: bool) -> Failure:
        """Return the failure of an agent that gave no result. `began` is whether it got as far as its task."""
        if self.exit.cause in ("start", "silence"):
            return Failure("outage", self.complaint)
        if self.exit.cause == "stopped":
            return Failure("stopped", "stopped")
        if self.exit.was_killed:
            return Failure("died", self.complaint)
        return Failure("work" if began else "setup", self.complaint)


@dataclass(frozen=True)
class AgentResult:
    """What an adapter concluded from an agent's output."""

    failure: Failure | None = None
    summary: str | None = None
    verdict: str | None = None
    """As JSON text, not yet validated."""
    usage: Usage = field(default_factory=Usage)
    session: str | None = None
    proposal: str | None = None
    """A builder's, of a contract's new version. As JSON text, not yet validated."""
    session_folder: str | None = None
    """The folder to which its session is tied, if it is."""


class Adapter(ABC):
    """The interface to one kind of agent. The defaults suit one with no login, sandbox or records of its own."""

    parser: str
    """Names the version of `read`, and is recorded with what it concluded."""
    project_files: tuple[str, ...] = ()
    """The files of a repository in which its vendor lets a provider be chosen."""
    placeholders: tuple[str, ...] = ()
    """The empty folders that its sandbox mounts in a worktree. Git cannot remove them, and so must overlook them."""

    @abstractmethod
    def invoke(self, call: Call) -> Invocation: ...

    @abstractmethod
    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult: ...

    def tally(self, stdout: bytes, env: Mapping[str, str]) -> bytes | None:
        """Return the agent's running count of tokens, if it keeps that somewhere other than in its output."""
        return None

    def find_heard(self, stdout: bytes) -> set[str]:
        """Return the ids of the messages, sent in mid-turn, that are sure to have reached its model."""
        return set()

    def list_counts(self, output: bytes) -> list[bytes]:
        """Return short lines from which `read` would count the same tokens as from this piece of output."""
        return []

    def find_unfinished(self, stdout: bytes) -> list[str]:
        """List the commands that the agent began and then killed by exiting. The runner never sees those."""
        return []

    @abstractmethod
    def activity(self, recent_output: bytes) -> str | None:
        """Return what the agent seems to be doing, for a person watching, or None if its output does not say."""

    def find_missing_programs(self, agent: Agent) -> list[str]:
        """List the other programs that the agent needs in order to build, and that this machine lacks."""
        return []

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str], project: Sequence[Table]) -> Inheritance:
        """Find what the agent takes from the owner's set-up. `project` holds the repository's `project_files`."""
        return Inheritance(agent.args)

    def find_sandbox_fault(self, program: Sequence[str], env: Mapping[str, str]) -> str | None:
        """Return why this installation could not limit its shell to a call's `access`, or None if it could."""
        return None

    def make_sandbox_prefix(self, call: Call) -> Invocation | None:
        """Return the prefix that runs a command as a builder's shell would, or None if the vendor has none."""
        return None

    def make_login_probe(self, program: list[str], inheritance: Inheritance, folder: Path) -> Invocation | None:
        """Return a command that exits 0 if the agent has credentials, or None. Its files go in `folder`.

        The command calls no model.
        """
        return None

    def open_session(self, agent: Agent, program: list[str], session: str, worktree: Path) -> Invocation | None:
        """Return the command with which the owner carries on a session in a worktree, or None if there is none.

        It must run no hook or server that the worktree declares. It is printed, so its variables hold no secret.
        """
        return None

    def reopen(self, call: Call) -> Invocation | None:
        """Return the command that opens the call's session for the owner, for an agent that has a home of its own."""
        return None

    def is_subscription(self, login: str) -> bool:
        """Return whether the login probe's output shows a subscription."""
        return False


def parse_events(stream: bytes) -> Iterator[dict[str, Any]]:
    """Yield the lines that are JSON objects. Anything else is noise, or was cut by the log's limit."""
    for line in stream.splitlines():
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                yield event


def classify_status(status: int) -> FailureKind:
    """Return the kind of failure that an HTTP status stands for."""
    if status in (401, 402, 403):
        return "account"
    return "outage" if status in (408, 409, 425, 429) or status >= 500 else "setup"
