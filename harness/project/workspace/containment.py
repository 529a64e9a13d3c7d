"""Chooses the sandbox, the network and the caps for each kind of command, from the policy and what works here."""

import sys

from harness.model.base.errors import Broken
from harness.model.config.policy import Agent, Check, Policy, Sandbox, Service
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.spend import Grant
from harness.model.records.work import Containment
from harness.model.scheduling.grants import allows_network, allows_unsandboxed
from harness.system.process.self_test import explain_unusable

BUBBLEWRAP = "bubblewrap"


def choose_caps_only(policy: Policy) -> Containment:
    """Return the containment of a command that has no sandbox: only the caps on memory and CPUs."""
    return Containment(memory=policy.sandbox.memory, cpus=policy.sandbox.cpus if sys.platform == "linux" else None)


def choose_sandbox(policy: Policy, *, network: bool) -> Containment:
    """Return bubblewrap, unless the policy turns it off or it does not work.

    Without it, the command has the network.
    """
    if policy.sandbox.mode == "off":
        return choose_caps_only(policy)
    if not (why := explain_unusable()):
        return choose_caps_only(policy).but(sandbox=BUBBLEWRAP, network=network)
    if policy.sandbox.mode == "required":
        hint = 'fix that, or set mode = "auto" under [sandbox]'
        raise Broken("sandbox.missing", f"policy requires a sandbox, but {why}.", hint)
    return choose_caps_only(policy).but(why=why)


def choose_for_set_up(policy: Policy) -> Containment:
    return choose_sandbox(policy, network=True)


def choose_for_check(policy: Policy, check: RequiredCheck) -> Containment:
    """Return a check's containment. A task's own check gets no more than the policy gives."""
    if isinstance(check, Check) and not check.sandbox and allows_unsandboxed(policy):
        return choose_caps_only(policy)
    return choose_sandbox(policy, network=isinstance(check, Check) and check.network and allows_network(policy))


def choose_for_service(policy: Policy, service: Service, user: Containment) -> Containment:
    """Return a service's containment, on the same network as the check or agent that uses it."""
    return choose_sandbox(policy, network=user.network) if service.sandbox else choose_caps_only(policy)


def choose_for_agent(policy: Policy, agent: Agent, grant: Grant, *, builds: bool) -> Containment:
    """Return an agent's containment. If its vendor brings a sandbox, only its services get this one.

    A command that only judges keeps the network, which it needs to reach its model.
    """
    if not agent.sandbox:
        return choose_caps_only(policy)
    return choose_sandbox(policy, network=grant.network if builds else agent.network is not False)


def explain_missing_sandbox(rules: Sandbox) -> str | None:
    """Say that nothing is contained, where bubblewrap would have been used if it worked."""
    why = explain_unusable() if rules.mode == "auto" else None
    return why and f"nothing is contained: set-up, checks and command agents run with your rights, since {why}"
