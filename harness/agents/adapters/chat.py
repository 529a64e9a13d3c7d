"""Adapts a model behind an OpenAI-compatible endpoint. It has no tools, so it can only judge what it is sent."""

import json
import re
from typing import Any

from harness.agents.adapters.answers import SCHEMAS_WITHOUT_TOOLS, extract_document
from harness.agents.adapters.protocol import (
    Adapter,
    AgentResult,
    Call,
    Failure,
    Invocation,
    Transcript,
    classify_status,
    parse_events,
)
from harness.model.base.text import one_line
from harness.model.records.reports import Usage
from harness.model.records.work import Session

_PIECE = re.compile(r"[ -/:-@\[-`{-~]?[A-Za-z\x80-\U0010ffff]+|\d{1,3}| ?[!-/:-@\[-`{-~]+\n*|\s+")
"""A word, a number or a run of marks or spaces. Tokenizers split text so, and then split the pieces further."""
_UNSPACED = re.compile(
    r"(?:([\u3041-\u30ff\u3400-\u9fff])(?!\1)){5}(?=[\u3041-\u30ff\u3400-\u9fff])"
    r"|(?:([\u0e00-\u109f\u1780-\u17ff])(?!\2)){10}(?=[\u0e00-\u109f\u1780-\u17ff])"
)
"""A further piece in a script that has no spaces: five characters of Chinese or Japanese, ten of Thai and its like.

That is well over what a token holds on average. A repeated character does not count, since a token may hold many.
"""
_CONTEXT_SIZES = {2**power - spare for power in range(11, 21) for spare in (0, 1)}


class Chat(Adapter):
    parser = "chat/2"

    def invoke(self, call: Call) -> Invocation:
        agent, schema = call.agent, SCHEMAS_WITHOUT_TOOLS[call.form]
        form = {"type": "json_schema", "json_schema": {"name": call.form, "strict": True, "schema": schema}}
        body = {"model": agent.model, "messages": [{"role": "user", "content": call.prompt}], "response_format": form}
        body |= {"reasoning_effort": agent.effort} if agent.effort else {}
        orders = {"url": f"{str(agent.url).rstrip('/')}/chat/completions", "key_env": agent.key_env, "body": body}
        sent = {"pieces": _count_pieces(call.prompt), "characters": len(call.prompt)}
        return Invocation(call.program, json.dumps(orders | {"sent": sent}), sandbox="no tools")

    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult:
        match reply := next(parse_events(transcript.stdout), dict[str, Any]()):
            case {"status": 200, "body": {"choices": [{"message": dict()}, *_]} as completion}:
                return _read_completion(completion, reply.get("sent"))
            case {"status": int(status), "body": body, "retry_at": retry_at}:
                detail = f"HTTP {status}: {one_line(json.dumps(body), 300)}"
                has_no_credit = "insufficient_quota" in json.dumps(body)  # OpenAI gives that as a 429.
                return AgentResult(Failure("account" if has_no_credit else classify_status(status), detail, retry_at))
            case {"error": str(error), "kind": "outage" | "account" | "setup" as kind}:
                return AgentResult(Failure(kind, error))
        return AgentResult(transcript.unexplained(began=True))

    def activity(self, recent_output: bytes) -> str | None:
        return "waiting for the model"


def _count_pieces(text: str) -> int:
    """Return the fewest tokens that the text can be expected to have."""
    return len(_PIECE.findall(text)) + len(_UNSPACED.findall(text))


def _read_completion(completion: Any, sent: dict[str, int] | None) -> AgentResult:
    choice, counts = completion["choices"][0], completion.get("usage") or {}
    tokens = {"input_tokens": counts.get("prompt_tokens"), "output_tokens": counts.get("completion_tokens")}
    usage = Usage(**tokens, model=completion.get("model"))
    if choice.get("finish_reason") == "length":
        return AgentResult(Failure("work", "its reply was cut short"), usage=usage)
    if sent and usage.input_tokens and _was_cut(read := _count_read(counts), **sent):
        why = f"its server read only {read:,} tokens of a longer prompt; give the model a larger context"
        return AgentResult(Failure("work", why), usage=usage)
    return AgentResult(None, None, extract_document(choice["message"].get("content") or ""), usage)


def _count_read(counts: Any) -> int:
    """Return the prompt's tokens that the server read. Some leave out of their count those that they had cached."""
    read, cached = counts["prompt_tokens"], (counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return int(read + cached if cached > read else read)


def _was_cut(read: int, pieces: int, characters: int) -> bool:
    """Return whether the server seems to have truncated the prompt.

    It has if its token count is too low for the prompt, or is exactly a full context and lower than is likely.
    """
    return read < 0.9 * pieces or (read in _CONTEXT_SIZES and read < characters / 3.5)
