"""Brings what an earlier version stored to the current format. Events are never changed.

The files of its linked worktrees are saved, and those are taken out of git's register.
"""

from contextlib import nullcontext
from dataclasses import dataclass

from harness.agents.attempts.claim_worktrees import save_claim_files, task_of_claim
from harness.agents.attempts.unsaved import NOT_HANDED_IN, explain_save_failure, recover_files
from harness.ledger.database import FORMAT
from harness.model.records.events import WorkSaved
from harness.project.home import require_owner
from harness.project.project import Project
from harness.system.git.worktrees import linked, pool
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.lock import Lock
from harness.tasks.writes import write


@dataclass(frozen=True)
class Migrated:
    format: str
    backup: str | None
    """The ledger as it was. None if its tables did not change."""
    queue: bool = False
    """Whether the hosts' queue was made again, for another version of Procrastinate."""
    worktrees: int = 0
    """How many linked worktrees of an earlier version were taken out of the repository, once their files were saved."""
    busy_worktrees: tuple[str, ...] = ()
    """Those that were left, because something is running in them."""


def migrate(project: Project) -> Migrated:
    require_owner("migrate the ledger")
    is_new_queue = _renew_queue(project)
    removed, busy = remove_linked_worktrees(project)
    return Migrated(FORMAT, None, is_new_queue, removed, tuple(busy))


def _renew_queue(project: Project) -> bool:
    """Make an outdated queue again. No job is lost, since the ledger says which operations each host has."""
    with project.ledger.record() as tx:
        if not project.is_shared:
            return False
        from harness.ledger import queue

        if is_outdated := queue.is_outdated(tx.sql):
            queue.drop(tx.sql)
            for host in tx.hosts():
                queue.refill(tx.sql, host.name, [each.id for each in tx.on_host(host.name)])
    return is_outdated


def remove_linked_worktrees(project: Project) -> tuple[int, list[str]]:
    """Save and remove an earlier version's linked worktrees. Return their number, and the paths of busy ones.

    A busy one is left as it is. One that a claim or an unfinished attempt still needs stays where it is, with a git
    folder of its own.
    """
    removed, busy = 0, []
    for worktree in (Worktree(project.repository, path) for path in linked.list_linked(project.repository)):
        is_pooled = (worktree.state / "lock").exists()
        if not (lock := Lock.try_acquire(worktree.state / "lock") if is_pooled else nullcontext()):
            busy.append(str(worktree.path))
            continue
        with lock:
            linked.unlink(worktree)
            linked.forget_linked(project.repository, worktree.path)
            with explain_save_failure(worktree):
                is_needed = _save_attempt(project, worktree) if is_pooled else _save_claim(project, worktree)
            if worktree.state.exists() and not is_needed:
                worktree.remove(but=worktree.state / "lock" if is_pooled else None)
        removed += 1
    pool.release_idle(project.repository)
    return removed, busy


def _save_attempt(project: Project, worktree: Worktree) -> bool:
    """Save a pooled worktree's files. Return whether its attempt is still open, for the next run to collect."""
    if owner := pool.read_mark(worktree):
        with project.ledger.read() as reader:
            attempt = reader.find_operation(owner)
        if attempt:
            recover_files(project, attempt.tasks[0])
    return pool.get_unsaved_mark(worktree).exists()


def _save_claim(project: Project, worktree: Worktree) -> bool:
    """Save a claim's files. Return whether its worktree must stay, for a live claim or for files not kept."""
    with project.ledger.read() as reader:
        task = reader.find_task(claimed) if (claimed := task_of_claim(worktree)) else None
    if not task:
        return worktree.exists
    work = save_claim_files(worktree, task, NOT_HANDED_IN)
    known = {
        project.repository.objects.find(f"{each.commit}^{{tree}}")
        for each in (task.build.work, task.build.candidate)
        if each
    }
    if work and (work.caveats or project.repository.objects.tree(work.commit) not in known):
        with write(project) as tx:
            tx.append(WorkSaved(tasks=(task.id,), work=work, continues=False))
    elif work and work.commit not in (each.commit for each in (task.build.work, task.build.candidate) if each):
        project.repository.drop_refs([work.ref])
    is_live = task.ownership.claim and worktree.path.name == f"{task.id}-{task.ownership.claim.id}"
    return bool(is_live or (work and any(each.kind in ("refused", "unkept") for each in work.caveats)))
