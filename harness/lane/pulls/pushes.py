"""Takes in a pull request's head that the ledger lacks.

A person's push is kept, and becomes the candidate. So is a head of our own that a restored backup does not know.
"""

from datetime import datetime

from harness.agents.attempts.work import keep_work, make_candidate
from harness.lane.pulls.visit import Visit
from harness.lane.receipts.envelope import Receipt
from harness.lane.receipts.judging import judge_commits
from harness.lane.receipts.trust import Trust
from harness.model.base.fields import match_paths
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import one_line
from harness.model.records.events import CandidateSubmitted
from harness.model.records.pull import Head
from harness.model.records.work import Actor, Candidate
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.states import FINISHED
from harness.system.forge.client import Rejected
from harness.system.git import history, notes, remote
from harness.system.git.merge import open_merger
from harness.tasks.contracts.files import contract_path
from harness.tasks.rework import park
from harness.tasks.writes import write


def fetch_branch(visit: Visit) -> Sha:
    """Fetch the commit that the branch unexpectedly holds."""
    pull = visit.pull
    if not (theirs := remote.fetch(visit.context.repository, pull.remote, pull.branch)) or pull.expects(theirs):
        raise Rejected(f"{pull.branch} changed while it was being read.")
    return theirs


def take_push(visit: Visit, theirs: Sha) -> None:
    """Record a person's push and, if it changes the work, make it the candidate.

    It takes the place of any repair that is under way, whose work is kept.
    """
    repository, pull, changeset = visit.context.repository, visit.pull, visit.changeset()
    ref = repository.keep(theirs, "pulls")
    name = one_line(repository.git.text("show", "--no-patch", "--format=%an", theirs), 80)
    base = repository.merge_base(theirs, visit.project.fetch(pull.remote))
    is_new = base and not _is_only_update(visit, theirs, base)
    author = Actor(name=name, family=f"person {name}", kind="external")
    candidates = split_into_candidates(visit, changeset, theirs, base, author) if base and is_new else {}
    with write(visit.project) as tx:
        if not base:
            park(tx, pull.tasks, f"what was pushed to {pull.branch} shares no history with {pull.target}")
        for task, candidate in candidates.items():
            if tx.task(task).state not in FINISHED:
                tx.append(CandidateSubmitted(tasks=(task,), candidate=candidate))
        same_as = pull.find_head(pull.pushed)
        subject = same_as.subject if same_as and not is_new else tx.changeset(pull.tasks[0]).subject
        change, pushes = f"has a push by {name}, kept as {ref}", pull.pushes | {theirs: subject}
        visit.record(tx, change, is_news=True, theirs=theirs, tip=theirs, due=True, pushes=pushes)


def _is_only_update(visit: Visit, theirs: Sha, base: Sha) -> bool:
    """Return whether a push only brings in a newer base, as a forge's "update branch" does.

    That needs testing, but no new review.
    """
    if visit.pull.tip != visit.pull.pushed or not (head := visit.pull.find_head(visit.pull.pushed)):
        return False
    objects = visit.context.repository.objects
    with open_merger(visit.context.repository, visit.project.worktrees, base) as merge:
        merged = merge.apply(objects.tree(base), head.commit, head.base)
    return not merged.conflicts and merged.tree == objects.tree(theirs)


def split_into_candidates(
    visit: Visit, changeset: Changeset, theirs: Sha, base: Sha, author: Actor
) -> dict[TaskId, Candidate]:
    """Turn a pushed commit into one candidate for each task.

    In a pair, each file goes to the side that had changed it, or else to one that may.
    """
    repository, written_by_us = visit.context.repository, {contract_path(each.id) for each in changeset.contracts}
    shares: dict[TaskId, list[str]] = {task: [] for task in changeset.ids}
    for path in (path for path in repository.changed(base, theirs) if path not in written_by_us):
        changed = (task for task, work in changeset.candidates.items() if path in work.paths)
        may = (task.id for task in changeset.tasks if not task.spec.paths or match_paths(task.spec.paths, [path]))
        shares[next(changed, None) or next(may, changeset.ids[-1])].append(path)
    candidates = {}
    for task in changeset.tasks:
        tree = repository.graft(repository.objects.tree(base), theirs, shares[task.id])
        commit = repository.commit(tree, [base], one_line(task.spec.title))
        candidates[task.id] = make_candidate(repository, task, keep_work(repository, task, commit, base, author))
    return candidates


def find_own_receipt(visit: Visit, tip: Sha) -> Receipt | None:
    """Return the receipt that shows this commit to be a head of ours for these very tasks, or None.

    A head that the ledger knows does not count: only a person would put the branch back to one.
    """
    repository, pull = visit.context.repository, visit.pull
    [commit] = history.log(repository, "--no-walk", tip)
    if pull.find_head(tip) or not commit.receipts:
        return None
    notes.fetch(repository, pull.remote)
    [(verdict, receipt)] = judge_commits(
        repository, [commit], Trust(repository, visit.context.base.trusted).find_signers
    )
    return receipt if verdict.result == "verified" and set(verdict.tasks) == set(pull.tasks) else None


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
