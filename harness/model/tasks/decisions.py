"""Decides which of the owner's decisions a task allows, as it stands."""

from dataclasses import dataclass
from typing import Literal, get_args

from harness.model.base.errors import Refused
from harness.model.base.fields import Model
from harness.model.base.ids import Digest, Sha, TaskId
from harness.model.gate.verdicts import SPLIT
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import FINISHED, State
from harness.model.tasks.status import get_open_question
from harness.model.tasks.task import Question, Task

Verb = Literal["answer", "approve", "reject", "retry", "cancel"]


class Seen(Model):
    """What the owner was shown. A decision that carries it is refused if any part that it gives has moved."""

    subject: Digest | None = None
    candidates: dict[TaskId, Sha] | None = None
    protected: tuple[str, ...] | None = None
    risks: tuple[str, ...] | None = None
    question: str | None = None
    """A builder's, word for word."""


@dataclass(frozen=True)
class DecisionContext:
    """A task with all that is needed to judge a decision about it."""

    task: Task
    changeset: Changeset
    rejected: bool
    """The owner or a reviewer has rejected this very changeset."""

    @property
    def question(self) -> Question | None:
        return get_open_question(self.task, self.changeset)

    @property
    def is_split(self) -> bool:
        """Whether the owner was asked to decide between reviewers, so that their approval overrules."""
        return bool(self.question and SPLIT in self.question.risks)

    @property
    def seen(self) -> Seen:
        """What the owner would be shown now."""
        question = self.question
        return Seen(
            subject=self.changeset.subject,
            candidates={task: work.commit for task, work in self.changeset.candidates.items()},
            protected=question.protected if question else (),
            risks=question.risks if question else (),
            question=question.asked if question else "",
        )

    @property
    def allowed(self) -> list[Verb]:
        """The decisions that are possible without overruling, less a cancel that would change nothing."""
        return [v for v in get_args(Verb) if not self.objection(v) and not (v == "cancel" and self.task.cancelled)]

    def find_stale_refusal(self, verb: Verb, seen: Seen) -> Refused | None:
        """Return a refusal if what the owner was shown has changed since, and otherwise None."""
        if verb == "cancel":  # It is about the task, whatever has been built for it.
            return None
        now = self.seen
        if moved := [part for part, value in seen if value is not None and value != getattr(now, part)]:
            what = "question" if moved == ["question"] else "change"
            message = f"cannot {verb} {self.task.id}: the {what} is no longer the one that you were shown."
            return Refused("task.stale", message, f"look again: harness show {self.task.id}")
        return None

    def objection(self, verb: Verb, *, overrule: bool = False) -> Refused | None:
        """Return the refusal of this decision, or None if it is allowed."""
        task, question = self.task, self.question
        if task.delivery.landed:
            return self.refusal(verb, "it has landed")
        if verb == "answer" and (task.cancelled or not question or question.kind != "builder"):
            return self.refusal(verb, f"its builder asked nothing ({task.status.reason})", task.status.next)
        if verb == "retry" and not (task.cancelled or task.hold or (question and question.kind != "approval")):
            return self.refusal(verb, f"it is {task.state} ({task.status.reason})", task.status.next)
        if verb == "reject" and (task.state in FINISHED or task.build.is_needed):
            hint = task.status.next if task.state is State.PARKED else None
            return self.refusal(verb, "it has no candidate on offer", hint)
        return self._find_approval_refusal(overrule or self.is_split) if verb == "approve" else None

    def _find_approval_refusal(self, overrule: bool) -> Refused | None:
        task, changeset, question = self.task, self.changeset, self.question
        if task.lost:
            return None
        if task.cancelled or any(side.ownership.claim or not side.build.candidate for side in changeset.tasks):
            return self.refusal("approve", f"it is {task.state} ({task.status.reason})")
        if self.rejected and not overrule:
            return self.refusal("approve", "this changeset was rejected", f"harness approve {task.id} --overrule")
        if not (self.rejected or (question and question.kind == "approval") or (overrule and changeset.is_built)):
            return self.refusal("approve", f"it is not waiting for approval ({task.status.reason})")
        return None

    def refusal(self, verb: Verb, why: str, hint: str | None = None) -> Refused:
        id = self.task.id
        return Refused(f"task.cannot-{verb}", f"cannot {verb} {id}: {why}.", hint or f"harness show {id}")
