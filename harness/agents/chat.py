"""A model behind an OpenAI-compatible endpoint. It has no tools, so it can only judge what it is sent."""

import json
import re
from typing import Any

from harness.agents.answers import SCHEMAS
from harness.agents.protocol import Adapter, Call, Failure, FailureKind, Invocation, Reading, Transcript, events
from harness.core.records import Session
from harness.core.reports import Usage
from harness.core.text import one_line


class Chat(Adapter):
    parser = "chat/1"

    def invoke(self, call: Call) -> Invocation:
        agent = call.agent
        form = {"type": "json_schema", "json_schema": {"name": call.form, "strict": True, "schema": SCHEMAS[call.form]}}
        body = {"model": agent.model, "messages": [{"role": "user", "content": call.prompt}], "response_format": form}
        body |= {"reasoning_effort": agent.effort} if agent.effort else {}
        orders = {"url": f"{str(agent.url).rstrip('/')}/chat/completions", "key_env": agent.key_env, "body": body}
        return Invocation(call.program, json.dumps(orders), sandbox="no tools")

    def read(self, transcript: Transcript, resumed: Session | None) -> Reading:
        match next(events(transcript.stdout), None):
            case {"status": 200, "body": {"choices": [{"message": dict()}, *_]} as completion}:
                return _completed(completion)
            case {"status": int(status), "body": body, "retry_at": retry_at}:
                detail = f"HTTP {status}: {one_line(json.dumps(body), 300)}"
                return Reading(Failure(_class_of(status), detail, retry_at))
            case {"error": str(error), "kind": "outage" | "account" | "setup" as kind}:
                return Reading(Failure(kind, error))
        return Reading(transcript.unexplained(began=True))

    def activity(self, recent_output: bytes) -> str | None:
        return "waiting for the model"


def _completed(completion: Any) -> Reading:
    choice, counts = completion["choices"][0], completion.get("usage") or {}
    tokens = {"input_tokens": counts.get("prompt_tokens"), "output_tokens": counts.get("completion_tokens")}
    usage = Usage(**tokens, model=completion.get("model"))
    if choice.get("finish_reason") == "length":
        return Reading(Failure("work", "its reply was cut short"), usage=usage)
    return Reading(None, None, _document_in(choice["message"].get("content") or ""), usage)


def _class_of(status: int) -> FailureKind:
    if status in (401, 402, 403):
        return "account"
    return "outage" if status in (408, 429) or status >= 500 else "setup"


def _document_in(content: Any) -> str | None:
    """A model may think aloud first, or use a fence. Any other words void it: it may be quoting a planted verdict."""
    text = "".join(part.get("text", "") for part in content) if isinstance(content, list) else content
    text = text.partition("</think>")[2] if text.lstrip().startswith("<think>") else text
    fenced = re.fullmatch(r"(?s)```(?:json)?\s*(.*)```", text.strip())
    return (fenced[1] if fenced else text).strip() or None
