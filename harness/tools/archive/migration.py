"""Brings what an earlier version stored to the format that this installation needs. Events are never changed."""

from dataclasses import dataclass

from harness.ledger.database import FORMAT
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tools.archive.old_worktrees import remove_linked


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
    removed, busy = remove_linked(project)
    return Migrated(FORMAT, None, is_new_queue, removed, tuple(busy))


def _renew_queue(project: Project) -> bool:
    """Make an outdated queue again. No job is lost, since the ledger says which operations each host has."""
    with project.ledger.write() as tx:
        if not project.is_shared:
            return False
        from harness.ledger import queue

        if is_outdated := queue.is_outdated(tx.sql):
            queue.drop(tx.sql)
            for host in tx.hosts():
                queue.refill(tx.sql, host.name, [each.id for each in tx.on_host(host.name)])
    return is_outdated
