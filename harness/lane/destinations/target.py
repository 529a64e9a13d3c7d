"""Lands a train on the target, and settles a landing that was cut short.

The order is: sign the receipt, record the intent, store the receipt, move the branch, and read it back.
"""

from collections.abc import Sequence

from harness.lane import holds
from harness.lane.commits import PlannedCommit, make_commits, plan_commits
from harness.lane.destinations.protocol import Destination
from harness.lane.receipts.issuing import issue_receipt, withdraw_receipt
from harness.model.base.ids import Digest, Sha
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records.work import CheckRun, Landing
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.commit_messages import write_train_message
from harness.model.tasks.status import RUN
from harness.model.tasks.task import Alert, Hold
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.git import notes, remote, target
from harness.system.git.journal import find_set_aside, undo_interrupted_move
from harness.system.git.obstacles import CheckoutState
from harness.system.git.repository import Repository
from harness.tasks import operations
from harness.tasks.alerts import set_alert
from harness.tasks.compose import Composed
from harness.tasks.landed_commits import list_changes, map_own_commits
from harness.tasks.writes import write


class ToTarget(Destination):
    verb = "landed"

    def prepare(self) -> bool:
        return catch_up_with_remote(self.context)

    def read_checkout(self) -> CheckoutState | None:
        base = self.context.base
        return None if base.remote else CheckoutState(self.context.repository, base.target)

    def deliver(self, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
        context, changing = self.context, [each for each in train if not each.needs_no_commit]
        tip = _land_train(context, changing, runs) if changing else context.base.commit
        if tip and len(changing) < len(train):
            close_done_already(context, train, tip)
        if not tip and context.project.tip() != context.base.commit:
            holds.record_overtaken(context, [composed.changeset for composed in train])
        return tip


def catch_up_with_remote(context: Context) -> bool:
    """Fetch and adopt the base at the target's remote, if it has one.

    Return False if the policy changed or an earlier landing had to be settled.
    """
    project = context.project
    if context.base.remote:
        context.control.say(f"fetching from {context.base.remote}")
        project.fetch(context.base.remote)
        if finish_landings(project) or (base := project.base()).policy_digest != context.base.policy_digest:
            return False
        context.base = base
    return True


def _land_train(context: Context, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
    """Sign a receipt for a train, move the target to it, and return the new tip.

    Return None if anything that the train was tested on has changed, or git would not move the target.
    """
    project, repository, base = context.project, context.repository, context.base
    context.control.say("landing")
    changesets, tree = [composed.changeset for composed in train], train[-1].tree
    changed = [path for composed in train for path in composed.changed]
    if project.tip() != base.commit or (not base.remote and CheckoutState(repository, base.target).obstacle(changed)):
        return None
    regenerated = sorted({path for composed in train for path in composed.regenerated})
    beneath = [repository.objects.tree(base.commit), *(composed.tree for composed in train)]
    planned = [each for pair in zip(train, beneath, strict=False) for each in plan_commits(context, *pair)]
    receipt = issue_receipt(project, base, [each.tree for each in planned], changesets, runs, regenerated)
    commit = _commit_train(context, changesets, planned, receipt.digest)
    repository.protect(commit, "checked", base.commit)  # The target must never move to a commit that is not whole.
    tasks = tuple(task for changeset in changesets for task in changeset.ids)
    changes = list_changes(repository, "--no-merges", f"{base.commit}..{commit}") if len(train) > 1 else []
    landing = Landing(
        target=base.target, base=base.commit, commit=commit, tree=tree, receipt=receipt.digest, tasks=tasks
    ).but(remote=base.remote, own_commits=map_own_commits(changes))
    with write(project) as tx:
        if not all(operations.is_still_queued(tx, changeset) for changeset in changesets):
            return None
        tx.append(ev.LandingIntended(tasks=tasks, landing=landing))
    objection, pushed = None, False
    try:
        notes.add(repository, [commit, tree], receipt.envelope)
        if base.remote:
            objection = remote.push(repository, base.remote, base.target, base.commit, commit, project.leadership_check)
            pushed = not objection
        else:
            objection = target.move(repository, base.target, base.commit, commit)
    finally:
        landed = observe_landing(project, landing, objection, pushed=pushed)
    return commit if landed else None


def undo_interrupted_landing(project: Project) -> None:
    """Put the owner's checkout back, if a landing left it half updated."""
    undo_interrupted_move(project.repository)
    _report_files_set_aside(project)


def _report_files_set_aside(project: Project) -> None:
    """Tell the owner, once, where the files are that undoing a landing took out of their checkout."""
    for folder, mark in find_set_aside(project.repository).items():
        if files := sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()):
            id = f"set-aside-{folder.name}"
            reason = f"an interrupted landing left these half written, or you shortened them: {listing(files)}."
            reason += f" They were replaced, and are kept in {folder}"
            set_alert(project, id, Alert(reason=reason, next=f"harness dismiss {id}"))
        mark.unlink(missing_ok=True)


def finish_landings(project: Project) -> bool:
    """Settle the landings whose end was never seen, after a crash or a lost connection.

    Return whether there were any.
    """
    with project.ledger.read() as reader:
        unobserved = reader.intended_landings()
    for landing in unobserved:
        if landing.remote and project.is_shared:  # Whoever meant to make it may be frozen, and not dead.
            remote.fence_off(project.repository, landing.remote, project.ledger.require_lead)
        observe_landing(project, landing)
    return bool(unobserved)


def observe_landing(project: Project, landing: Landing, objection: str | None = None, *, pushed: bool = False) -> bool:
    """Ask git whether the target took a landing, record the answer, and return it.

    While the target's remote cannot be asked, the recorded intent stands.
    """
    repository = project.repository
    if pushed:  # The remote has said so. A fetch may go to a mirror that lags.
        tip: Sha | None = landing.commit
    elif landing.remote:
        tip = remote.fetch(repository, landing.remote, landing.target)
    else:
        with repository.lock_mover():
            tip = repository.branch(landing.target)
    landed = tip is not None and repository.contains(tip, landing.commit)
    if not landed:
        withdraw_receipt(repository, landing.receipt, [landing.commit, landing.tree])
    elif landing.remote:
        fast_forward_local(repository, landing)
    _report_files_set_aside(project)
    with write(project) as tx:
        if landed:
            tx.append(ev.LandingObserved(tasks=landing.tasks, landing=landing))
            return True
        tx.append(ev.LandingAbandoned(tasks=landing.tasks, landing=landing, why=objection or "the target did not move"))
        if objection and tip == landing.base:
            reason = f"{landing.target} could not be moved: {objection}"
            hold = Hold(until="move", seen=tip, reason=reason, next=RUN)
            tx.append(ev.TaskHeld(tasks=landing.tasks, hold=hold))
    return False


def fast_forward_local(repository: Repository, landing: Landing) -> None:
    """Fast-forward the local target branch to a landing on the remote, as `git pull --ff-only` would.

    If the owner's commits or edits are in the way, it is left alone.
    """
    if (
        (local := repository.branch(landing.target))
        and local != landing.commit
        and repository.contains(landing.commit, local)
    ):
        target.move(repository, landing.target, local, landing.commit)


def _commit_train(
    context: Context, changesets: Sequence[Changeset], planned: Sequence[PlannedCommit], receipt: Digest
) -> Sha:
    """Make the commits that land a train, and return the last.

    Unless history is linear, several commits land as a merge, so that the first-parent line holds only trees that
    passed.
    """
    base = context.base.commit
    if len(planned) == 1 or context.policy.history == "linear":
        return make_commits(context, planned, base, receipt)
    message = context.project.ledger.secrets.redact_text(write_train_message(changesets, receipt))
    parents = [base, make_commits(context, planned, base, None)]
    return context.committer(planned[-1].tree, parents, message)


def close_done_already(context: Context, train: Sequence[Composed], tip: Sha) -> None:
    """Close the changesets of a train that were found to need no change, now that all before them has landed."""
    with write(context.project) as tx:
        for changeset in (each.changeset for each in train if each.needs_no_commit):
            if operations.is_still_queued(tx, changeset):
                names = listing(dict.fromkeys(r.reviewer.name for r in tx.reviews(changeset) if r.verdict == "approve"))
                why = f"{context.base.target} did it already at {tip[:10]}, as {names} confirmed"
                tx.append(ev.TaskClosed(tasks=changeset.ids, commit=tip, why=why))
