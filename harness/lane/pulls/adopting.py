"""Adopts a head that harness pushed itself, and that a ledger restored from a backup does not know."""

from datetime import datetime

from harness.lane.pulls.pushes import split_into_candidates
from harness.lane.pulls.visit import Visit
from harness.lane.receipts.envelope import Receipt
from harness.lane.receipts.judging import find_verified_receipt
from harness.model.base.ids import Sha, TaskId
from harness.model.records.events import CandidateSubmitted
from harness.model.records.pull import Head
from harness.model.records.work import Actor, Candidate
from harness.model.tasks.states import FINISHED
from harness.system.git import history, notes
from harness.tasks.writes import write


def find_own_receipt(visit: Visit, tip: Sha) -> Receipt | None:
    """Return the receipt that shows this commit to be a head of ours for these very tasks, or None.

    A head that the ledger knows does not count: only a person would put the branch back to one.
    """
    repository, pull = visit.context.repository, visit.pull
    [commit] = history.log(repository, "--no-walk", tip)
    if pull.find_head(tip) or not commit.receipts:
        return None
    notes.fetch(repository, pull.remote)
    receipt = find_verified_receipt(repository, commit, visit.context.base.trusted)
    return receipt if receipt and set(receipt.tasks) == set(pull.tasks) else None


def adopt_head(visit: Visit, tip: Sha, receipt: Receipt) -> None:
    """Record a commit of ours that the ledger lacks as the pull request's head.

    If its change is not the ledger's, it becomes the candidate and must pass the gate again.
    """
    repository, evidence = visit.context.repository, receipt.statement.predicate
    repository.keep(tip, "pulls")
    visit.project.ledger.artifacts.put_exactly(receipt.payload)
    head = Head(
        commit=tip,
        base=evidence.base,
        receipt=receipt.digest,
        subject=evidence.changesets[0].subject,
        at=datetime.fromisoformat(evidence.issued_at).timestamp(),
        theirs=repository.resolve(f"{tip}^") if evidence.chain else None,
    )
    candidates = _rebuild_candidates(visit, head, receipt) if head.subject != visit.changeset().subject else []
    with write(visit.project) as tx:
        for task, candidate in candidates:
            if tx.task(task).state not in FINISHED:
                tx.append(CandidateSubmitted(tasks=(task,), candidate=candidate))
        pull, subject = tx.pull(visit.pull.branch), tx.changeset(visit.pull.tasks[0]).subject
        where = {"pushed": tip, "tip": tip, "theirs": head.theirs, "pushes": pull.pushes | {tip: subject}}
        change = f"has the head {tip[:10]}, which harness pushed after the ledger's backup was made"
        visit.record(tx, change, is_news=True, heads=(*pull.heads, head), due=bool(candidates), merges=0, **where)


def skip_answered_requests(visit: Visit) -> None:
    """Mark as heard the requests for changes to earlier heads, which the adopted head answered."""
    reviews = visit.forge.reviews(visit.number)
    answered = (each.id for each in reviews if each.state == "changes" and each.commit != visit.pull.pushed)
    visit.note("has had its earlier requests answered", heard=tuple(dict.fromkeys((*visit.pull.heard, *answered))))


def _rebuild_candidates(visit: Visit, head: Head, receipt: Receipt) -> list[tuple[TaskId, Candidate]]:
    """Return each task's candidate once for each of its builders, so that none of them can review it."""
    tasks = receipt.statement.predicate.changesets[0].tasks
    builders = {task.id: [Actor.model_validate(party.model_dump()) for party in task.builders] for task in tasks}
    shares = split_into_candidates(visit, visit.changeset(), head.commit, head.base, builders[tasks[0].id][-1])
    return [(task, share.but(author=builder)) for task, share in shares.items() for builder in builders[task]]
