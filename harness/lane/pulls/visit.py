"""Holds what each step on a pull request needs, and the methods through which its record changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.causes import PullProblem
from harness.model.base.ids import Sha, TaskId
from harness.model.config.policy import ForgeRules
from harness.model.records.events import PullRecorded
from harness.model.records.pull import BranchProtection, Head, Pull
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import State
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.forge.protocol import Forge
from harness.system.git.merge import Merged, open_merger
from harness.tasks.rework import park
from harness.tasks.writes import write


@dataclass
class Poll:
    """What the pull requests of one poll share."""

    context: Context
    forge: Forge
    tips: dict[str, Sha]
    conflicts: dict[tuple[Sha, Sha], bool]
    """Of a base and a head. It outlasts the poll."""
    is_over: bool = False
    _writers: dict[str, bool | None] = field(default_factory=dict)
    _protection: BranchProtection | None = None

    def can_write(self, user: str) -> bool | None:
        if user not in self._writers:
            self._writers[user] = self.forge.can_write(user)
        return self._writers[user]

    def protection(self) -> BranchProtection:
        self._protection = self._protection or self.forge.protection(self.context.base.target)
        return self._protection


@dataclass
class Visit:
    """One look at one pull request during a poll."""

    poll: Poll
    pull: Pull

    @property
    def context(self) -> Context:
        return self.poll.context

    @property
    def project(self) -> Project:
        return self.poll.context.project

    @property
    def forge(self) -> Forge:
        return self.poll.forge

    @property
    def rules(self) -> ForgeRules:
        return self.context.policy.forge

    @property
    def number(self) -> int:
        assert self.pull.number
        return self.pull.number

    def changeset(self) -> Changeset:
        with self.project.ledger.read() as reader:
            return reader.changeset(self.pull.tasks[0])

    def find_offered(self, reader: Reader) -> Changeset | None:
        """Return the changeset if it is queued and this visit's head is still the one for it, or else None."""
        changeset = reader.changeset(self.pull.tasks[0])
        is_same = changeset.pull and changeset.pull.head == self.pull.head
        return changeset if is_same and changeset.is_offered and changeset.is_in(State.QUEUED) else None

    def is_on_offer(self) -> bool:
        with self.project.ledger.read() as reader:
            return self.find_offered(reader) is not None

    def merge_head(self, head: Head, onto: Sha) -> Merged:
        """Return what git makes of a head's change on another base."""
        repository = self.context.repository
        with open_merger(repository, self.project.worktrees, onto) as merge:
            return merge.apply(repository.objects.tree(onto), head.commit, head.base)

    def park(self, tx: Writer, tasks: Sequence[TaskId], problem: str) -> None:
        """Stop the tasks for a problem with the pull request. Reopening it lets them go on."""
        park(tx, tasks, f"{self.pull.name} {problem}", PullProblem(pull=self.pull.number))

    def note(self, change: str, *, is_news: bool = False, **fields: object) -> None:
        """Record changed fields of the pull request in a transaction of their own. Write nothing if none changed."""
        if self.pull.but(**fields) != self.pull:
            with write(self.project) as tx:
                self.record(tx, change, is_news=is_news, **fields)

    def record(self, tx: Writer, change: str, *, is_news: bool = False, **fields: object) -> None:
        """Record changed fields on top of the ledger's record, to which the lane may have added a head meanwhile."""
        pull = tx.pull(self.pull.branch).but(**fields)
        tx.append(PullRecorded(tasks=pull.tasks, pull=pull, change=change, is_news=is_news))
        self.pull = self.pull.but(**fields)
