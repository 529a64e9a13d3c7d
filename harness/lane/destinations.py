"""Delivers a train that has passed its checks: to the target, to a pull request, or to the preview branch.

For the target, the order is: sign the receipt, record the intent, store the receipt, move the branch, and read it back.
For a pull request, the signed commit is only recorded as the head to push. The preview waits for `harness promote`.
"""

from collections.abc import Sequence
from itertools import takewhile

from harness.gate.compose import Composed
from harness.lane.receipts.issuing import issue_receipt, withdraw_receipt
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import PREVIEW_BRANCH, Digest, Sha, TaskId, digest
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records.events import PullRecorded
from harness.model.records.pull import Head, Pull
from harness.model.records.work import CheckRun, Landing, Preview
from harness.model.scheduling.build_base import BuildBase
from harness.model.tasks.commit_messages import write_changeset_message, write_train_message
from harness.model.tasks.status import PROMOTE, RUN
from harness.model.tasks.task import Alert, Changeset, Hold
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.context import Context
from harness.system.git import history, notes, remote, target
from harness.system.git.command import summarise_stderr
from harness.system.git.merge import open_merger
from harness.system.git.repository import Repository
from harness.system.git.target import find_set_aside
from harness.tasks import operations
from harness.tasks.alerts import set_alert
from harness.tasks.rework import park
from harness.tasks.writes import write


def land_train(context: Context, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
    """Sign a receipt for a train, move the target to it, and return the new tip.

    Return None if anything that the train was tested on has changed, or git would not move the target.
    """
    project, repository, base = context.project, context.repository, context.base
    context.control.say("landing")
    changesets, tree = [composed.changeset for composed in train], train[-1].tree
    changed = [path for composed in train for path in composed.changed]
    if project.tip() != base.commit or (
        not base.remote and target.CheckoutState(repository, base.target).obstacle(changed)
    ):
        return None
    regenerated = sorted({path for composed in train for path in composed.regenerated})
    receipt = issue_receipt(project, base, [composed.tree for composed in train], changesets, runs, regenerated)
    commit = _commit_train(context, train, receipt.digest)
    repository.protect(commit, "checked", base.commit)  # The target must never move to a commit that is not whole.
    tasks = tuple(task for changeset in changesets for task in changeset.ids)
    landing = Landing(
        target=base.target, base=base.commit, commit=commit, tree=tree, receipt=receipt.digest, tasks=tasks
    ).but(remote=base.remote)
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
    target.undo_interrupted_move(project.repository)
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


def _commit_train(context: Context, train: Sequence[Composed], receipt: Digest) -> Sha:
    """Make the commits that land a train, and return the last.

    Unless history is linear, several changesets land as a merge, so that the first-parent line holds only trees that
    passed.
    """
    commit, base, secrets = context.repository.make_committer(), context.base.commit, context.project.ledger.secrets
    as_merge, tip = len(train) > 1 and context.policy.history == "merge", base
    for composed in train:
        message = write_changeset_message(
            composed.changeset, receipt if composed is train[-1] and not as_merge else None
        )
        tip = commit(composed.tree, [tip], secrets.redact_text(message))
    if not as_merge:
        return tip
    message = write_train_message([composed.changeset for composed in train], receipt)
    return commit(train[-1].tree, [base, tip], secrets.redact_text(message))


def offer_pull_request(context: Context, composed: Composed, runs: Sequence[CheckRun]) -> Sha | None:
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
    trees = [*map(repository.objects.tree, beneath), composed.tree]
    receipt = issue_receipt(project, base, trees, [changeset], runs, sorted(composed.regenerated))
    message = write_changeset_message(
        changeset, receipt.digest, _describe_authorship(changeset, receipt.statement.predicate.dispatcher)
    )
    message = project.ledger.secrets.redact_text(message)
    commit = repository.make_committer()(composed.tree, beneath[-1:] or [base.commit], message)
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


def _rebase_pushed_commits(context: Context, theirs: Sha) -> list[Sha]:
    """Return a person's commits, rebased if the base has moved. From a conflict on, only their content is kept."""
    repository, line = context.repository, [context.base.commit]
    commits = history.log(repository, "--no-merges", f"{line[0]}..{theirs}")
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


def record_preview(context: Context, train: Sequence[Composed], under: tuple[TaskId, ...]) -> Sha | None:
    """Record a train as the new preview, and return its tip, or None if a changeset is no longer queued.

    Nothing is signed: a receipt would vouch for work that the owner may yet reject.
    """
    tip = train[-1].commit if train else context.base.commit
    tasks = (*under, *(task for composed in train for task in composed.changeset.ids))
    context.repository.keep(tip, "preview")
    with write(context.project) as tx:
        if not all(operations.is_still_queued(tx, composed.changeset) for composed in train):
            return None
        old = tx.preview()
        base = old.base if old and under else context.base.commit
        before = [task for task in (old.tasks if old else ()) if tx.task(task).previewed]
        changed = tuple(task for task in dict.fromkeys((*before, *tasks)) if (task in before) != (task in tasks))
        if (new := Preview(base=base, commit=tip, tasks=tasks)) != old or changed:
            tx.append(ev.PreviewSet(tasks=changed, preview=new))
    return tip


def update_preview_branch(repository: Repository, build_base: BuildBase) -> Alert | None:
    """Move the preview branch to where the ledger says that the preview is.

    If that cannot be done, return an alert for the owner. Work goes on regardless.
    """
    new, old = build_base.base.commit, repository.branch(PREVIEW_BRANCH)
    if build_base.stale or old == new:
        return None
    if old and not repository.objects.find(f"refs/harness/preview/{old[:12]}") and not repository.contains(new, old):
        reason = f"{PREVIEW_BRANCH} has commits of yours, so it no longer shows the preview"
        return Alert(reason=reason, next=f"git branch -m {PREVIEW_BRANCH} NAME")
    repository.keep(new, "preview")
    if not old:
        objection = summarise_stderr(
            repository.git.attempt("update-ref", f"refs/heads/{PREVIEW_BRANCH}", new, "").stderr
        )
    elif obstacle := target.CheckoutState(repository, PREVIEW_BRANCH).obstacle(repository.changed(old, new)):
        objection = f"{obstacle.reason}; {obstacle.remedy}"
    else:
        objection = target.move(repository, PREVIEW_BRANCH, old, new) or ""
    return Alert(reason=f"{PREVIEW_BRANCH} does not show the preview: {objection}", next=RUN) if objection else None


def request_promotion(project: Project, task_ids: Sequence[str], why: str | None, seen: str | None) -> list[TaskId]:
    """Record that the owner wants these previewed changesets landed, exactly as they are now. Return their tasks.

    The lane does the rest.
    """
    require_owner("promote a task")
    if not project.base().policy.landing.has_preview:
        raise Refused("promote.no-preview", 'there is no preview: policy does not say land = "branch".', RUN)
    branch = project.repository.branch(PREVIEW_BRANCH)
    with write(project) as tx:
        offered = [c for c in tx.open_changesets() if c.is_previewed or c.is_promoted]
        for task in map(tx.task, task_ids):
            if not any(task.id in changeset.ids for changeset in offered):
                message = f"{task.id} is not in the preview: it is {task.state} ({task.standing.reason})."
                raise Refused("promote.not-previewed", message, task.standing.next)
        chosen = [changeset for changeset in offered if not task_ids or set(task_ids) & set(changeset.ids)]
        tasks = [task for changeset in chosen for task in changeset.ids]
        if not tasks:
            raise Refused("promote.nothing", f"no task is on {PREVIEW_BRANCH}.", RUN)
        preview = tx.preview()
        assert preview
        if seen and not preview.commit.startswith(seen):
            raise Refused("promote.moved", f"the preview is no longer {seen}.", f"git log -p {seen}..{PREVIEW_BRANCH}")
        if branch != preview.commit and not all(changeset.is_promoted for changeset in chosen):
            raise Refused("promote.unseen", f"{PREVIEW_BRANCH} does not show what would land.", RUN)
        for changeset in chosen:
            if needed := [task for task in _find_must_land_first(tx, changeset, preview) if task not in tasks]:
                message = f"{changeset.name} comes after {listing(needed)}, which would not have landed."
                raise Refused("promote.prerequisite", message, " ".join([PROMOTE, *needed, *task_ids]))
            tx.append(ev.PromotionAsked(tasks=changeset.ids, subject=changeset.subject, why=why))
    return tasks


def _find_must_land_first(reader: Reader, changeset: Changeset, preview: Preview) -> list[TaskId]:
    """Return a changeset's unlanded prerequisites, and the previewed tasks that used its exclusive resources first."""
    resources = {resource for task in changeset.tasks for resource in task.spec.exclusive}
    earlier = map(reader.task, takewhile(lambda task: task not in changeset.ids, preview.tasks))
    sharing = [task for task in earlier if task.previewed and resources.intersection(task.spec.exclusive)]
    return list(dict.fromkeys(task.id for task in (*reader.prerequisites(changeset), *sharing) if not task.landed))
