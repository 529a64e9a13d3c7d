"""What follows when a host's lease has run out. Whatever it says afterwards is kept, and refused."""

from typing import TYPE_CHECKING

from harness.ledger.ledger import Writer
from harness.model.base.errors import Refused
from harness.model.config.policy import Limits
from harness.model.records.events import HostRecorded, OperationEnded
from harness.model.records.hosts import Host
from harness.project.project import Project
from harness.tasks import hosting
from harness.tasks.operations import still_wanted
from harness.tasks.rework import count_failure
from harness.tasks.writes import write

if TYPE_CHECKING:
    from harness.ledger.leases import Lease


def give_up_on_lapsed_hosts(project: Project, limits: Limits) -> None:
    with project.ledger.read() as reader:
        if not (names := hosting.lapsed(reader)):
            return
    with write(project) as tx:
        for name in names:
            _give_up_on(tx, name, limits)


def join(project: Project, host: Host, lease: "Lease", limits: Limits) -> None:
    """If the last host of that name has lapsed unnoticed, its work is given up first: it may yet thaw."""
    with write(project) as tx:
        _give_up_on(tx, host.name, limits)
        if not lease.take(tx.sql):
            message = f'another machine is the host "{host.name}", and its lease has not run out.'
            raise Refused("host.taken", message, "harness host --name NAME")
        tx.append(HostRecorded(host=host))
    lease.hold()


def _give_up_on(tx: Writer, name: str, limits: Limits) -> None:
    """By now each runner there has stopped its own job."""
    for operation in tx.on_host(name) if hosting.declare_lost(tx, name) else ():
        detail = f"the lease of its host, {name}, ran out"
        if operation.tasks and still_wanted(tx, operation):
            count_failure(tx, operation.tasks, detail, limits)
        tx.append(OperationEnded(tasks=operation.tasks, operation=operation.id, result=detail, lapsed=True))
