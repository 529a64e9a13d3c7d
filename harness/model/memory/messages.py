"""Defines messages between tasks, and chooses whom each one is for."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from harness.model.base.fields import Exact, Model, Text, Written, at_most
from harness.model.base.ids import TaskId
from harness.model.memory.authors import Author

Kind = Literal["question", "blocker", "observation", "proposal"]
OWNER = "owner"


class NewMessage(Written):
    text: Annotated[Text, at_most(2000)]
    kind: Kind = "question"
    evidence: Annotated[Text, at_most(4000)] | None = Field(None, description="What shows it: output, or a place.")
    to: str | None = Field(None, description="A task, or `owner`. By default, whoever `contract` or `path` leads to.")
    contract: str | None = None
    path: Annotated[Text, at_most(1000)] | None = None
    answers: str | None = Field(None, description="The message that this is the answer to.")


class Message(Model):
    id: Exact
    kind: Kind | Literal["answer"]
    text: str
    evidence: str | None = None
    sender: Author
    to: TaskId | None
    """None is the owner."""
    why: str
    """It went there."""
    at: float
    answers: Exact | None = None
    question: str | None = None
    """The text of the message that it answers."""
    open: bool = True
    read: bool = False
    """A builder of its task has been given it."""

    @property
    def wants_an_answer(self) -> bool:
        return self.open and self.kind in ("question", "blocker")


def choose_recipient(
    sender: TaskId | None, leads: Sequence[tuple[TaskId, str]], sealed: Sequence[TaskId]
) -> tuple[TaskId | None, str]:
    """Return the first of `leads` that is not the sender or sealed from it, and why. None means the owner."""
    for task, why in leads:
        if task != sender and task not in sealed:
            return task, why
    return None, "no other task is responsible for it"
