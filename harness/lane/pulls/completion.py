"""Completes the tasks of a merged pull request, by what git shows to have landed, however it was merged."""

from collections.abc import Sequence
from itertools import takewhile

from harness.gate import checks
from harness.lane.destinations.target import fast_forward_local
from harness.lane.pulls import publishing
from harness.lane.pulls.visit import Visit
from harness.lane.receipts.issuing import read_statement, reissue_receipt
from harness.lane.receipts.judging import find_verified_receipt
from harness.lane.receipts.reissuing import check_landed
from harness.ledger.ledger import Writer
from harness.model.base.ids import Digest, Sha
from harness.model.records.events import AlertSet, LandingObserved
from harness.model.records.pull import Head, SeenPull
from harness.model.records.work import Landing
from harness.model.tasks.task import Alert
from harness.system.forge.client import Rejected
from harness.system.git import history, notes, remote
from harness.system.git.history import Commit
from harness.tasks.writes import write


def complete_pull(visit: Visit, seen: SeenPull) -> None:
    """Record a merged pull request's landing, publish its receipt, and close its tasks' issues."""
    if visit.pull.state != "merged":
        _record_landing(visit, seen)
    pull = visit.pull
    if pull.landed_receipt and (why := remote.push_receipts(visit.context.repository, pull.remote)):
        raise Rejected(f"its receipt could not be pushed: {why}.")
    publishing.publish_merged(visit, seen)
    with visit.project.ledger.read() as reader:
        issues = [issue for task in pull.tasks if (issue := reader.task(task).spec.issue)]
    for issue in issues:
        visit.forge.close_issue(issue)
    visit.note("is done", state="done")


def find_hand_merge(visit: Visit) -> Sha | None:
    """Return the target's commit that brought in the pull request's head, or None.

    Someone may have merged it with git, without the forge noticing.
    """
    repository, pull, tip = visit.context.repository, visit.pull, visit.context.base.commit
    if not (head := pull.find_head(pull.pushed)) or head.base == tip or not repository.contains(tip, head.commit):
        return None
    line = history.log(repository, "--first-parent", f"{head.base}..{tip}")
    return next(each.sha for each in line if repository.contains(each.sha, head.commit))


def alert_owner(tx: Writer, visit: Visit, why: str) -> None:
    id = f"pull:{visit.pull.number or visit.pull.branch}"
    alert = Alert(reason=f"{visit.pull.name} {why}", next=f"harness dismiss {id}", evidence=visit.pull.url)
    tx.append(AlertSet(id=id, alert=alert))


def _record_landing(visit: Visit, seen: SeenPull) -> None:
    repository, pull, commit = visit.context.repository, visit.pull, seen.merge_commit
    if not commit or not repository.contains(visit.project.fetch(pull.remote), commit):
        raise Rejected(f"the forge says that it was merged, but {pull.target} does not hold that commit.")
    if not pull.find_head(seen.head):  # It may be one of ours that a restored ledger lacks, with a receipt.
        notes.fetch(repository, pull.remote)
    head, changeset = pull.find_head(seen.head) or pull.find_head(pull.pushed) or pull.head, visit.changeset()
    chain = _find_merged_commits(visit, commit, head)
    base = chain[0].parent
    assert base
    receipt, problem = _obtain_receipt(visit, chain, head)
    with write(visit.project) as tx:
        tasks = tuple(task for task in pull.tasks if not tx.task(task).delivery.landed)
        landing = Landing(
            target=pull.target, base=base, commit=commit, tree=chain[-1].tree, receipt=receipt, tasks=tasks
        )
        landing = landing.but(remote=pull.remote, pull=seen.number)
        if not problem and (head.subject != changeset.subject or not changeset.is_built):
            problem = "was merged while a newer version of it was on its way, which has not landed"
        visit.record(tx, "is merged", state="merged", landed=commit, landed_receipt=receipt)
        tx.append(LandingObserved(tasks=tasks, landing=landing))
        if problem:
            alert_owner(tx, visit, f"{problem}; `harness undo {pull.tasks[0]}` takes it back")
    fast_forward_local(repository, landing)


def _find_merged_commits(visit: Visit, commit: Sha, head: Head) -> list[Commit]:
    """Return the commits that the merge put on the first-parent line, oldest first. Only a rebase makes several."""
    repository = visit.context.repository
    subjects = [each.subject for each in history.log(repository, "--no-merges", f"{head.base}..{head.commit}")]
    line = history.log(repository, "--first-parent", f"--max-count={max(len(subjects), 1)}", commit, f"^{head.base}")
    if repository.objects.find(f"{commit}^2"):
        return line[-1:]
    return list(takewhile(lambda each: each.subject in subjects, reversed(line)))[::-1] or line[-1:]


def _obtain_receipt(visit: Visit, chain: Sequence[Commit], head: Head) -> tuple[Digest | None, str | None]:
    """Return the receipt that covers what was merged, or else why there can be none.

    If the merged tree was never tested, run its checks and issue a new receipt.
    """
    context, repository, tip = visit.context, visit.context.repository, chain[-1]
    base = chain[0].parent
    assert base
    if found := find_verified_receipt(repository, tip, context.base.trusted):
        return visit.project.ledger.artifacts.put_exactly(found.payload), None
    runs = check_landed(context, visit.pull.tasks, base, tip.sha, f"{visit.pull.name} as it was merged")
    if isinstance(runs, checks.Failed):
        return None, f"landed as {tip.sha[:10]}, a tree that was never tested, and {runs.run.name} fails on it"
    if (expected := visit.merge_head(head, base)).conflicts or expected.tree != tip.tree:
        return None, f"landed as {tip.sha[:10]} with changes that no agent reviewed, so it has no receipt. Checks pass"
    earlier, trees = read_statement(visit.project, head.receipt).predicate, [each.tree for each in chain]
    caveat = f"It was reviewed on {earlier.base[:10]}, and checked on this base only after it had been merged."
    receipt = reissue_receipt(visit.project, context.base.but(commit=base), earlier, trees, runs, caveat)
    notes.add(repository, [tip.sha, tip.tree], receipt.envelope)
    return receipt.digest, None
