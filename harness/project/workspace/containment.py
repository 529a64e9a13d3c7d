"""Chooses the sandbox, the network and the caps for each kind of command, from the policy and what works here."""

import sys

from harness.model.base.errors import Broken
from harness.model.config.policy import Agent, Check, Policy, Sandbox, Service
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.spend import Grant
from harness.model.records.work import Containment
from harness.model.scheduling.grants import gives_network, gives_way_out
from harness.system.process.self_test import why_unusable

BUBBLEWRAP = "bubblewrap"


def caps(policy: Policy) -> Containment:
    """Return what holds a command that has no sandbox."""
    return Containment(memory=policy.sandbox.memory, cpus=policy.sandbox.cpus if sys.platform == "linux" else None)


def sandboxed(policy: Policy, *, network: bool) -> Containment:
    """Return bubblewrap, unless the policy turns it off or it does not work. Without it, the network is there."""
    if policy.sandbox.mode == "off":
        return caps(policy)
    if not (why := why_unusable()):
        return caps(policy).but(sandbox=BUBBLEWRAP, network=network)
    if policy.sandbox.mode == "required":
        hint = 'put that right, or set mode = "auto" under [sandbox]'
        raise Broken("sandbox.missing", f"policy requires a sandbox, but {why}.", hint)
    return caps(policy).but(why=why)


def for_set_up(policy: Policy) -> Containment:
    return sandboxed(policy, network=True)


def for_check(policy: Policy, check: RequiredCheck) -> Containment:
    """A task's own check gets no more than the policy gives."""
    if isinstance(check, Check) and not check.sandbox and gives_way_out(policy):
        return caps(policy)
    return sandboxed(policy, network=isinstance(check, Check) and check.network and gives_network(policy))


def for_service(policy: Policy, service: Service, user: Containment) -> Containment:
    """A service is on the same network as the check or agent that uses it."""
    return sandboxed(policy, network=user.network) if service.sandbox else caps(policy)


def for_agent(policy: Policy, agent: Agent, grant: Grant, *, builds: bool) -> Containment:
    """Return what holds a command agent, and what another kind's services share.

    A command that only judges keeps the network, which it needs to reach its model.
    """
    if not agent.sandbox:
        return caps(policy)
    return sandboxed(policy, network=grant.network if builds else agent.network is not False)


def explain_lack(rules: Sandbox) -> str | None:
    """Say that nothing is contained, where bubblewrap would have been used if it worked."""
    why = why_unusable() if rules.mode == "auto" else None
    return why and f"nothing is contained: set-up, checks and command agents run with your rights, since {why}"
