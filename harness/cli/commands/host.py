from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from harness.cli import board, output
from harness.cli.options import Json
from harness.ledger.status import read_status
from harness.project.project import Project
from harness.scheduler.hosts import joining
from harness.tasks import hosts as host_records

host = App(name="host")


@host.default
def serve(
    *,
    name: str | None = None,
    agent: list[str] | None = None,
    label: list[str] | None = None,
    slots: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=256))] = None,
    json: Json = False,
) -> None:
    """Take attempts and checks, until drained. Ctrl-C drains it, and a second one stops its agents.

    Parameters
    ----------
    name
        The host's name. By default, this machine's.
    agent
        An agent that it offers. Repeat for more. By default, all that are installed.
    label
        A label that tasks and checks can require. Repeat for more.
    slots
        How many agents it runs at once, and how many checks. By default, `workers`.
    """
    left = joining.serve_as_host(Project.at(Path.cwd()), name, agent, label or [], slots, output.tell)
    if json:
        output.print_json(left)
    else:
        output.say(f"{left.name} has left.")


@host.command(name="list")
def list_hosts(*, json: Json = False) -> None:
    """Show each host, and what it is doing."""
    _show_hosts(Project.at(Path.cwd()), json=json)


@host.command
def drain(name: str, /, *, json: Json = False) -> None:
    """Give a host no more work, and have it leave once it has finished what it has.

    Parameters
    ----------
    name
        The host's name.
    """
    host_records.drain_host(project := Project.at(Path.cwd()), name)
    _show_hosts(project, json=json)


@host.command
def remove(name: str, /, *, json: Json = False) -> None:
    """Remove a host that has left, or is lost. With none left, `run` does the work itself again.

    Parameters
    ----------
    name
        The host's name.
    """
    host_records.remove_host(project := Project.at(Path.cwd()), name)
    _show_hosts(project, json=json)


def _show_hosts(project: Project, *, json: bool) -> None:
    hosts = read_status(project.ledger.database).hosts
    if json:
        output.print_json({"hosts": hosts})
    elif hosts:
        board.show_hosts(hosts)
    else:
        output.say("There are no hosts.")
