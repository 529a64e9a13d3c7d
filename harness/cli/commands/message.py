from pathlib import Path
from typing import Annotated

from cyclopts import App

from harness.cli import output
from harness.cli.options import Json, Prose, given_fields
from harness.memory import callers, messages, pages
from harness.model.memory.messages import Kind, Message
from harness.project.project import Project

message = App(name="message")


@message.default
@message.command(name="list")
def list_messages(task: str | None = None, /, *, all: bool = False, json: Json = False) -> None:
    """List the messages that are still open.

    Parameters
    ----------
    task
        Only those to or from this task.
    all
        The closed ones, and their answers, too.
    """
    project = Project.at(Path.cwd())
    found = messages.list_messages(project, callers.identify_caller(project), task, closed_too=all)
    if json:
        output.print_json(found)
        return
    output.print_markdown("\n\n".join(map(_format_message, found.messages)) or "There are no messages.")


def _format_message(sent: Message) -> str:
    to = sent.to or ("its sender" if sent.answers else "the owner")
    return f"{pages.message(sent)}\n\nTo {to}: {pages.inline(sent.why)}."


@message.command
def send(
    text: Annotated[str, Prose],
    /,
    *,
    kind: Kind = "observation",
    to: str | None = None,
    contract: str | None = None,
    path: str | None = None,
    evidence: Annotated[str | None, Prose] = None,
    answers: str | None = None,
    json: Json = False,
) -> None:
    """Send a message to a task. It reaches a running builder with its next tool call, and is in its next package.

    Parameters
    ----------
    text
        What to say.
    kind
        By default, an observation.
    to
        The task.
    contract
        Instead, to a side of this contract.
    path
        Instead, to the task that is responsible for this file.
    evidence
        What shows it.
    answers
        The message that this is the answer to.
    """
    project = Project.at(Path.cwd())
    written = given_fields(
        text=text, kind=kind, to=to, contract=contract, path=path, evidence=evidence, answers=answers
    )
    show_sent(messages.send(project, callers.identify_caller(project), written), json=json)


def show_sent(sent: Message, *, json: bool) -> None:
    if json:
        output.print_json(sent)
    else:
        output.say(f"Sent {sent.id}{f' to {sent.to}' if sent.to else ''}: {sent.why}.")
