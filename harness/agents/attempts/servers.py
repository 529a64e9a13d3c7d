"""Describes the servers through which an attempt reaches the ledger.

Each runs outside the attempt's sandbox, and acts only as that attempt.
"""

from pathlib import Path

from harness.agents.adapters.protocol import Server
from harness.model.base.ids import SOCKET_VARIABLE
from harness.model.config.policy import Agent
from harness.model.records.work import Operation
from harness.project.workspace.context import Context
from harness.project.workspace.workspace import make_environment
from harness.system.process.detach import make_module_argv
from harness.system.process.job import SocketHandler


def make_answerer(context: Context, attempt: Operation, agent: Agent, materials: Path) -> SocketHandler:
    """Describe what runs the `harness` commands of an agent under bubblewrap.

    It has the agent's variables, so that it knows which of the agent's words are secrets. It has none of the
    workspace's, which name places that the agent can write.
    """
    env = make_environment(context, agent.pass_env) | agent.env | _identity_variables(context, attempt)
    program = make_module_argv("harness.cli.forwarding")
    return SocketHandler(str(materials / "commands.socket"), program, str(context.repository.top), env)


def make_mcp_server(
    context: Context, attempt: Operation, env: dict[str, str], answerer: SocketHandler | None
) -> Server:
    """Describe the MCP server that the agent starts. Under bubblewrap it is one more command for the `answerer`."""
    program = make_module_argv("harness.cli.main")
    if answerer:
        return Server([*program, "mcp"], {SOCKET_VARIABLE: answerer.socket}, [])
    return Server(
        [*program, "-C", str(context.repository.top), "mcp"], _identity_variables(context, attempt), sorted(env)
    )


def _identity_variables(context: Context, attempt: Operation) -> dict[str, str]:
    return {"HARNESS_ATTEMPT": attempt.id, "HARNESS_HOME": str(context.project.home.path)}
