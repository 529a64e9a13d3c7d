"""Records hosts joining and leaving, and gives up on one whose lease has run out.

Whatever such a host reports afterwards is kept, and refused.
"""

from typing import TYPE_CHECKING

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.base.ids import make_lease_name
from harness.model.config.policy import Limits
from harness.model.records import events as ev
from harness.model.records.hosts import Host, HostState
from harness.project.home import require_owner
from harness.project.project import Project
from harness.tasks.operations import is_still_wanted
from harness.tasks.rework import count_failure
from harness.tasks.writes import write

if TYPE_CHECKING:
    from harness.ledger.leases import Lease


def find_lapsed_hosts(reader: Reader) -> list[str]:
    """Return the names of the hosts that are recorded as present but whose leases have run out."""
    leases = reader.sql.read_lease_states() or {}
    return [host.name for host in reader.hosts() if host.is_there and leases.get(host.lease, "lapsed") == "lapsed"]


def declare_lost(tx: Writer, name: str) -> bool:
    """Revoke a lapsed host's lease and record that it is gone. Return False if it has not lapsed after all."""
    from harness.ledger.leases import revoke

    if not (name in find_lapsed_hosts(tx) and revoke(tx.sql, make_lease_name(name))):
        return False
    _set_state(tx, name, "left" if get_host(tx, name).state == "draining" else "lost")
    return True


def drain_host(project: Project, name: str) -> None:
    """Give a host no more work, so that it leaves once it has finished what it has."""
    require_owner("drain a host")
    with project.ledger.record() as tx:
        if (state := get_host(tx, name).state) not in ("draining", "left"):
            _set_state(tx, name, "left" if state == "lost" else "draining")


def leave_if_idle(project: Project, name: str) -> bool:
    """Record that the host has left if nothing runs on it, and return whether it has."""
    with project.ledger.record() as tx:
        if is_idle := not tx.on_host(name):
            _set_state(tx, name, "left")
    return is_idle


def remove_host(project: Project, name: str) -> None:
    """Remove a host that is gone. With the last one removed, the controller does the work itself again."""
    require_owner("remove a host")
    with project.ledger.record() as tx:
        if (host := get_host(tx, name)).is_there and (tx.on_host(name) or not declare_lost(tx, name)):
            is_lost = name in find_lapsed_hosts(tx)
            hint = "`harness run` hands on the work of a lost host" if is_lost else f"harness host drain {name}"
            raise Refused("host.in-use", f"{name} is {host.state}.", hint)
        tx.append(ev.HostRemoved(host=name))


def get_host(reader: Reader, name: str) -> Host:
    if name not in (known := {host.name: host for host in reader.hosts()}):
        raise BadInput("host.unknown", f'there is no host "{name}".', did_you_mean(name, known, "harness host list"))
    return known[name]


def _set_state(tx: Writer, name: str, state: HostState) -> None:
    tx.append(ev.HostRecorded(host=get_host(tx, name).but(state=state)))


def give_up_on_lapsed_hosts(project: Project, limits: Limits) -> None:
    """Declare each lapsed host lost, and end its operations so that they can be run elsewhere."""
    with project.ledger.read() as reader:
        if not (names := find_lapsed_hosts(reader)):
            return
    with write(project) as tx:
        for name in names:
            _give_up_on(tx, name, limits)


def register_host(project: Project, host: Host, lease: "Lease", limits: Limits) -> None:
    """Take the host's lease and record that it has joined.

    If an earlier host of that name has lapsed unnoticed, its work is given up first, since it may only be suspended.
    """
    with write(project) as tx:
        _give_up_on(tx, host.name, limits)
        if not lease.take(tx.sql):
            message = f'another machine is the host "{host.name}", and its lease has not run out.'
            raise Refused("host.taken", message, "harness host --name NAME")
        tx.append(ev.HostRecorded(host=host))
    lease.hold()


def _give_up_on(tx: Writer, name: str, limits: Limits) -> None:
    """End a host's operations if its lease has run out. By then each runner there has stopped its own job."""
    for operation in tx.on_host(name) if declare_lost(tx, name) else ():
        detail = f"the lease of its host, {name}, ran out"
        if operation.tasks and is_still_wanted(tx, operation):
            count_failure(tx, operation.tasks, detail, limits)
        tx.append(ev.OperationEnded(tasks=operation.tasks, operation=operation.id, result=detail, lapsed=True))
