"""Maps each kind of agent to its adapter, and finds an agent's program."""

import shutil
from pathlib import Path

from harness.agents.adapters.acp.adapter import Acp
from harness.agents.adapters.chat import Chat
from harness.agents.adapters.claude import Claude
from harness.agents.adapters.codex import Codex
from harness.agents.adapters.command import AnyCommand
from harness.agents.adapters.protocol import Adapter
from harness.model.config.policy import Agent
from harness.system.process.detach import make_module_argv

ADAPTERS: dict[str, Adapter] = {
    "codex": Codex(),
    "claude": Claude(),
    "acp": Acp(),
    "chat": Chat(),
    "command": AnyCommand(),
}


def find_program(agent: Agent) -> list[str] | None:
    """Return the command that starts an agent, or None if it is not installed.

    A bare name is looked up on the owner's own PATH. A relative path is a file of the repository, which the agent finds
    from its worktree.
    """
    if agent.kind == "chat":
        return make_module_argv("harness.agents.adapters.chat_client")
    if isinstance(agent.command, str) and agent.kind == "command":
        return ["/bin/sh", "-c", f'{agent.command} "$@"' if agent.args else agent.command, "sh"]
    name, *rest = [agent.command] if isinstance(agent.command, str) else agent.command
    path = Path(name).expanduser()
    if "/" in name and not path.is_absolute():
        return [name, *rest]
    found = shutil.which(path)
    return [str(Path(found).absolute()), *rest] if found else None
