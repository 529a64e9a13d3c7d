"""Tracks one client's connection: who it is, and what it has been shown."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.agents.attempts.external import Claimed
from harness.memory import callers, messages, pages
from harness.memory.callers import Caller
from harness.model.base.errors import BadInput
from harness.model.base.ids import TaskId, hash_claim_token
from harness.model.memory.authors import Author
from harness.model.records.brief import Brief
from harness.project.project import Project


@dataclass
class Session:
    name: str
    claims: dict[str, tuple[str, Caller]] = field(default_factory=dict)
    """Each task's token, and who writes under it. The latest comes last."""
    versions: dict[str, str] = field(default_factory=dict)
    """The handoff that it last read or saved, in each scope."""
    unanswered: set[str] = field(default_factory=set)
    """The messages that it sent outside any task, and that have no answer yet."""

    @cached_property
    def project(self) -> Project:
        """The project, opened on first use, since a chat starts its servers in whatever folder it is in."""
        return Project.at(Path.cwd())

    @cached_property
    def attempt(self) -> Caller | None:
        """The attempt that this server was started for, or None in a chat."""
        return callers.identify_caller(self.project) if os.environ.get("HARNESS_ATTEMPT") else None

    @property
    def caller(self) -> Caller:
        """Who is calling.

        A chat is an agent too, and never the owner. While it holds a claim, it writes for that task.
        """
        with self.project.ledger.read() as reader:
            live = {claim.id for task in self.claims if (claim := reader.task(task).ownership.claim)}
        holders = [caller for _, caller in self.claims.values() if caller.claim in live]
        return self.attempt or (holders[-1] if holders else Caller(Author(kind="agent", name=self.name)))

    def add_claim(self, claimed: Claimed) -> None:
        """Remember a new claim as this client's latest."""
        author = Author(kind="agent", name=self.name, task=TaskId(claimed.task))
        brief = Brief.model_validate_json(Path(claimed.brief).read_bytes())
        self.claims.pop(claimed.task, None)
        self.claims[claimed.task] = (
            claimed.claim,
            Caller(author, brief, hash_claim_token(claimed.claim), Path(claimed.worktree)),
        )

    def resolve_claim(self, task: str | None, token: str | None) -> tuple[str, str]:
        """Return a task and its token, taking whichever is not given from this client's latest claim."""
        task = task or self.caller.author.task or next(reversed(self.claims), None)
        token = token or (self.claims[task][0] if task in self.claims else None)
        if not (task and token):
            raise BadInput("submit.nothing", "you have no claim on that.", "call `claim`, or give `task` and `claim`")
        return task, token

    def collect_messages(self) -> list[str]:
        new = messages.collect(self.project, self.caller, self.unanswered)
        self.unanswered -= {each.answers for each in new}
        return list(map(pages.message, new))
