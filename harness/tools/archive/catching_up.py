"""A backup is older than the target. What has landed since must not be built, or landed, again."""

from itertools import groupby

from harness.lane.receipts.verifying import verify
from harness.ledger.ledger import Writer
from harness.model.base.errors import HarnessError
from harness.model.base.ids import Sha, TaskId
from harness.model.base.text import listing
from harness.model.records import events as ev
from harness.model.records.work import Landing
from harness.model.tasks.states import FINISHED
from harness.model.tasks.status import derive_status
from harness.project.project import Project
from harness.system.git import history
from harness.tasks.rework import park
from harness.tasks.writes import write


def catch_up(project: Project, since: Sha | None) -> list[str]:
    """A receipt that verifies completes its tasks. A commit that only names a task parks it. Returns what to say."""
    if not since or not (tip := project.repository.objects.find(project.target_ref)):
        return []
    commits = {commit.sha: commit for commit in history.log(project.repository, f"{since}..{tip}")}
    if not any(commit.tasks for commit in commits.values()):
        return []
    landings, landed, doubtful = _verified(project, f"{since}..{tip}", commits), [], []
    with write(project) as tx:
        for landing in landings:
            landed += _complete(tx, landing)
        for commit in commits.values():
            for task in filter(None, map(tx.find_task, commit.tasks)):
                if task.state not in FINISHED and not task.landing:
                    park(tx, [task.id], f"{commit.sha[:10]} may be its landing, but has no receipt that verifies")
                    doubtful.append(task.id)
    remarks = [f"Landed since the backup, as their receipts show: {listing(landed)}."] if landed else []
    return remarks + ([f"Parked, as they may have landed since the backup: {listing(doubtful)}."] if doubtful else [])


def _verified(project: Project, span: str, commits: dict[Sha, history.Commit]) -> list[Landing]:
    try:
        verdicts = verify(project, span, (), strict=False, fetch=True).commits
    except HarnessError:
        return []
    landings = []
    for receipt, group in groupby((each for each in verdicts if each.result == "verified"), lambda each: each.receipt):
        train = list(group)
        first, last, tasks = commits[Sha(train[0].commit)], commits[Sha(train[-1].commit)], train[0].tasks
        assert first.parent and receipt
        where = {"target": project.target, "base": first.parent, "commit": last.sha, "tree": last.tree}
        landings.append(Landing.model_validate(where | {"receipt": receipt, "tasks": tasks}))
    return landings


def _complete(tx: Writer, landing: Landing) -> list[TaskId]:
    """The one way to `landed` that skips states: the events in between were lost with the newer ledger."""
    tasks = [task.id for task in map(tx.find_task, landing.tasks) if task and not task.landed]
    tx.append(ev.LandingObserved(tasks=tuple(tasks), landing=landing))
    for task in map(tx.task, tasks):
        tx.append(ev.TaskMoved(tasks=(task.id,), standing=derive_status(task, tx.changeset(task.id), ())))
        tx.touched.update(dict.fromkeys(tx.dependants(task.id)))
    return tasks
