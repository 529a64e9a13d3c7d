"""Keeps the preview branch, where work waits for `harness promote`."""

from collections.abc import Sequence
from itertools import takewhile

from harness.lane.destinations.protocol import Destination
from harness.ledger.reader import Reader
from harness.model.base.errors import Refused
from harness.model.base.ids import PREVIEW_BRANCH, Sha, TaskId
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records.work import CheckRun, Preview
from harness.model.scheduling.build_base import BuildBase
from harness.model.tasks.changeset import Changeset
from harness.model.tasks.status import PROMOTE, RUN
from harness.model.tasks.task import Alert
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import target
from harness.system.git.command import summarize_stderr
from harness.system.git.obstacles import CheckoutState
from harness.system.git.repository import Repository
from harness.tasks import operations
from harness.tasks.compose import Composed
from harness.tasks.writes import write


class ToPreview(Destination):
    verb = "previewed"
    is_final = False

    def deliver(self, train: Sequence[Composed], runs: Sequence[CheckRun]) -> Sha | None:
        """Record a train as the new preview, and return its tip, or None if a changeset is no longer queued.

        Nothing is signed: a receipt would vouch for work that the owner may yet reject.
        """
        context, under = self.context, self.step.under
        tip = train[-1].commit if train else context.base.commit
        tasks = (*under, *(task for composed in train for task in composed.changeset.ids))
        context.repository.keep(tip, "preview")
        with write(context.project) as tx:
            if not all(operations.is_still_queued(tx, composed.changeset) for composed in train):
                return None
            old = tx.preview()
            base = old.base if old and under else context.base.commit
            before = [task for task in (old.tasks if old else ()) if tx.task(task).gate.previewed]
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
        objection = summarize_stderr(
            repository.git.attempt("update-ref", f"refs/heads/{PREVIEW_BRANCH}", new, "").stderr
        )
    elif obstacle := CheckoutState(repository, PREVIEW_BRANCH).obstacle(repository.changed(old, new)):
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
                message = f"{task.id} is not in the preview: it is {task.state} ({task.status.reason})."
                raise Refused("promote.not-previewed", message, task.status.next)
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
    sharing = [task for task in earlier if task.gate.previewed and resources.intersection(task.spec.exclusive)]
    return list(
        dict.fromkeys(
            task.id for task in (*map(reader.task, changeset.prerequisites), *sharing) if not task.delivery.landed
        )
    )
