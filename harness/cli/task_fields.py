"""Defines the options by which `add` and `edit` set a task's fields."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from harness.cli.options import Prose, given_fields


@Parameter(name="*", help="The fields of the task, each as an option.")
@dataclass(frozen=True, kw_only=True)
class TaskFields:
    """
    Parameters
    ----------
    brief
        What the builder needs to know.
    criteria
        Something that must be true when it is done. Repeat for more.
    message
        Its commit's message. By default, its builder writes one.
    after
        A task that must land first. Repeat for more.
    paths
        What it may change, in gitignore syntax. Repeat for more.
    touches
        A file that it will probably change: a hint for the order of work. Repeat for more.
    no_network
        Withhold the network that policy gives a builder.
    usd
        The most billed money that it may spend.
    tokens
        The most tokens that it may spend.
    time
        The most time that its attempts may take together, such as 30m.
    exclusive
        A resource that it must hold alone. Repeat for more.
    seal
        Tasks with the same one never see each other's notes.
    covers
        An obligation that it meets. Repeat for more.
    deliverables
        A file that it must write. Repeat for more.
    check
        A command that must pass for this task, besides the policy's checks. Repeat for more.
    issue
        The forge's issue that landing it closes.
    agent
        The agent that must build it.
    needs
        A skill that its builder must have. Repeat for more.
    labels
        A label that its builder's host must have. Repeat for more.
    difficulty
        From 1 to 5: the least level that its builder must have.
    priority
        Higher starts sooner.
    """

    brief: Annotated[str | None, Prose] = None
    criteria: Annotated[list[str] | None, Prose, Parameter(alias="--criterion")] = None
    message: Annotated[str | None, Prose] = None
    after: list[str] | None = None
    paths: Annotated[list[str] | None, Parameter(alias="--path")] = None
    touches: list[str] | None = None
    no_network: bool = False
    usd: float | None = None
    tokens: int | None = None
    time: str | None = None
    exclusive: list[str] | None = None
    seal: str | None = None
    covers: list[str] | None = None
    deliverables: Annotated[list[str] | None, Parameter(alias="--deliverable")] = None
    check: list[str] | None = None
    issue: int | None = None
    agent: str | None = None
    needs: list[str] | None = None
    labels: Annotated[list[str] | None, Parameter(alias="--label")] = None
    difficulty: int | None = None
    priority: int | None = None

    def as_written(self) -> dict[str, object]:
        """Return those that were given, as a plan would have them."""
        return given_fields(
            brief=self.brief,
            criteria=self.criteria,
            message=self.message,
            after=self.after,
            paths=self.paths,
            touches=self.touches,
            network=False if self.no_network else None,
            budget=given_fields(usd=self.usd, tokens=self.tokens, time=self.time) or None,
            exclusive=self.exclusive,
            seal=self.seal,
            covers=self.covers,
            deliverables=self.deliverables,
            check=[{"name": run, "run": run} for run in self.check] if self.check else None,
            issue=self.issue,
            agent=self.agent,
            needs=self.needs,
            labels=self.labels,
            difficulty=self.difficulty,
            priority=self.priority,
        )


NO_FIELDS = TaskFields()
