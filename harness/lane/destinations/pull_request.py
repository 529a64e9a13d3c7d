"""Signs a commit for a changeset's pull request. It is only recorded here, and `lane/pulls` pushes it."""

from collections.abc import Sequence

from harness.lane.commits import make_commits, plan_commits
from harness.lane.destinations.protocol import Destination
from harness.lane.destinations.target import catch_up_with_remote, close_done_already
from harness.lane.receipts.issuing import issue_receipt, withdraw_receipt
from harness.model.base.ids import Sha, digest
from harness.model.base.text import listing
from harness.model.records.events import PullRecorded
from harness.model.records.pull import Head, Pull
from harness.model.records.work import CheckRun
from harness.model.tasks.changeset import Changeset
from harness.project.workspace.context import Context
from harness.system.git import history, notes
from harness.system.git.merge import open_merger
from harness.tasks import operations
from harness.tasks.compose import Composed
from harness.tasks.rework import park
from harness.tasks.writes import write


class ToPullRequest(Destination):
    verb = "offered"

    def prepare(self) -> bool:
        return catch_up_with_remote(self.context)

    def deliver(self, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
        context = self.context
        if train and not (train[0].needs_no_commit and not train[0].changeset.pull):
            return _offer_changeset(context, train[0], runs)
        close_done_already(context, train, context.base.commit)
        return context.base.commit


def _offer_changeset(context: Context, composed: Composed, runs: Sequence[CheckRun]) -> Sha | None:
    """Sign a commit for a changeset, and record it as the head that its pull request should have.

    Return the commit, or None if the changeset is no longer queued or changes nothing. The commit stands on the base,
    or on a person's commits. It is never a merge, which a forge's rebase would throw away.
    """
    project, repository, base, changeset = context.project, context.repository, context.base, composed.changeset
    assert base.remote
    with project.ledger.read() as reader:
        branch = f"harness/{min(changeset.ids)}-{digest([reader.identity(), sorted(changeset.ids)])[:6]}"
        theirs = earlier.theirs if (earlier := reader.find_pull(branch)) else None
    if composed.tree == repository.objects.tree(base.commit):
        with write(project) as tx:
            if operations.is_still_queued(tx, changeset):
                park(tx, changeset.ids, f"{base.target} already holds all that it does; cancel it, or edit it")
        return None
    beneath = _rebase_pushed_commits(context, theirs) if theirs else []
    pushed = [each for each in _list_pushed_commits(context, theirs) if not each.receipts] if theirs else []
    about = _describe_authorship(changeset, repository.config("user.name") or None)
    parent = beneath[-1] if beneath else base.commit
    planned = plan_commits(context, composed, repository.objects.tree(parent), about, pushed)
    trees = [*map(repository.objects.tree, beneath), *(each.tree for each in planned)]
    receipt = issue_receipt(project, base, trees, [changeset], runs, sorted(composed.regenerated))
    commit = make_commits(context, planned, parent, receipt.digest)
    repository.keep(commit, "pulls")
    notes.add(repository, [commit, composed.tree], receipt.envelope)
    with write(project) as tx:
        if operations.is_still_queued(tx, changeset):
            head = Head(commit=commit, base=base.commit, receipt=receipt.digest, subject=changeset.subject, at=tx.now)
            new = Pull(branch=branch, remote=base.remote, target=base.target, tasks=changeset.ids, heads=())
            pull = _with_head(tx.find_pull(branch) or new, head.but(theirs=theirs))
            tx.append(PullRecorded(tasks=changeset.ids, pull=pull, change=f"is to have the head {commit[:10]}"))
            return commit
    withdraw_receipt(repository, receipt.digest, [commit, composed.tree])
    return None


def _list_pushed_commits(context: Context, theirs: Sha) -> list[history.AuthoredCommit]:
    return history.log_with_authors(context.repository, "--no-merges", f"{context.base.commit}..{theirs}")


def _rebase_pushed_commits(context: Context, theirs: Sha) -> list[Sha]:
    """Return a person's commits, rebased if the base has moved. From a conflict on, only their content is kept."""
    repository, line = context.repository, [context.base.commit]
    commits = _list_pushed_commits(context, theirs)
    if all(commit.receipts for commit in commits):
        return []
    with open_merger(repository, context.project.worktrees, line[0]) as merge:
        for commit in commits:
            merged = commit.parent and merge.apply(repository.objects.tree(line[-1]), commit.sha, commit.parent)
            if not merged or merged.conflicts:
                break
            line.append(
                commit.sha if commit.parent == line[-1] else repository.recommit(commit.sha, merged.tree, line[-1])
            )
    return line[1:]


def _with_head(pull: Pull, head: Head) -> Pull:
    if pull.state != "open":  # That one stays closed, and another is opened from the same branch.
        earlier = (*pull.earlier, *filter(None, [pull.number]))
        pull = pull.but(state="open", number=None, url=None, comment=None, shown={}, approved=False, earlier=earlier)
    waits = "is being updated" if pull.number else "is being opened"
    return pull.but(
        heads=(*pull.heads, head), due=False, merges=0, failures=0, waits=waits, needs_owner=False, stuck=False
    )


def _describe_authorship(changeset: Changeset, dispatcher: str | None) -> str:
    agents, people = changeset.agents, changeset.people
    writers = " and ".join(filter(None, [f"a coding agent ({listing(agents)})" if agents else "", listing(people)]))
    return (
        f"Written by {writers}, and dispatched with harness{f' by {dispatcher}' if dispatcher else ''}. "
        "Requesting changes on its pull request sends it back to an agent, which updates that pull request."
    )
