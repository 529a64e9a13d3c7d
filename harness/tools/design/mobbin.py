"""Asks the owner's Mobbin MCP server for screens."""

import base64
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import anyio

from harness.model.base.errors import BadInput, Refused
from harness.model.base.text import one_line, shell
from harness.model.config.policy import Settings
from harness.system.process.environment import strip_forge_tokens
from harness.system.process.job import make_argv

if TYPE_CHECKING:
    from mcp.types import CallToolResult

_PATIENCE = 180
"""Seconds. The first call may wait for the owner to sign in."""


@dataclass(frozen=True)
class Screen:
    source: str
    picture: bytes


def search(settings: Settings, query: str, platform: str, limit: int) -> list[Screen]:
    if not settings.mobbin:
        hint = "name its command as `mobbin` in settings.toml, or study an address or a screenshot"
        raise BadInput("design.no-mobbin", "no Mobbin MCP server is set up.", hint)
    try:
        result = anyio.run(
            _call_server, make_argv(settings.mobbin), {"query": query, "platform": platform, "limit": limit}
        )
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        message = f"`{shell(settings.mobbin)}` gave no answer: {one_line(str(error) or type(error).__name__)}."
        raise Refused("design.mobbin-failed", message, "try that command by itself") from None
    said = [block.text for block in result.content if block.type == "text"]
    pictures = [base64.b64decode(block.data) for block in result.content if block.type == "image"]
    if result.is_error or not pictures:
        message = f'Mobbin gave no screen for "{query}": {one_line(" ".join(said)) or "it found none"}.'
        raise Refused("design.mobbin-failed", message, "check its login, or try other words")
    return [Screen(_describe_source(said, place, query), data) for place, data in enumerate(pictures[:limit])]


async def _call_server(argv: list[str], arguments: dict[str, object]) -> "CallToolResult":
    from mcp import Client, StdioServerParameters  # It is slow to import.

    server = StdioServerParameters(command=argv[0], args=argv[1:], env=strip_forge_tokens())
    with anyio.fail_after(_PATIENCE):
        async with Client(server) as client:
            return await client.call_tool("search_screens", arguments)


def _describe_source(said: list[str], place: int, query: str) -> str:
    """Return where a screen comes from. One text block lists the screens, in the order of their pictures."""
    for text in said:
        with suppress(ValueError, LookupError, TypeError):
            screen = json.loads(text)["screens"][place]
            return f"{screen['app_name']}, {screen['mobbin_url']}"
    return f'Mobbin, screen {place + 1} for "{query}"'
