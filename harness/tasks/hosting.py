"""Hosts on the board: joining, leaving, being given up for lost, and being handed an operation."""

from harness.ledger.ledger import Writer
from harness.ledger.reader import Reader
from harness.model.base.errors import BadInput, Refused, did_you_mean
from harness.model.records import events as ev
from harness.model.records.hosts import Host, HostState, lease_of
from harness.model.records.work import Operation
from harness.project.home import require_owner
from harness.project.project import Project


def start(tx: Writer, operation: Operation) -> None:
    """The intent and its job are committed together, or not at all."""
    tx.append(ev.OperationStarted(tasks=operation.tasks, operation=operation))
    if operation.host:
        from harness.ledger import queue

        queue.enqueue(tx.sql, operation.host, operation.id)


def is_working(reader: Reader, name: str | None) -> bool:
    return any(host.name == name and host.state == "working" for host in reader.hosts())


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
    with project.ledger.write() as tx:
        if (state := named(tx, name).state) not in ("draining", "left"):
            _move(tx, name, "left" if state == "lost" else "draining")


def leave_if_idle(project: Project, name: str) -> bool:
    with project.ledger.write() as tx:
        if is_idle := not tx.on_host(name):
            _move(tx, name, "left")
    return is_idle


def remove(project: Project, name: str) -> None:
    """With the last one gone, the controller does the work itself again."""
    require_owner("remove a host")
    with project.ledger.write() as tx:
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
