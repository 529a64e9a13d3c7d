"""Translates the output of `codex exec --json`."""

import json
import shlex
from collections.abc import Iterator
from contextlib import suppress

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.adapters.transcripts.protocol import Message, Translator, join_texts


class CodexTranslator(Translator):
    def translate(self, message: Message) -> Iterator[TranscriptEvent]:
        match message:
            case {"type": "item.started", "item": dict(item)}:
                yield from _translate_start(item, str(item.get("id")))
            case {"type": "item.completed", "item": dict(item)}:
                yield from _translate_end(item, str(item.get("id")))
            case {"type": "error", "message": str(text)} | {"type": "turn.failed", "error": {"message": str(text)}}:
                yield TranscriptEvent("note", text)


def _translate_start(item: Message, call: str) -> Iterator[TranscriptEvent]:
    match item:
        case {"type": "command_execution", "command": str(command)}:
            yield TranscriptEvent("command", unwrap_command(command), call)
        case {"type": "mcp_tool_call", "server": str(server), "tool": str(tool)}:
            arguments = json.dumps(item.get("arguments") or {}, ensure_ascii=False)
            yield TranscriptEvent("tool", f"{server}.{tool} {arguments}", call)


def _translate_end(item: Message, call: str) -> Iterator[TranscriptEvent]:
    ok = item.get("status") == "completed"
    match item:
        case {"type": "agent_message", "text": str(text)}:
            yield TranscriptEvent("said", text)
        case {"type": "reasoning", "text": str(text)}:
            yield TranscriptEvent("thought", text)
        case {"type": "command_execution", "aggregated_output": str(text)}:
            code = item.get("exit_code")
            yield TranscriptEvent("result", text, call, ok, code if isinstance(code, int) else None)
        case {"type": "file_change", "changes": list(changes)}:
            paths = (str(change.get("path")) for change in changes if isinstance(change, dict))
            yield from (TranscriptEvent("edit", path, call) for path in paths)
            yield TranscriptEvent("result", "", call, ok)
        case {"type": "mcp_tool_call", "error": {"message": str(text)}}:
            yield TranscriptEvent("result", text, call, ok=False)
        case {"type": "mcp_tool_call"}:
            yield TranscriptEvent("result", join_texts(item.get("result")), call, ok)
        case {"type": "error", "message": str(text)}:
            yield TranscriptEvent("note", text)


def unwrap_command(command: str) -> str:
    """Return a command as the model wrote it, without the shell and the quoting that Codex puts around it."""
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if shell.endswith("sh"):
                return script
    return command
