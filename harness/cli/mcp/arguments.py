"""What each tool takes. Their names and descriptions are what a model reads."""

from typing import Annotated

from pydantic import Field, JsonValue

from harness.model.base.fields import Written
from harness.model.memory.facts import FactType
from harness.model.memory.handoffs import NewHandoff


class Nothing(Written):
    pass


class Claim(Written):
    task: str | None = Field(None, description="By default, the best one that is ready.")


class Submit(Written):
    task: str | None = Field(None, description="By default, the one that you have claimed.")
    claim: str | None = Field(None, description="Its token, if you claimed it in another session.")
    give_up: str | None = Field(None, description="Why you release the claim instead. The work is kept.")


class Context(Written):
    task: str | None = Field(None, description="By default, your own.")


class Search(Written):
    query: str = Field("", description="Any words. With none, the newest facts.")
    type: FactType | None = None
    task: str | None = None
    path: str | None = None
    limit: Annotated[int, Field(ge=1, le=50)] = 10


class Handoff(Written):
    scope: str | None = Field(None, description="A task's id, or a name for a line of work. By default, your task.")
    save: NewHandoff | None = Field(None, description="The whole new handoff. Leave it out to read.")


class Contract(Written):
    id: str | None = Field(None, description="Leave it out to list them.")


class Plan(Written):
    task: list[dict[str, JsonValue]] = Field(
        [], description="Each has `id` and `title`, and may have `brief`, `criteria`, `after`, `paths` and `covers`."
    )
    contract: list[dict[str, JsonValue]] = Field([], description="As in a plan file: `harness schema plan`.")
    obligation: list[dict[str, JsonValue]] = Field([], description="Each has `id` and `text`.")
