"""Defines what every kind of agent must answer. An adapter starts nothing: it says what to run, and reads output."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from harness.agents.adapters.inheritance import Inheritance, Table
from harness.model.config.policy import Agent
from harness.model.records.reports import Usage
from harness.model.records.spend import Grant
from harness.model.records.work import Session
from harness.system.process.access import Access
from harness.system.process.job import Exit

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
        """In the form that most clients read."""
        return json.dumps({"mcpServers": {SERVER: {"command": self.argv[0], "args": self.argv[1:], "env": self.env}}})


@dataclass(frozen=True)
class Call:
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

    @property
    def private(self) -> Path:
        """A folder for its vendor's settings, which is not among what the agent may read."""
        return self.materials.with_name(f"{self.materials.name}-private")


@dataclass(frozen=True)
class Invocation:
    argv: list[str]
    stdin: str
    files: dict[Path, str] = field(default_factory=dict)
    result_types: tuple[str, ...] = ()
    sandbox: str | None = None
    """Its vendor's own, by name."""
    interruptible: bool = False
    """On SIGINT it reports what it has spent, and exits."""
    env: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    """Classed by what would help.

    `work`: it ran and did not finish, so repair. `died`: its process was killed, so go on at once.
    `outage`: the provider failed or is limiting us, so wait. `account`: its login or credit needs the owner.
    `setup`: it cannot run as configured, and the task needs the owner.
    `stopped`: we ended it, or its part of a budget ran out, so go on when there is room.
    `question`: it asked the owner something. `proposal`: it wants a contract changed before it goes on.
    `report`: a builder's report cannot be read, and may hold a question.
    """

    kind: FailureKind
    detail: str
    resets_at: float | None = None


@dataclass(frozen=True)
class Transcript:
    exit: Exit
    stdout: bytes
    stderr: bytes
    report: bytes | None
    tally: bytes | None = None

    @property
    def complaint(self) -> str:
        """For a failure that the output does not explain: many are printed only to stderr."""
        lines = self.stderr.decode(errors="replace").strip().splitlines()
        lines = [line for line in lines if line.lower().startswith("error")] or lines
        return f"it {self.exit}: {' '.join(lines[-3:])}" if lines else f"it {self.exit}"

    def unexplained(self, *, began: bool) -> Failure:
        """The failure of an agent that gave no result. `began` is whether it got as far as its task."""
        if self.exit.cause in ("start", "silence"):
            return Failure("outage", self.complaint)
        if self.exit.cause == "stopped":
            return Failure("stopped", "stopped")
        if self.exit.was_killed:
            return Failure("died", self.complaint)
        return Failure("work" if began else "setup", self.complaint)


@dataclass(frozen=True)
class AgentResult:
    failure: Failure | None = None
    summary: str | None = None
    verdict: str | None = None
    """As JSON text, not yet validated."""
    usage: Usage = field(default_factory=Usage)
    session: str | None = None
    proposal: str | None = None
    """A builder's, of a contract's new version. As JSON text, not yet validated."""


class Adapter(ABC):
    """The defaults suit an agent with no login, sandbox or records of its own."""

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
        """Its running count of tokens, if it keeps that somewhere other than in its output."""
        return None

    def find_unfinished(self, stdout: bytes) -> list[str]:
        """The commands that it began and then killed itself, by exiting. The runner never sees those."""
        return []

    @abstractmethod
    def activity(self, recent_output: bytes) -> str | None:
        """What the agent seems to be doing, for a person watching."""

    def missing_for_building(self, agent: Agent) -> list[str]:
        """The other programs that it needs and this machine lacks."""
        return []

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str], project: Sequence[Table]) -> Inheritance:
        """Find what it takes from the owner's set-up. `project` holds what the repository has in `project_files`."""
        return Inheritance(agent.args)

    def find_sandbox_fault(self, program: Sequence[str], env: Mapping[str, str]) -> str | None:
        """Return why this installation could not hold its shell to a call's `access`, if it could not."""
        return None

    def in_builders_sandbox(self, call: Call) -> Invocation | None:
        """The words that run a command as a builder's shell would run it, if the vendor has any."""
        return None

    def login_probe(self, program: list[str], inheritance: Inheritance, folder: Path) -> Invocation | None:
        """A command that exits 0 if it has credentials, and calls no model. Its files go in `folder`."""
        return None

    def is_subscription(self, login: str) -> bool:
        """From what that command printed."""
        return False


def events(stream: bytes) -> Iterator[dict[str, Any]]:
    """The JSON objects among the lines. Anything else is noise, or was cut by the log's limit."""
    for line in stream.splitlines():
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                yield event


def question_in(message: str | None) -> Failure | None:
    """A builder asks by a paragraph of its last message. A model may dress the word in Markdown."""
    prose = re.sub(r"(?ms)^```.*?^```", lambda block: block[0].replace("\n", "\n "), message or "")
    found = re.search(r"(?ms)^(?:#+ )?[*_]*(?:QUESTION|BLOCKED)[*_]*:[*_]*\s*(\S.*)", prose)
    if not found or re.match(r"(?i)(none|nothing|no|n/a)\s*([.!;\n]|$)", found[1]):
        return None
    return Failure("question", found[1].strip())


def proposal_in(message: str | None) -> str | None:
    found = re.search(r"(?ms)^(?:#+ )?[*_]*PROPOSAL[*_]*:[*_]*\s*(?:```\w*\s*)?(\{.*\})", message or "")
    return found[1] if found else None


def classify_status(status: int) -> FailureKind:
    if status in (401, 402, 403):
        return "account"
    return "outage" if status in (408, 409, 425, 429) or status >= 500 else "setup"
