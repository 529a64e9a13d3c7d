"""Defines a plan: the tasks, contracts and obligations that the owner puts on the board."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from harness.model.base.fields import (
    Command,
    Count,
    Dollars,
    Exact,
    Files,
    IsName,
    Level,
    Many,
    Name,
    Names,
    Patterns,
    Seconds,
    Strings,
    Text,
    UrlPath,
    Written,
)
from harness.model.base.ids import ContractId, Digest, TaskId
from harness.model.config.policy import Check, Proof


class Obligation(Written):
    """Something that the owner asked for, whether or not a task covers it yet."""

    id: Name
    text: Text
    quote: str = Field("", description="The words of the plan's `request` that ask for it.")


class Budget(Written):
    usd: Dollars | None = None
    tokens: Count | None = None
    time: Seconds | None = None


class AttachedFile(Written):
    """A file that a task carries. A plan gives only its path, and loading puts its name and digest in that place."""

    file: Exact = Field(min_length=1, description="Its path. The path alone may stand for the whole table.")
    digest: Annotated[Digest, Field(pattern="^[0-9a-f]{64}$")] | None = Field(
        None, description="Of the stored copy. Loading sets it."
    )


def _read_paths(value: object) -> object:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return items
    return [{"file": each} if isinstance(each, str) else each for each in items]


MOST_ATTACHMENTS = 8
Attachments = Annotated[
    tuple[AttachedFile, ...],
    Field(max_length=MOST_ATTACHMENTS),
    BeforeValidator(_read_paths, json_schema_input_type=str | list[str | AttachedFile]),
]


class TaskSpec(Written):
    """One task, as the owner assigns it."""

    id: Annotated[TaskId, IsName]
    title: Text
    brief: str = ""
    criteria: Strings = ()
    attach: Attachments = Field((), description="Files for its builder and reviewer, from the plan's folder.")
    message: Text | None = Field(None, description="Its commit's message. By default, its builder writes one.")
    follows: TaskId | None = Field(None, description="A task whose brief, diff and findings its builder is given.")
    after: Annotated[tuple[TaskId, ...], Many] = Field(
        (), description="Starts once these have landed, or as `schedule.after` says."
    )
    paths: Patterns = Field((), description="May change only these. None given means any.")
    touches: Patterns = Field((), description="The files that it will probably change. A hint, never enforced.")
    network: bool | None = Field(None, description="False withholds the network that policy gives a builder.")
    budget: Budget = Field(Budget(), description="It can only lower the policy's caps on a task.")
    exclusive: Names = Field((), description="Held from the claim until the task lands or parks.")
    seal: Name | None = Field(None, description="Tasks with the same one never see each other's notes.")
    covers: Names = ()
    issue: Annotated[Count, Field(gt=0)] | None = Field(None, description="The forge's issue that landing it closes.")
    task_list: Exact | None = Field(None, description="The task list that it came from, which it may not change.")
    deliverables: Files = Field((), description="Files that it must write.")
    check: tuple[Check, ...] = Field((), description="Its own, besides the policy's.")
    proof: Proof | None = Field(None, description="It must add a test that fails without its change.")
    mends: Text | None = Field(None, description="A check that fails on the target. It lands if it mends some of that.")
    agent: Exact | None = None
    needs: Names = Field((), description="Skills that its builder must have.")
    labels: Names = Field((), description="Those that its builder's host must have.")
    difficulty: Level = Field(1, description="The least level that its builder must have.")
    priority: Annotated[int, Field(strict=True, ge=-(10**6), le=10**6)] = 0
    paused: bool = Field(False, strict=True, description="Nothing is started for it until it is unpaused.")

    @property
    def text(self) -> str:
        """All that it asks for in words: its title, its brief and its criteria."""
        return "\n".join((self.title, self.brief, *self.criteria))

    @property
    def digest(self) -> Digest:
        """The digest of the assignment. What it leaves out can change without a rebuild."""
        return self.digest_without("priority", "budget", "covers", "touches", "message", "paused")


class Request(Written):
    """An HTTP request to a contract's producer, and the reply that is expected."""

    path: UrlPath
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "GET"
    headers: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], Annotated[str, Field(pattern=r"^[ -~]*$")]] = {}
    body: JsonValue = Field(None, description="Sent as JSON.")
    status: Annotated[int, Field(ge=200, le=599, strict=True)] = 200
    reply_schema: dict[str, JsonValue] | None = Field(
        None, alias="schema", description="By default the contract's, for a status of 200 or 201."
    )
    expect: JsonValue = Field(None, description="The very document that must come back.")

    @property
    def is_data(self) -> bool:
        """Whether its reply is one of the documents that the contract's own schema describes."""
        return self.reply_schema is None and self.status in (200, 201)


class Http(Written):
    """How to try a contract over HTTP."""

    serve: Command = Field(description="Runs the real producer in the foreground, on `$HARNESS_PORT`.")
    ready: UrlPath = Field("/", description="It is ready once this answers with a status below 500.")
    timeout: Seconds = 30
    requests: tuple[Request, ...] = Field(min_length=1)
    consume: Command | None = Field(None, description="Runs the real consumer against `$HARNESS_URL`.")


class Contract(Written):
    """A versioned interface between a producer task and its consumers, which land together."""

    is_exact = True  # It is named by the digest of its terms.

    id: Annotated[ContractId, IsName]
    version: Text = "1.0.0"
    producer: TaskId
    consumers: Annotated[tuple[TaskId, ...], Many] = Field(min_length=1)
    meaning: str = ""
    transport: str = ""
    failures: str = ""
    data_schema: dict[str, JsonValue] | str | None = Field(
        None, alias="schema", description="A JSON Schema, or the path of one from the plan's folder."
    )
    examples: tuple[JsonValue, ...] = ()
    counterexamples: tuple[JsonValue, ...] = ()
    produce: Command | None = Field(None, description="Prints the real producer's output as JSON.")
    consume: Command | None = Field(None, description="Reads one such document; exit 0 accepts it.")
    check: Command | None = Field(None, description="Exercises both sides in any other way.")
    http: Http | None = None
    agreed: bool = Field(False, description="The owner accepts this version for both sides.")

    @model_validator(mode="after")
    def _can_be_tried(self) -> Self:
        if self.producer in self.consumers:
            raise ValueError(f'"{self.producer}" is on both sides')
        has_documents = self.produce or (self.http and any(request.is_data for request in self.http.requests))
        if not (self.check or (has_documents and self.consume) or (self.http and self.http.consume)):
            raise ValueError(
                "needs `produce` and `consume`, `http` with a `consume`, or a `check`, to try the real sides"
            )
        return self

    @property
    def parties(self) -> tuple[TaskId, ...]:
        return (self.producer, *self.consumers)

    @property
    def digest(self) -> Digest:
        """The digest of this version's terms, whether or not anyone has accepted it."""
        return self.digest_without("agreed")


class Plan(Written):
    request: str | None = Field(None, description="The file that obligations quote, from the plan's folder.")
    obligation: tuple[Obligation, ...] = ()
    task: tuple[TaskSpec, ...] = ()
    contract: tuple[Contract, ...] = ()
