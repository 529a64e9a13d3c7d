"""A merged pull request completes its tasks, by what git shows to have landed, however it was merged."""

from collections.abc import Sequence
from itertools import takewhile

from harness.gate import checks
from harness.lane.destinations import bring_local_branch_along
from harness.lane.pulls import publishing
from harness.lane.pulls.visit import Visit
from harness.lane.receipts.issuing import reissue
from harness.lane.receipts.judging import judge
from harness.lane.receipts.trust import Trust
from harness.ledger.ledger import Writer
from harness.model.base.ids import Digest, Sha
from harness.model.records.check_requests import Tree
from harness.model.records.events import AlertSet, LandingObserved
from harness.model.records.pull import Head, SeenPull
from harness.model.records.work import Landing
from harness.model.tasks.task import Alert, Changeset
from harness.system.forge.client import Rejected
from harness.system.git import history, notes, remote
from harness.system.git.history import Commit
from harness.system.git.merge import merger
from harness.tasks.writes import write


def complete(visit: Visit, seen: SeenPull) -> None:
    if visit.pull.state != "merged":
        _observe(visit, seen)
    pull = visit.pull
    if pull.landed_receipt and (why := remote.push_receipts(visit.context.repository, pull.remote)):
        raise Rejected(f"its receipt could not be pushed: {why}.")
    publishing.publish_merged(visit, seen)
    with visit.project.ledger.read() as reader:
        issues = [issue for task in pull.tasks if (issue := reader.task(task).spec.issue)]
    for issue in issues:
        visit.forge.close_issue(issue)
    visit.note("is done", state="done")


def merged_by_hand(visit: Visit) -> Sha | None:
    """The target's commit that brought its head in, if someone has merged it with git and the forge has not noticed."""
    repository, pull, tip = visit.context.repository, visit.pull, visit.context.base.commit
    if not (head := pull.find_head(pull.pushed)) or head.base == tip or not repository.contains(tip, head.commit):
        return None
    line = history.log(repository, "--first-parent", f"{head.base}..{tip}")
    return next(each.sha for each in line if repository.contains(each.sha, head.commit))


def raise_with_owner(tx: Writer, visit: Visit, why: str) -> None:
    id = f"pull:{visit.pull.number or visit.pull.branch}"
    alert = Alert(reason=f"{visit.pull.name} {why}", next=f"harness dismiss {id}", evidence=visit.pull.url)
    tx.append(AlertSet(id=id, alert=alert))


def _observe(visit: Visit, seen: SeenPull) -> None:
    repository, pull, commit = visit.context.repository, visit.pull, seen.merge_commit
    if not commit or not repository.contains(visit.project.fetch(pull.remote), commit):
        raise Rejected(f"the forge says that it was merged, but {pull.target} does not hold that commit.")
    if not pull.find_head(seen.head):  # It may be one of ours that a restored ledger lacks, with a receipt.
        notes.fetch(repository, pull.remote)
    head, changeset = pull.find_head(seen.head) or pull.find_head(pull.pushed) or pull.head, visit.changeset()
    chain = _commits_of(visit, commit, head)
    base = chain[0].parent
    assert base
    receipt, problem = _receipt_for(visit, chain, head)
    with write(visit.project) as tx:
        tasks = tuple(task for task in pull.tasks if not tx.task(task).landed)
        landing = Landing(
            target=pull.target, base=base, commit=commit, tree=chain[-1].tree, receipt=receipt, tasks=tasks
        )
        landing = landing.but(remote=pull.remote, pull=seen.number)
        if not problem and (head.subject != changeset.subject or not changeset.is_built):
            problem = "was merged while a newer version of it was on its way, which has not landed"
        visit.record(tx, "is merged", state="merged", landed=commit, landed_receipt=receipt)
        tx.append(LandingObserved(tasks=tasks, landing=landing))
        if problem:
            raise_with_owner(tx, visit, f"{problem}; `harness undo {pull.tasks[0]}` takes it back")
    bring_local_branch_along(repository, landing)


def _commits_of(visit: Visit, commit: Sha, head: Head) -> list[Commit]:
    """Those that the merge put on the first-parent line, oldest first. Only a rebase makes more than one."""
    repository = visit.context.repository
    subjects = [each.subject for each in history.log(repository, "--no-merges", f"{head.base}..{head.commit}")]
    line = history.log(repository, "--first-parent", f"--max-count={max(len(subjects), 1)}", commit, f"^{head.base}")
    if repository.objects.find(f"{commit}^2"):
        return line[-1:]
    return list(takewhile(lambda each: each.subject in subjects, reversed(line)))[::-1] or line[-1:]


def _receipt_for(visit: Visit, chain: Sequence[Commit], head: Head) -> tuple[Digest | None, str | None]:
    """The receipt that covers it, or why there can be none."""
    context, repository, tip = visit.context, visit.context.repository, chain[-1]
    base = chain[0].parent
    assert base
    [(verdict, found)] = judge(repository, [tip], Trust(repository, context.base.trusted).find_signers)
    if found and verdict.result == "verified":
        return visit.project.ledger.artifacts.put_exactly(found.payload), None
    with merger(repository, visit.project.worktrees, base) as merge:
        expected = merge.apply(repository.objects.tree(base), head.commit, head.base)
    with visit.project.ledger.read() as reader:
        changeset = Changeset(tuple(map(reader.task, visit.pull.tasks)), ())
    tree = Tree(commit=tip.sha, label=f"{visit.pull.name} as it was merged", tasks=visit.pull.tasks)
    owed = checks.owed(context, "lane", tree, repository.changed(base, tip.sha), [changeset])
    while isinstance(runs := checks.run_all(context, tree, owed), checks.Failed):
        if not checks.is_flake(context, tree, runs.owed):
            return None, f"landed as {tip.sha[:10]}, a tree that was never tested, and {runs.run.name} fails on it"
    if expected.conflicts or expected.tree != tip.tree:
        return None, f"landed as {tip.sha[:10]} with changes that no agent reviewed, so it has no receipt. Checks pass"
    receipt = reissue(visit.project, context.base.but(commit=base), head.receipt, [each.tree for each in chain], runs)
    notes.add(repository, [tip.sha, tip.tree], receipt.envelope)
    return receipt.digest, None
