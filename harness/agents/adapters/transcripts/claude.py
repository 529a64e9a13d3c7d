"""Translates the output of `claude -p --output-format stream-json`."""

import json
import re
from collections.abc import Iterator

from harness.agents.adapters.transcripts.events import TranscriptEvent
from harness.agents.adapters.transcripts.protocol import Fragment, Message, Translator, join_texts


class ClaudeTranslator(Translator):
    def translate(self, message: Message) -> Iterator[TranscriptEvent]:
        match message:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                yield from filter(None, map(_translate_block, blocks))
            case {"type": "user", "message": {"content": list(blocks)}}:
                yield from filter(None, map(_translate_result, blocks))
            case {"type": "system", "subtype": "api_retry"}:
                yield TranscriptEvent("note", f"it is asking its provider again, after: {message.get('error')}")

    def find_fragment(self, message: Message) -> Fragment | None:
        """Return a delta of `--include-partial-messages`, which an owner may have put among the agent's `args`."""
        match message:
            case {"type": "stream_event", "event": {"delta": dict(delta)}}:
                keys = (key for key in ("text", "thinking", "partial_json") if isinstance(delta.get(key), str))
                return next((Fragment(key, delta, key) for key in keys), None)
        return None


def _translate_block(block: object) -> TranscriptEvent | None:
    match block:
        case {"type": "text", "text": str(text)}:
            return TranscriptEvent("said", text)
        case {"type": "thinking", "thinking": str(text)}:
            return TranscriptEvent("thought", text)
        case {"type": "tool_use", "id": str(call), "name": "Bash", "input": {"command": str(command)}}:
            return TranscriptEvent("command", command, call)
        case {"type": "tool_use", "id": str(call), "name": "Edit" | "Write", "input": {"file_path": str(path)}}:
            return TranscriptEvent("edit", path, call)
        case {"type": "tool_use", "id": str(call), "name": "Read", "input": {"file_path": str(path)}}:
            return TranscriptEvent("tool", f"Read {path}", call)
        case {"type": "tool_use", "id": str(call), "name": str(tool), "input": given}:
            return TranscriptEvent("tool", f"{tool} {json.dumps(given, ensure_ascii=False)}", call)
    return None


def _translate_result(block: object) -> TranscriptEvent | None:
    match block:
        case {"type": "tool_result", "tool_use_id": str(call), **rest}:
            text, ok = join_texts(rest.get("content")), not rest.get("is_error")
            if not ok and (exited := re.match(r"Exit code (\d{1,3})(\n|$)", text)):
                return TranscriptEvent("result", text[exited.end() :], call, ok, int(exited[1]))
            return TranscriptEvent("result", text, call, ok)
    return None
