"""Removes what is old and unused: artifacts, idle worktrees, spare refs and agents' homes."""

import time

from harness.agents.attempts import homes
from harness.ledger.audit import list_artifacts
from harness.ledger.ledger import Ledger
from harness.model.base.ids import PREVIEW_BRANCH, Digest, TaskId
from harness.model.records.events import LandingIntended, PullRecorded
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git import exchange
from harness.system.git.packing import pack
from harness.system.git.remote import push_refs
from harness.system.git.worktrees import pool
from harness.tools.archive.artifacts import Removed, remove_artifacts


def collect_garbage(project: Project, age: float | None, *, dry_run: bool) -> Removed:
    """Remove unused artifacts, worktrees and refs that are older than `age`, or else the policy's retention.

    Receipts, work, design references, and whatever an open task's events name are never collected.
    """
    require_owner("collect garbage")
    ledger, before = project.ledger, time.time() - (project.base().policy.retention if age is None else age)
    with ledger.read() as reader:
        tasks, preview, running = reader.open_tasks(), reader.preview(), reader.running()
    kept = _find_artifacts_in_use(ledger, {task.id for task in tasks})
    before = min([before, *(operation.started_at for operation in running)])
    old, size = [], 0
    for artifact, stored in ledger.artifacts.store.listing():
        if artifact not in kept and stored.used_at < before:
            old.append(artifact)
            size += stored.size
    wanted: set[str] = {each.commit for each in (preview, *(task.gate.checked for task in tasks)) if each}
    remote = project.remote if project.is_shared else None
    if remote:
        exchange.obtain_all(project.repository, remote)
    refs = _find_spare_refs(project, wanted, before)
    worktrees = pool.remove_idle(project.repository, project.worktrees, before, dry_run=dry_run)
    if dry_run:
        return Removed(old, size, worktrees, len(refs))
    if remote:
        for start in range(0, len(refs), 500):
            push_refs(project.repository, remote, [f":{ref}" for ref in refs[start : start + 500]])
    project.repository.drop_refs(refs)
    homes.remove_unused(project, [task.id for task in tasks], running, before)
    remove_artifacts(ledger, old, "older than the retention period")
    ledger.artifacts.store.remove_unfinished()
    pack(project.repository)
    return Removed(old, size, worktrees, len(refs))


def _find_artifacts_in_use(ledger: Ledger, open_tasks: set[TaskId]) -> set[Digest]:
    with ledger.read() as reader:
        kept = {each.screenshot for design in reader.designs() for each in design.references}
    for entries in (ledger.scan(LandingIntended, PullRecorded), *(ledger.scan(task=task) for task in open_tasks)):
        kept.update(artifact for entry in entries for artifact in list_artifacts(entry.event))
    return kept


def _find_spare_refs(project: Project, wanted: set[str], before: float) -> list[str]:
    """List the old, unwanted refs of merges that were made only to be checked or previewed."""
    repository = project.repository
    form = "--format=%(refname) %(objectname) %(committerdate:unix)"
    listed = repository.git.text("for-each-ref", form, "refs/harness/checked", "refs/harness/preview").splitlines()
    wanted = wanted | {repository.branch(PREVIEW_BRANCH) or ""}
    return [ref for ref, commit, made in map(str.split, listed) if commit not in wanted and int(made) + 1 < before]
