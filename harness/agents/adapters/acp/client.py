"""Drives an ACP agent through one attempt, and prints what happens as lines of JSON.

It runs outside the sandbox. Its arguments are the command that starts the agent inside it, and its stdin is `Orders`.
The last line that it prints has the type `result`.
"""

import asyncio
import base64
import json
import mimetypes
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any, cast

import acp
from acp import schema
from acp.connection import StreamEvent

import harness
from harness.agents.adapters.acp.orders import Orders, explain_refusal
from harness.agents.adapters.acp.profiles import get_profile
from harness.agents.adapters.acp.reading import LOGIN_NEEDED, LastMessage
from harness.agents.adapters.answers import extract_document
from harness.agents.adapters.protocol import SERVER

_TICK = 0.5
_REPLAY_PAUSE = 0.3
"""Seconds of silence after which a loaded session's history is taken to have been replayed."""
_PATIENCE = 3
"""Seconds for an agent to stop its turn. The runner kills both soon after."""
_MOST_REFUSALS = 10
_GO_ON = "That was refused, as {}. Go on with your task without it."
_ONLY_JSON = "Now reply with that one JSON object and nothing else: no word before it, and none after."


def main() -> None:
    sys.exit(asyncio.run(_run(Orders.model_validate_json(sys.stdin.buffer.read()), sys.argv[1:])))


async def _run(orders: Orders, argv: list[str]) -> int:
    """Start the agent, hold the conversation, and end the agent. Return its exit code if it left before the end."""
    interrupted, pipe = asyncio.Event(), asyncio.subprocess.PIPE
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, interrupted.set)
    env = os.environ | {"HOME": str(orders.home)}
    agent = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, env=env, start_new_session=True)
    client = _Client(orders, agent)
    conversation = asyncio.create_task(client.converse())
    while not conversation.done() and agent.returncode is None and not interrupted.is_set():
        client.print_records()
        await asyncio.wait([conversation], timeout=_TICK / 5)
    if interrupted.is_set() and get_profile(orders.profile).forgets_cancelled_turn:
        _kill(agent)
    elif interrupted.is_set():
        await client.cancel()
    await asyncio.wait([conversation], timeout=_PATIENCE)
    result = conversation.result() if conversation.done() else None
    client.print_records(at_once=True)
    if result is not None:
        _print("result", **result)
    code = await _end(agent)
    return 0 if result is not None else code


async def _end(agent: asyncio.subprocess.Process) -> int:
    """Close the agent's stdin, kill what lingers, and return its exit code as a shell would."""
    assert agent.stdin
    agent.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.wait(), _TICK)
    code = agent.returncode
    _kill(agent)
    with suppress(TimeoutError):
        await asyncio.wait_for(agent.wait(), _TICK)
    return 1 if code is None else code if code >= 0 else 128 - code


def _kill(agent: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(agent.pid, signal.SIGKILL)


def _print(type: str, **fields: object) -> None:
    print(json.dumps({"type": type, **fields}), flush=True)


class _Client:
    """The client's side of the protocol. It offers the agent no files and no terminal."""

    def __init__(self, orders: Orders, agent: asyncio.subprocess.Process) -> None:
        self._orders = orders
        self._agent = acp.connect_to_agent(cast(acp.Client, self), agent.stdin, agent.stdout, observers=[self._observe])
        self._session: str | None = None
        self._is_cancelled = False
        self._heard_at = self._read_at = 0.0
        self._records: object = {}
        self._message = LastMessage()
        self._refusal: str | None = None
        """Why its latest call was refused, until it says or does anything else."""

    async def converse(self) -> dict[str, object] | None:
        """Open the session and prompt it. Return the fields of the result, or None if the agent hung up."""
        try:
            abilities = await self._open_session()
            return {"stop_reason": await self._prompt(abilities) if self._orders.prompt else "end_turn"}
        except acp.RequestError as error:
            return {"error": error.to_error_obj()}
        except ValueError as error:
            return {"error": {"message": f"its answer does not follow the protocol: {error}"}}
        except ConnectionError:
            return None

    async def cancel(self) -> None:
        self._is_cancelled = True
        if self._session:
            with suppress(ConnectionError):
                await self._agent.cancel(session_id=self._session)

    def print_records(self, *, at_once: bool = False) -> None:
        """Print what the agent's own records say, now and then, if that has changed."""
        if self._session and (at_once or time.monotonic() > self._read_at + _TICK):
            self._read_at, records = time.monotonic(), get_profile(self._orders.profile).read_records(self._orders.home)
            if records and records != self._records:
                self._records = records
                _print("records", **records)

    async def _open_session(self) -> schema.AgentCapabilities:
        """Load the earlier session if the agent can, or else start one."""
        orders, we = self._orders, schema.Implementation(name="harness", version=harness.__version__)
        greeting = await self._agent.initialize(protocol_version=acp.PROTOCOL_VERSION, client_info=we)
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise ValueError(f"it speaks version {greeting.protocol_version}, and harness {acp.PROTOCOL_VERSION}")
        abilities = greeting.agent_capabilities or schema.AgentCapabilities()
        place: dict[str, Any] = {"cwd": str(orders.folder), "mcp_servers": _describe_servers(orders)}
        opened: schema.LoadSessionResponse | schema.NewSessionResponse | None = None
        if (session := orders.resumes) and abilities.load_session:
            with suppress(acp.RequestError):  # The prompt holds the whole task, so a new session can do it too.
                opened = await self._agent.load_session(session_id=session, **place)
                self._heard_at = time.monotonic()
                while time.monotonic() < self._heard_at + _REPLAY_PAUSE:
                    await asyncio.sleep(_REPLAY_PAUSE / 3)
        if not (opened and session):
            opened = await self._agent.new_session(**place)
            session = opened.session_id
        options = [each for each in opened.config_options or () if isinstance(each, schema.SessionConfigOptionSelect)]
        for category, value in (("model", orders.model), ("thought_level", orders.effort)):
            if value:
                options = await self._choose(session, options, category, value)
        self._session, program = session, greeting.agent_info
        _print(
            "session", id=session, folder=str(orders.folder), program=program and f"{program.name} {program.version}"
        )
        self.print_records(at_once=True)
        return abilities

    async def _choose(
        self, session: str, options: list[schema.SessionConfigOptionSelect], category: str, value: str
    ) -> list[schema.SessionConfigOptionSelect]:
        """Set one of the session's options, and return them all as they then are. Raise if it cannot be set."""
        if not (option := next((each for each in options if each.category == category), None)):
            key = "model" if category == "model" else "effort"
            raise acp.RequestError(0, f"it offers no choice of {key}, so remove `{key}` from its table")
        if category == "model" and not option.options:  # OpenCode would accept the prompt, and fail with no reason.
            raise acp.RequestError(LOGIN_NEEDED, f"it has no login for {value}, or does not know that provider")
        if option.current_value == value:
            return options
        changed = await self._agent.set_config_option(config_id=option.id, session_id=session, value=value)
        return [each for each in changed.config_options if isinstance(each, schema.SessionConfigOptionSelect)]

    async def _prompt(self, abilities: schema.AgentCapabilities) -> str:
        """Give the agent its task, and return why its last turn ended.

        Some agents end their turn at a refusal, with the work half done. Many put words around a verdict.
        """
        await asyncio.sleep(get_profile(self._orders.profile).server_delay if self._orders.server else 0)
        sees = abilities.prompt_capabilities and abilities.prompt_capabilities.image
        pictures = [
            schema.ImageContentBlock(
                type="image",
                data=base64.b64encode(path.read_bytes()).decode(),
                mime_type=mimetypes.guess_type(path)[0] or "image/png",
            )
            for path in (self._orders.pictures if sees else ())
        ]
        reason = await self._take_turn(self._orders.prompt, *pictures)
        for _ in range(_MOST_REFUSALS):
            if reason == "end_turn" and self._refusal:
                reason = await self._take_turn(_GO_ON.format(self._refusal))
        if reason == "end_turn" and self._refusal:
            return "max_turn_requests"
        if reason == "end_turn" and not self._orders.builds and not _is_json(extract_document(self._message.text)):
            return await self._take_turn(_ONLY_JSON)
        return reason

    async def _take_turn(self, text: str, *pictures: schema.ImageContentBlock) -> str:
        assert self._session
        if self._is_cancelled:
            return "cancelled"
        self._message, self._refusal = LastMessage(), None
        _print("turn")
        blocks: list[Any] = [schema.TextContentBlock(type="text", text=text), *pictures]
        reason = (await self._agent.prompt(session_id=self._session, prompt=blocks)).stop_reason
        return "cancelled" if self._is_cancelled else reason

    def _observe(self, event: StreamEvent) -> None:
        """Print the agent's updates as it sent them, and each turn's usage, which the SDK's types leave out."""
        self._heard_at = time.monotonic()
        match event.message if self._session else None:
            case {"method": "session/update", "params": {"sessionId": self._session, "update": dict(update)}}:
                self._message.add(update)
                if self._message.has_begun or update.get("sessionUpdate") == "tool_call":
                    self._refusal = None
                if update.get("sessionUpdate") != "available_commands_update":
                    _print("update", update=update)
            case {"result": {"stopReason": _, "usage": dict(usage)}}:
                _print("usage", usage=usage)

    async def session_update(self, **_: object) -> None:
        """Accept an update. It has already been observed."""

    async def request_permission(
        self, options: list[schema.PermissionOption], tool_call: schema.ToolCallUpdate, **_: object
    ) -> schema.RequestPermissionResponse:
        """Answer from the grant, for this one call, and print the request with its answer."""
        paths = [
            each.path for each in (*(tool_call.locations or ()), *(tool_call.content or ())) if hasattr(each, "path")
        ]
        refusal = explain_refusal(self._orders, tool_call.kind, paths)
        self._message, self._refusal = LastMessage(), refusal
        _print("permission", call=tool_call.model_dump(mode="json", by_alias=True, exclude_none=True), refusal=refusal)
        by_kind, answer = {each.kind: each.option_id for each in options}, "reject" if refusal else "allow"
        chosen = next(
            (id for scope in ("once", "always") for kind, id in by_kind.items() if kind == f"{answer}_{scope}"), None
        )
        if chosen is None or self._is_cancelled:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))


def _describe_servers(orders: Orders) -> list[schema.McpServerStdio]:
    if not (server := orders.server):
        return []
    env = [schema.EnvVariable(name=name, value=value) for name, value in server.env.items()]
    return [schema.McpServerStdio(name=SERVER, command=server.argv[0], args=server.argv[1:], env=env)]


def _is_json(text: str | None) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(text or ""), dict)
    return False
