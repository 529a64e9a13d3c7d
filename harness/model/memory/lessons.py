"""Defines lessons: what to do differently, and where."""

from typing import Annotated, Literal

from pydantic import Field

from harness.model.base.fields import Exact, Model, Patterns, Strings, Text, Written, at_most
from harness.model.base.ids import TaskId, digest
from harness.model.memory.authors import Author
from harness.model.memory.terms import normalise_wording

State = Literal["proposed", "trial", "active", "retired"]


class NewLesson(Written):
    text: Annotated[Text, at_most(1000)] = Field(description="What to do differently, and why.")
    paths: Annotated[Patterns, at_most(20)] = Field((), description="It is for tasks that work on these.")
    words: Annotated[Strings, at_most(20)] = Field((), description="Or whose text has one of these.")


class Tests(Model):
    """The task that a lesson must match, and the task that it must not."""

    positive: TaskId
    negative: TaskId


class Counterexample(Model):
    """A task that speaks against a lesson, and whether the lesson was narrowed to avoid it."""

    task: TaskId
    why: str
    narrowed: bool


class Lesson(Model):
    """Advice for the tasks that match its paths or words, with the evidence for and against it."""

    id: Exact
    text: str
    author: Author
    paths: tuple[Exact, ...] = ()
    words: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()
    state: State = "proposed"
    origins: tuple[TaskId, ...] = ()
    """The tasks that it was learnt from."""
    symptom: str | None = None
    """Names the failure that suggested it."""
    tests: Tests | None = None
    """Those that it has passed as it now stands."""
    against: tuple[Counterexample, ...] = ()
    why: str | None = None


def make_lesson(new: NewLesson, author: Author) -> Lesson:
    id, origins = f"l-{digest(normalise_wording(new.text))[:8]}", (author.task,) if author.task else ()
    return Lesson(id=id, text=new.text.strip(), author=author, paths=new.paths, words=new.words, origins=origins)
