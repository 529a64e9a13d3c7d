"""Delivers messages inside a transaction. A message for the owner becomes an item in the inbox."""

import secrets
from collections.abc import Iterable

from harness.ledger.ledger import Writer
from harness.model.base.ids import TaskId
from harness.model.base.text import one_line, tail
from harness.model.memory.authors import Author
from harness.model.memory.messages import Message
from harness.model.records import events as ev
from harness.model.tasks.states import FINISHED
from harness.model.tasks.task import Alert

INBOX_PREFIX = "message:"


def new_message_id() -> str:
    return f"m-{secrets.token_hex(4)}"


def post(tx: Writer, message: Message) -> None:
    """Record a new or changed message, and keep it in the inbox for as long as it is open for the owner."""
    tasks = tuple(dict.fromkeys(filter(None, (message.sender.task, message.to))))
    tx.append(ev.MessageRecorded(tasks=tasks, message=message))
    item = INBOX_PREFIX + message.id
    if message.open and not message.to:
        reason = f"{message.kind} from {message.sender}, as {message.why}: {one_line(message.text, 2000)}"
        evidence = tail(message.evidence or "", 1500) or None
        alert = Alert(reason=reason, next=f"harness answer {item} TEXT", evidence=evidence)
        tx.append(ev.AlertSet(id=item, alert=alert))
    elif tx.alert(item):
        tx.append(ev.AlertSet(id=item, alert=None))


def close(tx: Writer, message: Message) -> None:
    if message.open:
        post(tx, message.but(open=False))


def reply(tx: Writer, message: Message, author: Author, text: str, evidence: str | None = None) -> Message:
    """Answer and close a message, and return the answer. A builder that stopped for this answer goes on."""
    asker = tx.task(message.sender.task) if message.sender.task else None
    answer = Message(
        id=new_message_id(),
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


def withdraw_questions(tx: Writer, task: TaskId, to: TaskId | None = None) -> None:
    """Close the open questions that a task put to other tasks, or only to `to`.

    They were part of what the task stopped for.
    """
    for message in tx.memory.messages_from(task):
        if message.wants_an_answer and message.to and to in (None, message.to):
            close(tx, message)


def mark_read(tx: Writer, messages: Iterable[Message]) -> None:
    for message in (tx.memory.message(each.id) for each in messages):
        if message.to and not message.read:
            tx.append(ev.MessageRecorded(tasks=(message.to,), message=message.but(read=True)))


def settle_messages(tx: Writer, task: TaskId) -> None:
    """Pass a finished task's open messages to the owner, or close those that no longer matter.

    A message that an agent will still deal with is left alone.
    """

    def is_open(id: TaskId | None) -> bool:
        return bool(id and tx.task(id).state not in FINISHED)

    for message in (*tx.memory.messages_from(task), *tx.memory.messages_to(task)):
        if not (message.open and message.to) or (message.wants_an_answer and is_open(message.sender.task)):
            continue  # An agent can still be asked to speak for the finished task.
        if message.kind == "question" and message.sender.task:
            close(tx, message)
        elif is_open(message.to):
            continue
        elif _still_matters(message):
            left = "answering" if message.read else "reading"
            post(tx, message.but(to=None, why=f"{message.to} finished without {left} it"))
        else:
            close(tx, message)


def _still_matters(message: Message) -> bool:
    if message.sender.kind == "owner":
        return not message.read
    return message.kind == "proposal" or (message.wants_an_answer and not message.read)
