from typing import Annotated

from cyclopts import App, Parameter

from harness.cli import output
from harness.cli.options import Json
from harness.tools.onboarding import chats

mcp = App(name="mcp")


@mcp.default
def serve(*, name: Annotated[str, Parameter(name="--as")] = "chat") -> None:
    """
    Parameters
    ----------
    name
        Who its claims and notes are from.
    """
    from harness.cli.mcp.server import serve  # The SDK is slow to import.

    serve(name)


@mcp.command
def install(*chat: chats.Vendor, json: Json = False) -> None:
    """Add the server and its skill to your own Claude Code or Codex, for every repository.

    Parameters
    ----------
    chat
        By default, each that is installed.
    """
    done = chats.install(chat)
    if json:
        output.print_json(done)
        return
    for each in done.chats:
        output.say((each.name, "bold"), f" has the server, and the skill in {each.skill}.")


@mcp.command
def skill() -> None:
    """Print the skill, for any other client."""
    output.print_bytes(chats.render_skill().encode())
