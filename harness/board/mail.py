"""Delivering messages inside a transaction. One for the owner is an item in the inbox."""

import secrets

from harness.core import events as ev
from harness.core.ids import TaskId
from harness.core.memory.authors import Author
from harness.core.memory.messages import Message
from harness.core.states import FINISHED
from harness.core.task import Alert
from harness.core.text import one_line, tail
from harness.ledger.ledger import Writer

INBOX = "message:"


def new_id() -> str:
    return f"m-{secrets.token_hex(4)}"


def post(tx: Writer, message: Message) -> None:
    tasks = tuple(dict.fromkeys(filter(None, (message.sender.task, message.to))))
    tx.append(ev.MessageRecorded(tasks=tasks, message=message))
    item = INBOX + message.id
    if message.open and not message.to:
        reason = f"{message.kind} from {message.sender}: {one_line(message.text, 2000)}"
        evidence = tail(message.evidence or "", 1500) or None
        alert = Alert(reason=reason, next=f"harness answer {item} TEXT", evidence=evidence)
        tx.append(ev.AlertSet(id=item, alert=alert))
    elif tx.alert(item):
        tx.append(ev.AlertSet(id=item, alert=None))


def close(tx: Writer, message: Message) -> None:
    if message.open:
        post(tx, message.but(open=False))


def reply(tx: Writer, message: Message, author: Author, text: str, evidence: str | None = None) -> Message:
    """A builder that has stopped for this answer goes on."""
    asker = tx.task(message.sender.task) if message.sender.task else None
    answer = Message(
        id=new_id(),
        kind="answer",
        text=text,
        evidence=evidence,
        sender=author,
        to=asker.id if asker else None,
        why="it asked",
        at=tx.now,
        answers=message.id,
        question=one_line(message.text, 500),
        open=False,
    )
    close(tx, message)
    post(tx, answer)
    if asker and asker.question and asker.question.message == message.id:
        tx.append(ev.QuestionLapsed(tasks=(asker.id,), why=f"{author} answered {message.id}"))
    return answer


def after_finishing(tx: Writer, task: TaskId) -> None:
    """Its own questions no longer matter. A question to it stays: an agent can still be asked to speak for it."""
    for message in tx.memory.messages_from(task):
        if message.wants_an_answer:
            close(tx, message)
    for message in (each for each in tx.memory.messages_to(task) if each.open):
        asker = tx.task(message.sender.task) if message.sender.task else None
        if message.kind == "proposal" and message.sender.kind != "owner":
            post(tx, message.but(to=None, why=f"{task} finished without answering it"))
        elif not (message.wants_an_answer and asker and asker.state not in FINISHED):
            close(tx, message)
