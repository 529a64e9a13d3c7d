"""Carries out the owner's decisions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.text import listing
from harness.model.gate.verdicts import is_about
from harness.model.records import events as ev
from harness.model.records.work import Actor, Exchange, Finding, Review
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.decisions import DecisionContext, Seen, Verb
from harness.model.tasks.task import Task
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks import delivery
from harness.tasks.learning import clear_handoff
from harness.tasks.operations import stop_unwanted
from harness.tasks.rewrites import audit_if_local
from harness.tasks.writes import write

_NOTHING = Seen()
TaskIds = str | Sequence[str]
"""One task, or several that are decided together or not at all."""


def read_case(reader: Reader, task_id: str) -> DecisionContext:
    """Read what is needed to tell which decisions the owner may make on a task."""
    task, changeset = reader.task(task_id), reader.changeset(task_id)
    return DecisionContext(task, changeset, bool(_find_rejections(reader, changeset)))


def _find_rejections(reader: Reader, changeset: Changeset) -> list[Review]:
    return [each for each in reader.reviews(changeset) if each.verdict == "reject" and is_about(each, changeset)]


@contextmanager
def _open_decision(
    project: Project, verb: Verb, task_ids: TaskIds, seen: Seen = _NOTHING, *, overrule: bool = False
) -> Iterator[tuple[Writer, list[DecisionContext]]]:
    """Open the transaction for a decision on some tasks, and raise if it is stale or not allowed for any of them.

    Afterwards, stop the operations that the decision has made unwanted.
    """
    require_owner(f"{verb} a task")
    audit_if_local(project)
    with write(project) as tx:
        cases = [read_case(tx, id) for id in dict.fromkeys([task_ids] if isinstance(task_ids, str) else task_ids)]
        for case in cases:
            stale = None if case.task.delivery.landed else case.find_stale_refusal(verb, seen)
            if refusal := stale or case.objection(verb, overrule=overrule):
                raise refusal
        yield tx, cases
    stop_unwanted(project)


def _owner_actor(project: Project) -> Actor:
    return Actor(name=project.owner_name, family="owner", kind="owner")


def cancel(project: Project, task_ids: TaskIds, why: str | None, seen: Seen = _NOTHING) -> None:
    """Cancel tasks, and those of their parts that are unfinished."""
    with _open_decision(project, "cancel", task_ids, seen) as (tx, cases):
        for case in cases:
            _cancel_unfinished(tx, (case.task.id, *case.task.replan.parts), why)


def _cancel_unfinished(tx: Writer, task_ids: Sequence[str], why: str | None) -> None:
    for task in map(tx.task, task_ids):
        if not (task.cancelled or task.delivery.landed):
            tx.append(ev.TaskCancelled(tasks=(task.id,), why=why))


def close(project: Project, task_ids: TaskIds, why: str | None) -> None:
    """Record the owner's word that tasks were done elsewhere, so that what comes after them can start."""
    tip, why = project.tip(), "it was done elsewhere" + (f": {why}" if why else "")
    with _open_decision(project, "cancel", task_ids) as (tx, cases):
        for case in cases:
            task = case.task
            if task.delivery.pull and task.delivery.pull.state != "done":
                hint = f"harness cancel {task.id}, then harness run to close that, and then this again"
                raise case.refusal("cancel", f"it has {task.delivery.pull.name}", hint)
            _cancel_unfinished(tx, task.replan.parts, f"{task.id} was done elsewhere")
            tx.append(ev.TaskClosed(tasks=(task.id,), commit=tip, why=why))


def discard_work(tx: Writer, task: Task) -> bool:
    """Have a task's next build start from nothing, with no notes on the earlier work. Return whether it had any.

    An attempt that is still being stopped counts, since it has yet to hand in its files.
    """
    if has_work := bool(task.build.work or task.ownership.last_claim):
        tx.append(ev.WorkDiscarded(tasks=(task.id,)))
        clear_handoff(tx, task, "The owner discarded the earlier work, so the task starts afresh")
    return has_work


def answer(project: Project, task_id: str, text: str | None, seen: Seen = _NOTHING) -> None:
    """Record the owner's answer to a task's question, and withdraw what it had asked of other tasks."""
    with _open_decision(project, "answer", task_id, seen) as (tx, [case]):
        if not (text and text.strip()):
            raise BadInput("answer.empty", "the answer is empty.", case.task.status.next)
        exchange = Exchange(question=case.seen.question or "", answer=text.strip())
        tx.append(ev.TaskAnswered(tasks=(case.task.id,), exchange=exchange))
        delivery.withdraw_questions(tx, case.task.id)


def retry(project: Project, task_ids: TaskIds, why: str | None, seen: Seen = _NOTHING, *, fresh: bool = False) -> None:
    """Reset stopped tasks' limits. The other side of a pair that stopped for the same reason is retried too."""
    with _open_decision(project, "retry", task_ids, seen) as (tx, cases):
        retried = {case.task.id for case in cases}
        for case in cases:
            task = case.task
            tx.append(ev.TaskRetried(tasks=(task.id,), why=why))
            delivery.withdraw_questions(tx, task.id)
            if fresh:
                discard_work(tx, task)
            for side in case.changeset.tasks:
                alike = (side.question, side.hold) == (task.question, task.hold) and (side.question or side.hold)
                if side.id not in retried and alike and not side.cancelled:
                    tx.append(ev.TaskRetried(tasks=(side.id,)))
                    retried.add(side.id)


def list_path_limits(project: Project, task_ids: Sequence[str]) -> list[str]:
    """Say which of these tasks are held to some paths, since advice cannot widen those."""
    with project.ledger.read() as reader:
        limited = [task for task in map(reader.task, task_ids) if task.spec.paths]
    return [
        f"{task.id} may still change only {listing(task.spec.paths)}. For more: harness edit {task.id} --paths GLOB"
        for task in limited
    ]


def approve(
    project: Project,
    task_ids: TaskIds,
    why: str | None,
    seen: Seen = _NOTHING,
    *,
    candidate: str | None = None,
    overrule: bool = False,
) -> None:
    """Record the owner's approval of these exact changesets. It can overrule a reviewer, but never a check.

    For a landing that seems to be lost, record the owner's word that the target holds the change.
    """
    owner, approved = _owner_actor(project), set[str]()
    with _open_decision(project, "approve", task_ids, seen, overrule=overrule) as (tx, cases):
        for case in cases:
            task, changeset = case.task, case.changeset
            if candidate and not (task.build.candidate_commit or "").startswith(candidate):
                raise case.refusal("approve", f"its candidate is not {candidate}", f"harness diff {task.id}")
            if task.lost:
                tx.append(ev.LandingRegained(tasks=(task.id,), commit=task.lost, by_owner=True))
            elif task.id not in approved:
                review = Review(subject=changeset.subject, reviewer=owner, verdict="approve", summary=why)
                review = review.but(protected=case.seen.protected, risks=case.seen.risks)
                tx.append(
                    ev.ReviewRecorded(tasks=changeset.ids, review=review.but(overrules=overrule or case.is_split))
                )
                approved.update(changeset.ids)


def reject(project: Project, task_ids: TaskIds, why: str | None, seen: Seen = _NOTHING) -> None:
    """Send candidates back to their builders, which spends no repair. What is built next returns to the owner."""
    owner = _owner_actor(project)
    with _open_decision(project, "reject", task_ids, seen) as (tx, cases):
        earlier = [_find_rejections(tx, case.changeset) for case in cases]
        for case, rejections in zip(cases, earlier, strict=True):
            task, changeset = case.task, case.changeset
            dissent = [finding for review in rejections for finding in review.findings]
            finding = Finding(source="owner", text=why or "the owner rejected this change", task=task.id)
            review = Review(subject=changeset.subject, reviewer=owner, verdict="reject", summary=why)
            review = review.but(findings=(finding,), commit=task.build.candidate_commit)
            tx.append(ev.ReviewRecorded(tasks=changeset.ids, review=review))
            tx.append(ev.FindingsRaised(tasks=(task.id,), findings=(finding, *dissent), charge=None))


def defer(project: Project, obligation: str, why: str) -> None:
    """Record that the owner has put off an obligation, and why."""
    require_owner("defer an obligation")
    with write(project) as tx:
        if obligation not in (known := tx.obligations()):
            hint = did_you_mean(obligation, known, "`harness status` lists them")
            raise BadInput("obligation.unknown", f'there is no obligation "{obligation}".', hint)
        if not why.strip():
            raise BadInput("obligation.no-reason", "an obligation is deferred for a reason.", "give one with --why")
        tx.append(ev.ObligationDeferred(obligation=obligation, why=why))
