"""The owner's decisions."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.board import mail
from harness.board.operations import stop_unwanted
from harness.board.writes import write
from harness.core import events as ev
from harness.core.errors import BadInput, Refused, did_you_mean
from harness.core.records import Actor, Exchange, Finding, Review
from harness.core.standing import open_question
from harness.core.states import FINISHED, State
from harness.core.task import Changeset, Task
from harness.core.verdicts import SPLIT
from harness.ledger.ledger import Writer
from harness.project.home import require_owner
from harness.project.project import Project


@contextmanager
def _deciding(project: Project, verb: str, task_id: str) -> Iterator[tuple[Writer, Task, Changeset]]:
    require_owner(f"{verb} a task")
    with write(project) as tx:
        task = tx.task(task_id)
        if task.landed:
            raise _refused(verb, task, "it has landed")
        yield tx, task, tx.changeset(task_id)
    stop_unwanted(project)


def _refused(verb: str, task: Task, why: str, hint: str | None = None) -> Refused:
    return Refused(f"task.cannot-{verb}", f"cannot {verb} {task.id}: {why}.", hint or f"harness show {task.id}")


def owner_of(project: Project) -> Actor:
    return Actor(name=project.repository.config("user.name") or "the owner", family="owner", kind="owner")


def cancel(project: Project, task_id: str, why: str | None) -> None:
    with _deciding(project, "cancel", task_id) as (tx, task, _):
        for each in (task, *map(tx.task, task.parts)):
            if each.state not in FINISHED:
                tx.append(ev.TaskCancelled(tasks=(each.id,), why=why))


def answer(project: Project, task_id: str, text: str | None) -> None:
    with _deciding(project, "answer", task_id) as (tx, task, changeset):
        question = open_question(task, changeset)
        if task.cancelled or not question or question.kind != "builder":
            raise _refused("answer", task, f"its builder asked nothing ({task.standing.reason})", task.standing.next)
        if not (text and text.strip()):
            raise BadInput("answer.empty", "the answer is empty.", question.next)
        exchange = Exchange(question=question.reason.partition(" asks: ")[2], answer=text.strip())
        tx.append(ev.TaskAnswered(tasks=(task.id,), exchange=exchange))
        mail.withdraw_questions(tx, task.id)


def retry(project: Project, task_id: str, why: str | None) -> None:
    """Give a stopped task fresh bounds. The other side of a pair that stopped for the same reason gets them too."""
    with _deciding(project, "retry", task_id) as (tx, task, changeset):
        question = open_question(task, changeset)
        if not (task.cancelled or task.hold or (question and question.kind != "approval")):
            raise _refused("retry", task, f"it is {task.state} ({task.standing.reason})", task.standing.next)
        tx.append(ev.TaskRetried(tasks=(task.id,), why=why))
        mail.withdraw_questions(tx, task.id)
        for side in changeset.tasks:
            alike = (side.question, side.hold) == (task.question, task.hold) and (side.question or side.hold)
            if side.id != task.id and alike and not side.cancelled:
                tx.append(ev.TaskRetried(tasks=(side.id,)))


def approve(project: Project, task_id: str, why: str | None, *, candidate: str | None, overrule: bool) -> None:
    """The approval is of this exact changeset. It can overrule a reviewer, but never a check."""
    owner = owner_of(project)
    with _deciding(project, "approve", task_id) as (tx, task, changeset):
        if candidate and not (task.candidate and task.candidate.commit.startswith(candidate)):
            raise _refused("approve", task, f"its candidate is not {candidate}", f"harness diff {task.id}")
        question = open_question(task, changeset)
        rejected = any(review.verdict == "reject" for review in tx.reviews(changeset.subject))
        if task.cancelled or any(side.claim or not side.candidate for side in changeset.tasks):
            raise _refused("approve", task, f"it is {task.state} ({task.standing.reason})")
        overrule = overrule or bool(question and SPLIT in question.risks)
        if rejected and not overrule:
            raise _refused("approve", task, "this changeset was rejected", f"harness approve {task.id} --overrule")
        if not (rejected or (question and question.kind == "approval") or (overrule and changeset.is_built)):
            raise _refused("approve", task, f"it is not waiting for approval ({task.standing.reason})")
        review = Review(subject=changeset.subject, reviewer=owner, verdict="approve", summary=why, overrules=overrule)
        shown = {"protected": question.protected, "risks": question.risks} if question else {}
        tx.append(ev.ReviewRecorded(tasks=changeset.ids, review=review.but(**shown)))


def reject(project: Project, task_id: str, why: str | None) -> None:
    """Send the candidate back to its builder. This spends no repair."""
    owner = owner_of(project)
    with _deciding(project, "reject", task_id) as (tx, task, changeset):
        if task.state in FINISHED or task.owes_build:
            hint = task.standing.next if task.state is State.PARKED else None
            raise _refused("reject", task, "it has no candidate on offer", hint)
        dissent = [
            each for other in tx.reviews(changeset.subject) if other.verdict == "reject" for each in other.findings
        ]
        finding = Finding(source="owner", text=why or "the owner rejected this change", task=task.id)
        review = Review(subject=changeset.subject, reviewer=owner, verdict="reject", summary=why, findings=(finding,))
        tx.append(ev.ReviewRecorded(tasks=changeset.ids, review=review))
        tx.append(ev.FindingsRaised(tasks=(task.id,), findings=(finding, *dissent), charge=None))


def defer(project: Project, obligation: str, why: str) -> None:
    require_owner("defer an obligation")
    with write(project) as tx:
        if obligation not in (known := tx.obligations()):
            hint = did_you_mean(obligation, known, "`harness status` lists them")
            raise BadInput("obligation.unknown", f'there is no obligation "{obligation}".', hint)
        if not why.strip():
            raise BadInput("obligation.no-reason", "an obligation is deferred for a reason.", "give one with --why")
        tx.append(ev.ObligationDeferred(obligation=obligation, why=why))
