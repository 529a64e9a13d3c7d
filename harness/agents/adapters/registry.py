"""The adapter for each kind of agent, and whether an agent is installed."""

import shutil
from pathlib import Path

from harness.agents.adapters.chat import Chat
from harness.agents.adapters.claude import Claude
from harness.agents.adapters.codex import Codex
from harness.agents.adapters.command import AnyCommand
from harness.agents.adapters.protocol import Adapter
from harness.model.config.policy import Agent
from harness.system.process.detach import own_program

ADAPTERS: dict[str, Adapter] = {"codex": Codex(), "claude": Claude(), "chat": Chat(), "command": AnyCommand()}


def program_of(agent: Agent) -> list[str] | None:
    """The words that start an agent, or None if it is not installed.

    A bare name is looked up on the owner's own PATH. A relative path is a file of the repository, which the agent
    finds from its worktree.
    """
    if agent.kind == "chat":
        return own_program("harness.agents.adapters.chat_client")
    if isinstance(agent.command, str) and agent.kind == "command":
        return ["/bin/sh", "-c", f'{agent.command} "$@"' if agent.args else agent.command, "sh"]
    name, *rest = [agent.command] if isinstance(agent.command, str) else agent.command
    path = Path(name).expanduser()
    if "/" in name and not path.is_absolute():
        return [name, *rest]
    found = shutil.which(path)
    return [str(Path(found).absolute()), *rest] if found else None
