"""Brings what the ledger's database holds to the format that this installation needs. Events are never changed."""

from dataclasses import dataclass

from harness.ledger.database import FORMAT
from harness.project.home import require_owner
from harness.project.project import Project


@dataclass(frozen=True)
class Migrated:
    format: str
    backup: str | None
    """The ledger as it was. None if its tables did not change."""
    queue: bool = False
    """Whether the hosts' queue was made again, for another version of Procrastinate."""


def migrate(project: Project) -> Migrated:
    """Make an outdated queue again. No job is lost, since the ledger says which operations each host has."""
    require_owner("migrate the ledger")
    with project.ledger.write() as tx:
        if not project.is_shared:
            return Migrated(FORMAT, None)
        from harness.ledger import queue

        if is_outdated := queue.is_outdated(tx.sql):
            queue.drop(tx.sql)
            for host in tx.hosts():
                queue.refill(tx.sql, host.name, [each.id for each in tx.on_host(host.name)])
    return Migrated(FORMAT, None, is_outdated)
