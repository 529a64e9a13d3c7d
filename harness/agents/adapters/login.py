"""Finds whose account an agent uses, and whose money it spends. Finding out calls no model."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.agents.adapters.asking import ask_program
from harness.agents.adapters.inheritance import Inheritance, Table
from harness.agents.adapters.registry import ADAPTERS, find_program
from harness.model.base.errors import Broken
from harness.model.config.policy import Agent, Policy
from harness.system.process.environment import select_inherited
from harness.system.process.files import write_atomically
from harness.system.process.self_test import explain_unusable

_answers: dict[str, str | None] = {}
"""What each installation has said of itself, which one process asks only once."""


def agent_environment(agent: Agent, policy: Policy) -> dict[str, str]:
    """Return what the policy puts in an agent's environment."""
    return select_inherited((*policy.workspace.pass_env, *agent.pass_env), ()) | policy.workspace.env | agent.env


def explain_missing_bubblewrap(agent: Agent, policy: Policy) -> str | None:
    """Say why an agent that must not run without harness's sandbox cannot have it, or return None."""
    if not (agent.capabilities.has_own_home and agent.sandbox):
        return None
    return "the policy turns harness's off" if policy.sandbox.mode == "off" else explain_unusable()


@dataclass(frozen=True)
class Login:
    """An agent, with what it takes from the owner's own set-up."""

    name: str
    policy: Policy
    inheritance: Inheritance

    @classmethod
    def find(cls, name: str, policy: Policy, project: Sequence[Table] = ()) -> "Login":
        """Find an agent's login. Raise if the owner's files cannot be read, or lack something that the policy names."""
        agent = policy.agents[name]
        inheritance = ADAPTERS[agent.kind].inherit(name, agent, agent_environment(agent, policy), project)
        if inheritance.private:  # What the policy gives to all of the project's code is no secret from a shell.
            env, shared = agent_environment(agent, policy) | inheritance.env, agent_environment(Agent(), policy)
            inheritance.private -= {key for key, value in shared.items() if env[key] == value}
        return cls(name, policy, inheritance)

    @property
    def agent(self) -> Agent:
        return self.policy.agents[self.name]

    @property
    def env(self) -> dict[str, str]:
        return agent_environment(self.agent, self.policy) | self.inheritance.env

    def list_keys(self) -> list[str]:
        """List the agent's variables that hold a credential, except those for the project's code or a server."""
        shared, vendors = agent_environment(Agent(), self.policy), ("ANTHROPIC_", "CLAUDE_", "CODEX_")
        own = agent_environment(self.agent, self.policy).keys() - shared.keys()
        given = (name for name, value in self.env.items() if value and name.endswith(("_KEY", "_TOKEN")))
        return [name for name in given if name in own or name.startswith(vendors)]

    def ask_status(self) -> str | None:
        """Ask the vendor's program about its login, with the settings of an attempt. Return None if it has none."""
        program = find_program(self.agent) or []
        question = repr(("login", program, self.env, self.inheritance.settings, self.inheritance.args))
        if question not in _answers:
            with tempfile.TemporaryDirectory(prefix="harness-") as folder:
                probe = ADAPTERS[self.agent.kind].make_login_probe(program, self.inheritance, Path(folder))
                for path, content in probe.files.items() if probe else ():
                    write_atomically(path, content.encode())
                _answers[question] = ask_program(probe.argv, self.env, with_errors=True) if probe else None
        return _answers[question]

    def is_subscription(self) -> bool:
        """Return whether the agent runs on a subscription.

        In doubt it counts as billed, so that a cap on money holds.
        """
        if self.agent.billing:
            return self.agent.billing == "subscription"
        has_key = any(key != "CLAUDE_CODE_OAUTH_TOKEN" for key in self.list_keys())
        if has_key or self.inheritance.needs is not None or not find_program(self.agent):
            return False
        return self.inheritance.is_subscription or ADAPTERS[self.agent.kind].is_subscription(self.ask_status() or "")

    def require_sandbox_holds(self) -> None:
        """Raise if the installed program, or the lack of bubblewrap, would let its shell read what is hidden."""
        if why := explain_missing_bubblewrap(self.agent, self.policy):
            hint = f"fix that, or let it run with your rights by setting sandbox = false under [agents.{self.name}]"
            raise Broken("agent.no-sandbox", f"{self.name} has no sandbox of its own, and {why}.", hint)
        if not self.agent.sandbox or not (program := find_program(self.agent)) or not Path(program[0]).is_absolute():
            return
        if (question := repr(("sandbox", self.agent.kind, program))) not in _answers:
            _answers[question] = ADAPTERS[self.agent.kind].find_sandbox_fault(program, self.env)
        if fault := _answers[question]:
            hint = f"update {self.agent.kind}, or set sandbox = false under [agents.{self.name}]"
            raise Broken("agent.no-sandbox", f"{self.name} cannot be kept from your secrets: {fault}.", hint)
