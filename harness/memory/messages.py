"""Sends a message to whoever is responsible, and to the owner only when no task is."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.memory.callers import Caller, accept_input, write_as
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.fields import match_paths
from harness.model.base.ids import ContractId, TaskId
from harness.model.memory import facts
from harness.model.memory.messages import OWNER, Message, NewMessage, choose_recipient
from harness.model.tasks.states import FINISHED
from harness.project.project import Project
from harness.system.git import history
from harness.tasks import delivery, learning
from harness.tasks.writes import write


def send(project: Project, caller: Caller, written: object) -> Message:
    """Send a message or an answer. An observation that no task would receive is kept as a fact."""
    new = accept_input(project, NewMessage, written, "the message", "message")
    last_changed_by = _find_last_changers(project, new.path) if new.path else ()
    with write_as(project, caller) as tx:
        if new.answers:
            return _answer(tx, caller, new)
        sender = tx.task(caller.author.task) if caller.author.task else None
        sealed = tx.sealed_with(sender) if sender else []
        leads = list(_find_recipients(tx, new, last_changed_by))
        if new.to in sealed or (sender and new.to == sender.id):
            raise Refused("message.sealed", f"{caller.author.task} cannot write to {new.to}.", "ask the owner")
        if new.kind in ("observation", "proposal"):  # No agent would be started just to be told.
            leads = [(task, why) for task, why in leads if tx.task(task).state not in FINISHED]
        to, why = choose_recipient(caller.author.task, leads, sealed)
        if caller.author.kind == "owner":
            _require_a_builder(tx, new.to or to)
        fields = new.model_dump(include={"kind", "text", "evidence"})
        message = Message(id=delivery.new_message_id(), sender=caller.author, to=to, why=why, at=tx.now, **fields)
        if not to and new.kind == "observation" and new.to != OWNER:
            source = facts.Source(author=caller.author, at=tx.now, evidence=new.evidence and new.evidence[:500])
            fact = learning.record_fact(tx, facts.make_fact(facts.NewFact(text=new.text), source, {}))
            message = message.but(open=False, why=f"{why}, so it is kept as the fact {fact.id}")
        for earlier in tx.memory.messages_from(sender.id) if sender else ():
            if earlier.but(id=message.id, at=tx.now, why=message.why, read=False) == message:
                return earlier
        delivery.post(tx, message.but(why="the sender asked for the owner") if new.to == OWNER else message)
        return tx.memory.message(message.id)


def _require_a_builder(reader: Reader, to: str | None) -> None:
    """Refuse a message of the owner's that no builder would read, since no agent is started for one."""
    if not to or to == OWNER:
        raise Refused("message.no-one", "no open task is responsible for that.", "name one with --to")
    if (task := reader.task(to)).state in FINISHED or not task.build.is_needed:
        hint = "harness add TITLE" if task.state in FINISHED else f"harness reject {task.id} --why TEXT"
        raise Refused("message.no-builder", f"{task.id} is {task.state}, so no builder would read that.", hint)


def _answer(tx: Writer, caller: Caller, new: NewMessage) -> Message:
    asked = tx.memory.message((new.answers or "").removeprefix(delivery.INBOX_PREFIX))
    if caller.author.kind != "owner" and not (asked.to and asked.to == caller.author.task):
        raise Refused("message.not-yours", f"{asked.id} is for {asked.to or 'the owner'}.")
    if not asked.open:
        raise Refused("message.closed", f"{asked.id} no longer needs an answer.", "harness message list --all")
    return delivery.reply(tx, asked, caller.author, new.text, new.evidence)


def _find_recipients(reader: Reader, new: NewMessage, last_changed_by: tuple[str, ...]) -> Iterator[tuple[TaskId, str]]:
    """Yield the tasks that could be responsible for a message, likeliest first, each with the reason."""
    if new.to:
        if new.to != OWNER:
            yield reader.task(new.to).id, "it was addressed to it"
        return
    if new.contract:
        if not (contract := reader.find_contract(ContractId(new.contract))):
            hint = did_you_mean(new.contract, (each.id for each in reader.contracts()), "harness contract list")
            raise BadInput("contract.unknown", f'there is no contract "{new.contract}".', hint)
        yield from ((side, f"it is a side of {contract.id}") for side in contract.parties if reader.find_task(side))
    if path := (new.path or "").removeprefix("./"):
        tasks = reader.open_tasks()
        yield from ((t.id, f"it changes {path}") for t in tasks if path in t.build.paths)
        yield from ((t.id, f"{path} is among its paths") for t in tasks if match_paths(t.spec.paths, [path]))
        yield from ((TaskId(t), f"it last changed {path}") for t in last_changed_by if reader.find_task(t))


def _find_last_changers(project: Project, path: str) -> tuple[str, ...]:
    if path.startswith("/") or ".." in path.split("/"):
        raise BadInput("message.invalid", f'"{path}" is not a path from the top of the repository.')
    last = history.list_latest(project.repository, 1, "--no-merges", project.tip(), "--", f":(literal){path}")
    return last[0].tasks if last else ()


def collect(project: Project, caller: Caller, sent: Collection[str]) -> list[Message]:
    """Return the new messages for the caller's task, marking them read, and the answers to those it `sent`."""
    task = caller.author.task if caller.may_write else None
    with project.ledger.read() as reader:
        new = [m for m in reader.memory.messages_to(task) if not m.read and (m.open or m.answers)][:5] if task else []
        answers = [m for m in reader.memory.messages() if m.answers in sent and not m.to] if sent else []
        claim = reader.task(task).ownership.claim if task else None
    if not (new and claim and claim.id == caller.claim):
        return answers
    with write(project) as tx:
        delivery.mark_read(tx, new)
    return [*new, *answers]


@dataclass(frozen=True)
class Messages:
    messages: list[Message]


def list_messages(project: Project, caller: Caller, task: str | None, *, closed_too: bool) -> Messages:
    """List the messages that the caller may see. An attempt sees only its own task's, and a reviewer none."""
    with project.ledger.read() as reader:
        own = caller.author.task or (reader.task(task).id if task else None)
        found = [each for each in reader.memory.messages() if not own or own in (each.to, each.sender.task)]
    is_new = (m for m in found if closed_too or m.open or (m.kind == "answer" and not m.to))
    return Messages(list(is_new) if caller.may_write else [])
