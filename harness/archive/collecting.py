"""Garbage: the old logs of finished tasks, idle worktrees, and the refs of merges that nothing needs."""

import time

from harness.archive.forgetting import Removed, remove, size_of
from harness.core.events import LandingIntended, PullRecorded
from harness.core.ids import PREVIEW_BRANCH, Digest, TaskId
from harness.git import exchange, pool
from harness.git.remote import push_refs
from harness.ledger.audit import artifacts_of
from harness.ledger.reader import Reader
from harness.project.home import require_owner
from harness.project.project import Project


def collect(project: Project, age: float | None, *, dry_run: bool) -> Removed:
    """Receipts, work, references, and whatever an open task's events name are never collected."""
    require_owner("collect garbage")
    ledger, before = project.ledger, time.time() - (project.base().policy.retention if age is None else age)
    with ledger.read() as reader:
        tasks, preview, running = reader.open_tasks(), reader.preview(), reader.running()
        kept = _in_use(reader, {task.id for task in tasks})
    before = min([before, *(operation.started_at for operation in running)])
    old = [a for a, stored in ledger.artifacts.store.listing().items() if a not in kept and stored.used_at < before]
    wanted: set[str] = {each.commit for each in (preview, *(task.checked for task in tasks)) if each}
    remote = project.remote if project.is_shared else None
    if remote:
        exchange.obtain_all(project.repository, remote)
    refs = _spare_refs(project, wanted, before)
    worktrees = pool.remove_idle(project.repository, project.worktrees, before, dry_run=dry_run)
    if dry_run:
        return Removed(old, size_of(ledger, old), worktrees, len(refs))
    if remote:
        for start in range(0, len(refs), 500):
            push_refs(project.repository, remote, [f":{ref}" for ref in refs[start : start + 500]])
    project.repository.git.run("update-ref", "--stdin", stdin="".join(f"delete {ref}\n" for ref in refs).encode())
    return Removed(old, remove(ledger, old, "older than the retention period").bytes, worktrees, len(refs))


def _in_use(reader: Reader, open_tasks: set[TaskId]) -> set[Digest]:
    kept = {each.screenshot for design in reader.designs() for each in design.references}
    for event in reader.every_event():
        if isinstance(event, LandingIntended | PullRecorded) or open_tasks.intersection(event.tasks):
            kept.update(artifacts_of(event))
    return kept


def _spare_refs(project: Project, wanted: set[str], before: float) -> list[str]:
    """Of merges that were made only to be checked or previewed."""
    repository = project.repository
    form = "--format=%(refname) %(objectname) %(committerdate:unix)"
    listed = repository.git.text("for-each-ref", form, "refs/harness/checked", "refs/harness/preview").splitlines()
    wanted = wanted | {repository.branch(PREVIEW_BRANCH) or ""}
    return [ref for ref, commit, made in map(str.split, listed) if commit not in wanted and int(made) + 1 < before]
