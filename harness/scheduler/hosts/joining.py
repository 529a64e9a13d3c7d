"""Checks that this machine can be a host, declares what it offers, and starts it."""

import os
import re
from collections.abc import Callable, Sequence

import anyio

from harness.agents.adapters.login import explain_missing_bubblewrap
from harness.agents.adapters.registry import ADAPTERS
from harness.ledger.address import VARIABLE
from harness.model.base import documents
from harness.model.base.errors import BadInput, Broken, Refused
from harness.model.base.fields import Name, Written
from harness.model.config.policy import Policy, require_agent
from harness.model.records.hosts import Host
from harness.project import log
from harness.project.home import require_owner
from harness.project.project import Project
from harness.project.workspace.containment import choose_for_set_up, explain_missing_sandbox
from harness.scheduler import preflight
from harness.scheduler.snapshot import find_installed_agents, find_subscribed_agents
from harness.system.git import exchange
from harness.system.process.lock import Lock
from harness.tasks import hosts


class _Declared(Written):
    name: Name
    label: tuple[Name, ...]


def serve_as_host(
    project: Project,
    name: str | None,
    agents: Sequence[str] | None,
    labels: Sequence[str],
    slots: int | None,
    say: Callable[[str], None],
) -> Host:
    """Join the shared ledger as a host, and work until drained."""
    require_owner("start a host")
    if not project.is_shared:
        raise BadInput("host.no-ledger", "a host needs a ledger on PostgreSQL.", f"set {VARIABLE} to its URL")
    project.repository.objects.warm()
    if remote := project.remote:
        exchange.check_remote_access(project.repository, remote, project.target)
    preflight.require_remote(base := project.base())
    choose_for_set_up(base.policy)  # Raises if a required sandbox is missing.
    if lack := explain_missing_sandbox(base.policy.sandbox):
        say(f"warning: {lack}.")
    name = re.sub(r"[^\w-]", "-", os.uname().nodename.partition(".")[0], flags=re.ASCII) if name is None else name
    documents.validate(_Declared, {"name": name, "label": labels}, "", "host")
    offered = _choose_agents(base.policy, agents)
    unbilled = tuple(sorted(find_subscribed_agents(project, base).intersection(offered)))
    host = Host(
        name=name, agents=offered, subscribed=unbilled, labels=tuple(labels), slots=slots or base.policy.workers
    )
    if not (lock := Lock.try_acquire(project.folder / f"{host.lease}.lock")):
        raise Refused("host.running", f'the host "{name}" is already running here.', "harness host --name NAME")
    from harness.scheduler.hosts.worker import Worker  # It needs the `cluster` extra, which is now known to be there.

    with lock, log.to_file(project.logs, f"host-{name}"):
        project.lease = project.new_lease(host.lease, base.policy.limits.lease)
        worker = Worker(project, host, project.lease, say)
        worker.refill()
        hosts.register_host(project, host, project.lease, base.policy.limits)
        anyio.run(worker.run)
    return host.but(state="left")


def _choose_agents(policy: Policy, named: Sequence[str] | None) -> tuple[str, ...]:
    """Return the agents that the host offers: those named, or else all that are installed and could work."""

    def lacks(name: str) -> list[str]:
        if explain_missing_bubblewrap(policy.agents[name], policy):
            return ["a working bubblewrap"]
        builds = name in policy.roles.build
        return ADAPTERS[policy.agents[name].kind].find_missing_programs(policy.agents[name]) if builds else []

    here = find_installed_agents(policy)
    for name in named or ():
        require_agent(policy, name)
        if name not in here or lacks(name):
            why = f"needs {' and '.join(lacks(name))} for its sandbox" if name in here else "is not installed here"
            raise Broken("agent.missing", f"{name} {why}.", "harness doctor")
    return tuple(sorted(set(named) if named is not None else {name for name in here if not lacks(name)}))
