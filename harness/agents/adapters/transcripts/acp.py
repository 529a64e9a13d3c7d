"""Translates the updates and the requests for permission that the ACP client prints."""

from collections.abc import Iterator
from dataclasses import dataclass

from harness.agents.adapters.transcripts.events import EventKind, TranscriptEvent
from harness.agents.adapters.transcripts.protocol import Fragment, Message, Translator, join_texts
from harness.model.base.fragments import FragmentJoiner
from harness.model.base.secrets import Secrets

_CHUNKS: dict[str, EventKind] = {"agent_message_chunk": "said", "agent_thought_chunk": "thought"}
_MOST_OPEN_CALLS = 32


@dataclass
class _Call:
    """What is known of a tool call. An update holds only the fields that have changed."""

    fields: Message
    is_shown: bool = False


class AcpTranslator(Translator):
    def __init__(self, secrets: Secrets) -> None:
        super().__init__(secrets)
        self._texts = {kind: FragmentJoiner(secrets) for kind in reversed(_CHUNKS.values())}
        self._calls: dict[str, _Call] = {}

    def translate(self, message: Message) -> Iterator[TranscriptEvent]:
        if fragment := self.find_fragment(message):
            kind = _CHUNKS[fragment.stream]
            if text := fragment.holder[fragment.key]:
                yield from self._release(but=kind)
                yield TranscriptEvent(kind, self._texts[kind].add(text))
            return
        match message.get("update"):
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(id)}:
                yield from self._update_call(id, message["update"])
        match message:
            case {"type": "permission", "call": {"toolCallId": str(id)} as call, "refusal": refusal}:
                yield from self._update_call(id, call | {"status": "in_progress"})
                if refusal:
                    yield TranscriptEvent("note", f"refused, as {refusal}")
            case {"type": "turn"}:
                yield from self._release()

    def skip(self) -> None:
        for text in self._texts.values():
            text.skip()

    def finish(self) -> Iterator[TranscriptEvent]:
        return (TranscriptEvent(kind, text.finish()) for kind, text in self._texts.items())

    def find_fragment(self, message: Message) -> Fragment | None:
        match message.get("update"):
            case {"sessionUpdate": str(stream), "content": {"text": str()}} if stream in _CHUNKS:
                return Fragment(stream, message["update"]["content"], "text")
        return None

    def is_provisional(self, message: Message) -> bool:
        match message.get("update"):
            case {"sessionUpdate": "tool_call" | "tool_call_update", **update}:
                return update.get("status") not in ("completed", "failed")
        return False

    def _release(self, but: EventKind | None = None) -> Iterator[TranscriptEvent]:
        return (TranscriptEvent(kind, text.release()) for kind, text in self._texts.items() if kind != but)

    def _update_call(self, id: str, update: Message) -> Iterator[TranscriptEvent]:
        """Show a call once it runs or its input is known, since a pending one may have only its tool's name."""
        call = self._calls.pop(id, None) or _Call({})
        call.fields |= {key: value for key, value in update.items() if value is not None}
        fields, status = call.fields, call.fields.get("status", "pending")
        is_known = fields.get("kind") != "execute" and (fields.get("rawInput") or fields.get("locations"))
        if not call.is_shown and (status != "pending" or is_known):
            call.is_shown = True
            yield from self._release()
            yield _translate_call(id, fields)
        if status in ("completed", "failed"):
            yield _translate_result(id, fields)
            return
        self._calls[id] = call
        if len(self._calls) > _MOST_OPEN_CALLS:
            del self._calls[next(iter(self._calls))]


def _translate_call(id: str, fields: Message) -> TranscriptEvent:
    title = str(fields.get("title") or "a tool")
    match fields:
        case {"kind": "execute", "rawInput": {"command": str(command)}}:
            return TranscriptEvent("command", command, id)
        case {"kind": "execute"}:
            return TranscriptEvent("command", title, id)
        case {"kind": "edit" | "delete" | "move"}:
            match fields.get("locations") or fields.get("content"):
                case [{"path": str(path)}, *_]:
                    return TranscriptEvent("edit", path, id)
            return TranscriptEvent("edit", title, id)
    return TranscriptEvent("tool", title, id)


def _translate_result(id: str, fields: Message) -> TranscriptEvent:
    text, has_completed = join_texts(fields.get("content")), fields["status"] == "completed"
    match fields.get("rawOutput"):
        case {"metadata": {"exit": int(code)}} | {"exitCode": int(code)}:
            return TranscriptEvent("result", text, id, has_completed and code == 0, code)
    return TranscriptEvent("result", text, id, has_completed)
