"""One client's connection: who it is, and what it has been shown."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.attempts.external import Claimed
from harness.core.brief import Brief
from harness.core.ids import TaskId, claim_id
from harness.core.memory.authors import Author
from harness.memory import callers, pages
from harness.memory.callers import Caller
from harness.project.project import Project


@dataclass
class Session:
    name: str
    claimed: Claimed | None = None
    versions: dict[str, str] = field(default_factory=dict)
    """The handoff that it last read or saved, in each scope."""
    _delivered: set[str] = field(default_factory=set)

    @cached_property
    def project(self) -> Project:
        """Opened on first use, since a chat starts its servers wherever it is."""
        return Project.at(Path.cwd())

    @cached_property
    def launched(self) -> Caller | None:
        caller = callers.here(self.project)
        return caller if caller.author.attempt else None

    @property
    def caller(self) -> Caller:
        """A chat is an agent too, and never speaks as the owner. While it holds a claim, it writes for that task."""
        if self.launched or not (claimed := self.claimed):
            return self.launched or Caller(Author(kind="agent", name=self.name))
        author = Author(kind="agent", name=self.name, task=TaskId(claimed.task))
        brief = Brief.model_validate_json(Path(claimed.brief).read_bytes())
        return Caller(author, brief, claim_id(claimed.claim), Path(claimed.worktree))

    def new_messages(self) -> list[str]:
        caller = self.caller
        if not (caller.brief and caller.author.task and caller.may_write):
            return []
        self._delivered |= {each.id for each in (*caller.brief.memory.messages, *caller.brief.memory.answers)}
        with self.project.ledger.read() as reader:
            waiting = reader.memory.messages_to(caller.author.task)
        new = [m for m in waiting if m.id not in self._delivered and (m.open or m.kind == "answer")][:5]
        self._delivered |= {each.id for each in new}
        return list(map(pages.message, new))
