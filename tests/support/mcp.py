"""The official SDK's client, on a real `harness mcp` process."""

import sys
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal


class Chat:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    @property
    def tools(self):
        return {tool.name for tool in self._portal.call(self._client.list_tools).tools}

    def call(self, tool, /, *, fails=False, **arguments):
        result = self._portal.call(self._client.call_tool, tool, arguments)
        text = "\n".join(block.text for block in result.content)
        assert result.is_error == fails, text
        return text


@contextmanager
def connect(project, attempt=None):
    from mcp import Client, StdioServerParameters

    env = project.env | ({"HARNESS_ATTEMPT": attempt} if attempt else {})
    server = StdioServerParameters(command=sys.executable, args=["-m", "harness", "mcp"], env=env, cwd=project.path)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as client:
        yield Chat(portal, client)
