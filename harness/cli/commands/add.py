from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from harness.cli.commands.plan import show_loaded
from harness.cli.options import Json, Prose, given_fields
from harness.project.project import Project
from harness.tasks.plans.loading import add_task


def add(
    title: str,
    /,
    *,
    id: str | None = None,
    brief: Annotated[str | None, Prose] = None,
    criteria: Annotated[list[str] | None, Prose, Parameter(alias="--criterion")] = None,
    message: Annotated[str | None, Prose] = None,
    after: list[str] | None = None,
    paths: Annotated[list[str] | None, Parameter(alias="--path")] = None,
    touches: list[str] | None = None,
    no_network: bool = False,
    usd: float | None = None,
    tokens: int | None = None,
    time: str | None = None,
    exclusive: list[str] | None = None,
    seal: str | None = None,
    covers: list[str] | None = None,
    deliverables: Annotated[list[str] | None, Parameter(alias="--deliverable")] = None,
    check: list[str] | None = None,
    issue: int | None = None,
    agent: str | None = None,
    needs: list[str] | None = None,
    labels: Annotated[list[str] | None, Parameter(alias="--label")] = None,
    difficulty: int | None = None,
    priority: int | None = None,
    json: Json = False,
) -> None:
    """
    Parameters
    ----------
    title
        What to do, in a line.
    id
        By default, made from the title.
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
    fields = given_fields(
        id=id,
        brief=brief,
        criteria=criteria,
        message=message,
        after=after,
        paths=paths,
        touches=touches,
        network=False if no_network else None,
        budget=given_fields(usd=usd, tokens=tokens, time=time) or None,
        exclusive=exclusive,
        seal=seal,
        covers=covers,
        deliverables=deliverables,
        check=[{"name": run, "run": run} for run in check] if check else None,
        issue=issue,
        agent=agent,
        needs=needs,
        labels=labels,
        difficulty=difficulty,
        priority=priority,
    )
    show_loaded(add_task(Project.at(Path.cwd()), title, fields), json=json)
