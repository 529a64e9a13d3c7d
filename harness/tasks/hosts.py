"""Records hosts joining and leaving, and gives up on one whose lease has run out.

Whatever such a host reports afterwards is kept, and refused.
"""

from typing import TYPE_CHECKING

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.config.policy import Limits
from harness.model.records import events as ev
from harness.model.records.events import HostRecorded, OperationEnded
from harness.model.records.hosts import Host, HostState, lease_of
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.operations import still_wanted
from harness.tasks.rework import count_failure
from harness.tasks.writes import write

if TYPE_CHECKING:
    from harness.ledger.leases import Lease


def lapsed(reader: Reader) -> list[str]:
    leases = reader.sql.standings() or {}
    return [host.name for host in reader.hosts() if host.is_there and leases.get(host.lease, "lapsed") == "lapsed"]


def declare_lost(tx: Writer, name: str) -> bool:
    """False if it has been heard from after all."""
    from harness.ledger.leases import revoke

    if not (name in lapsed(tx) and revoke(tx.sql, lease_of(name))):
        return False
    _move(tx, name, "left" if named(tx, name).state == "draining" else "lost")
    return True


def drain(project: Project, name: str) -> None:
    """It is given nothing more, and leaves once it has finished what it has."""
    require_owner("drain a host")
    with project.ledger.record() as tx:
        if (state := named(tx, name).state) not in ("draining", "left"):
            _move(tx, name, "left" if state == "lost" else "draining")


def leave_if_idle(project: Project, name: str) -> bool:
    with project.ledger.record() as tx:
        if is_idle := not tx.on_host(name):
            _move(tx, name, "left")
    return is_idle


def remove(project: Project, name: str) -> None:
    """With the last one gone, the controller does the work itself again."""
    require_owner("remove a host")
    with project.ledger.record() as tx:
        if (host := named(tx, name)).is_there and (tx.on_host(name) or not declare_lost(tx, name)):
            is_lost = name in lapsed(tx)
            hint = "`harness run` hands on the work of a lost host" if is_lost else f"harness host drain {name}"
            raise Refused("host.in-use", f"{name} is {host.state}.", hint)
        tx.append(ev.HostRemoved(host=name))


def named(reader: Reader, name: str) -> Host:
    if name not in (known := {host.name: host for host in reader.hosts()}):
        raise BadInput("host.unknown", f'there is no host "{name}".', did_you_mean(name, known, "harness host list"))
    return known[name]


def _move(tx: Writer, name: str, state: HostState) -> None:
    tx.append(ev.HostRecorded(host=named(tx, name).but(state=state)))


def give_up_on_lapsed_hosts(project: Project, limits: Limits) -> None:
    with project.ledger.read() as reader:
        if not (names := lapsed(reader)):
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
    for operation in tx.on_host(name) if declare_lost(tx, name) else ():
        detail = f"the lease of its host, {name}, ran out"
        if operation.tasks and still_wanted(tx, operation):
            count_failure(tx, operation.tasks, detail, limits)
        tx.append(OperationEnded(tasks=operation.tasks, operation=operation.id, result=detail, lapsed=True))
