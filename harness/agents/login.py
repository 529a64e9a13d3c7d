"""Whose money an agent spends. Finding out calls no model."""

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from harness.agents.adapters import ADAPTERS, program_of
from harness.core.policy import Agent, Policy
from harness.process.environment import inherited


def environment_of(agent: Agent, policy: Policy) -> dict[str, str]:
    return inherited((*policy.workspace.pass_env, *agent.pass_env), ()) | policy.workspace.env | agent.env


def keys_of(agent: Agent, policy: Policy) -> list[str]:
    """The variables with a credential that it is given, less those that are there for the project's own code."""
    shared = environment_of(Agent(), policy)
    given = (name for name in environment_of(agent, policy) if name.endswith(("_KEY", "_TOKEN")))
    return [name for name in given if name not in shared or name.startswith(("ANTHROPIC_", "CLAUDE_", "CODEX_"))]


def is_subscription(agent: Agent, policy: Policy) -> bool:
    """In doubt it is billed, so that a cap on money holds."""
    if agent.billing:
        return agent.billing == "subscription"
    adapter, program = ADAPTERS[agent.kind], program_of(agent)
    probe = adapter.login_probe(program) if program else None
    if not probe or any(key != "CLAUDE_CODE_OAUTH_TOKEN" for key in keys_of(agent, policy)):
        return False
    return adapter.is_subscription(_ask_once(tuple(probe), tuple(environment_of(agent, policy).items())) or "")


def ask(argv: list[str], env: Mapping[str, str], *, with_errors: bool = False) -> str | None:
    """What a quick command prints, or None if it fails."""
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(argv, env=env, cwd="/", input=b"", capture_output=True, timeout=30, check=True)
        return (said.stdout + (said.stderr if with_errors else b"")).decode(errors="replace").strip()
    return None


@cache
def _ask_once(argv: tuple[str, ...], env: tuple[tuple[str, str], ...]) -> str | None:
    return ask(list(argv), dict(env), with_errors=True)
