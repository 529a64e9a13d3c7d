"""A scripted model on loopback, which speaks enough of each provider's streaming API for the real binaries."""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50
_ids = itertools.count(1)


@dataclass
class Say:
    text: str
    finish: str = "stop"
    """Why the reply ends, for an agent that speaks OpenAI's chat API."""


class RunOut(Say):
    """A chat's reply that ends at the limit on its length."""


class Spell(Say):
    """Sent to Claude Code or an ACP agent a character at a time."""


@dataclass
class Shell:
    command: str
    wait_ms: int = 30_000
    """After that, Codex lets it run on and turns to the model again."""


@dataclass
class Tool:
    """A call to the harness's MCP server."""

    name: str
    arguments: dict = field(default_factory=dict)


@dataclass
class Read:
    """Claude Code's own tool, on the first path in the request that matches."""

    pattern: str


@dataclass
class Use:
    """Calls to the vendor's own tools, all in one turn. Each is a tool's name and its input."""

    calls: list


@dataclass
class Structured:
    """Delivered as each vendor delivers structured output."""

    value: dict


@dataclass
class Verdict:
    verdict: str
    findings: list = field(default_factory=list)

    @property
    def value(self):
        blank = {"severity": "major", "path": None, "line": None, "task": None}
        return {"summary": "Read it.", "findings": [blank | each for each in self.findings], "verdict": self.verdict}


@dataclass
class HttpError:
    status: int
    kind: str = "api_error"
    details: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)


class Silence:
    """The request is taken, and never answered."""


@dataclass
class Held:
    """A turn that is given only once `go` is set."""

    turn: object
    go: threading.Event = field(default_factory=threading.Event)


class ScriptedModel(ThreadingHTTPServer):
    """Each request takes the next turn of the script, and the last turn repeats."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.requests, self.counts = script, [], []
        self.envelopes = []
        """The path and headers of everything that was posted."""
        self.tokens = {}
        """What it gives to a client that refreshes its login."""
        self.context = None
        """The most tokens that it reads of a chat's prompt. With 0, it reports no usage."""
        self.closing = threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def heard(self, request=-1):
        return json.dumps(self.requests[request], ensure_ascii=False)

    def results(self):
        """What each tool call has returned so far, in order, as JSON text."""
        last = self.requests[-1]
        if "input" in last:
            return [json.dumps(item["output"]) for item in last["input"] if item.get("type", "").endswith("_output")]
        blocks = [block for each in last["messages"] if isinstance(each["content"], list) for block in each["content"]]
        results = {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"}
        return [json.dumps(results[block["id"]]) for block in blocks if block["type"] == "tool_use"]

    def tools(self):
        """The names of the tools that an ACP agent last offered."""
        return _list_tools(self.requests[-1])

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


def _give_evidence(prompt):
    """Back each point that a chat reviewer is asked about with the diff's first added line."""
    points = re.findall(r"(?m)^(\d+)\. ", prompt.partition("Give `evidence`")[2])
    quote = re.search(r"(?m)^\+(?!\+\+ )(.+)", prompt)
    return {"evidence": [{"point": int(each), "quote": quote and quote[1], "met": True} for each in points]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        request = json.loads(body) if body.startswith(b"{") else {}
        self.server.envelopes.append((self.path, {name.lower(): value for name, value in self.headers.items()}))
        if self.path.endswith("/chat/completions") and request.get("stream"):
            return self._stream_chunks(_chat_chunks, request)
        if ":streamGenerateContent" in self.path:
            return self._stream_chunks(_gemini_chunks, request)
        if self.path.endswith("/chat/completions"):
            return self._complete(request)
        if self.path.endswith("/embeddings"):
            return self._embed(request)
        if self.path == "/oauth/token":
            return self._send(200, "application/json", json.dumps(self.server.tokens))
        streams = {"responses": _openai, "messages": _anthropic, "streamRawPredict": _anthropic}
        stream = streams.get(re.split("[/:]", self.path.partition("?")[0])[-1])
        if self.path.startswith("/model/"):  # Bedrock's stream is binary, so only its errors are spoken.
            return self._fail(self._next_turn(request))
        if not stream:
            return self.do_GET()
        if isinstance(turn := self._next_turn(request), HttpError):
            return self._fail(turn)
        if isinstance(turn, Silence):
            return self.server.closing.wait()
        events = (
            f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in stream(turn, request)
        )
        return self._send(200, "text/event-stream", "".join(events))

    def _stream_chunks(self, chunks, request):
        if isinstance(turn := self._next_turn(request), HttpError):
            return self._fail(turn)
        if isinstance(turn, Silence):
            return self.server.closing.wait()
        return self._send(200, "text/event-stream", "".join(f"data: {each}\n\n" for each in chunks(turn, request)))

    def _next_turn(self, request):
        self.server.requests.append(request)
        turn = self.server.script[min(len(self.server.requests), len(self.server.script)) - 1]
        return turn.turn if isinstance(turn, Held) and turn.go.wait(60) else turn

    def _fail(self, turn):
        error = {"type": "error", "error": {"type": turn.kind, "message": "scripted", **turn.details}}
        error["error"] |= {"code": turn.status} if "GenerateContent" in self.path else {}
        self._send(turn.status, "application/json", json.dumps(error), turn.headers)

    def _complete(self, request):
        if isinstance(turn := self._next_turn(request | {"authorization": self.headers["authorization"]}), HttpError):
            return self._fail(turn)
        evidence = _give_evidence(request["messages"][0]["content"]) if isinstance(turn, Verdict) else {}
        text = turn.text if isinstance(turn, Say) else json.dumps(turn.value | evidence)
        message, why = {"role": "assistant", "content": text}, "length" if isinstance(turn, RunOut) else "stop"
        sent, context = len(request["messages"][0]["content"]) // 3, self.server.context
        self.server.counts.append(read := min(sent, context or sent))
        usage = None if context == 0 else {"prompt_tokens": read, "completion_tokens": OUTPUT_TOKENS}
        reply = {"model": f"{request['model']}-2026", "choices": [{"message": message, "finish_reason": why}]}
        return self._send(200, "application/json", json.dumps(reply | {"usage": usage}))

    def _embed(self, request):
        """The turn is a function from a text to its vector."""
        if isinstance(turn := self._next_turn(request | {"authorization": self.headers["authorization"]}), HttpError):
            return self._fail(turn)
        data = [{"index": index, "embedding": turn(text)} for index, text in enumerate(request["input"])]
        return self._send(200, "application/json", json.dumps({"data": data[::-1]}))

    def do_GET(self):
        self._send(404, "application/json", "")

    do_HEAD = do_GET  # noqa: N815

    def _send(self, status, kind, text, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(text.encode())))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _openai(turn, request):
    number = next(_ids)
    if isinstance(turn, Shell):
        arguments = json.dumps({"cmd": turn.command, "yield_time_ms": turn.wait_ms})
        items = [{"type": "function_call", "call_id": f"call_{number}", "name": "exec_command", "arguments": arguments}]
    elif isinstance(turn, Tool):
        items = [_script(f"mcp__harness__{turn.name}", turn.arguments)]
    elif isinstance(turn, Use):
        items = [_script(*call) for call in turn.calls]
    else:
        text = turn.text if isinstance(turn, Say) else json.dumps(turn.value)
        content = [{"type": "output_text", "text": text}]
        items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content}]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    yield "response.created", {"response": {"id": f"resp_{number}"}}
    for index, item in enumerate(items):
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield "response.completed", {"response": {"id": f"resp_{number}", "usage": usage}}


def _script(tool, value):
    code = f"text(await tools.{tool}({json.dumps(value)}))"
    return {"type": "custom_tool_call", "call_id": f"call_{next(_ids)}", "name": "exec", "input": code}


def _anthropic(turn, request):
    if isinstance(turn, Say):
        blocks, stop = [({"type": "text", "text": ""}, {"type": "text_delta", "text": turn.text})], "end_turn"
    else:
        calls = turn.calls if isinstance(turn, Use) else [_tool_use(turn, request)]
        blocks, stop = [_tool_block(*call) for call in calls], "tool_use"
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request.get("model", "scripted"), "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}}
    yield "message_start", {"message": message}
    for index, (block, delta) in enumerate(blocks):
        yield "content_block_start", {"index": index, "content_block": block}
        for piece in [delta | {"text": each} for each in turn.text] if isinstance(turn, Spell) else [delta]:
            yield "content_block_delta", {"index": index, "delta": piece}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def _tool_block(name, value):
    block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": name, "input": {}}
    return block, {"type": "input_json_delta", "partial_json": json.dumps(value)}


def _tool_use(turn, request):
    if isinstance(turn, Read):
        return "Read", {"file_path": re.search(turn.pattern, json.dumps(request["messages"]))[0]}
    if isinstance(turn, Tool):
        return f"mcp__harness__{turn.name}", turn.arguments
    return ("Bash", {"command": turn.command}) if isinstance(turn, Shell) else ("StructuredOutput", turn.value)


def _list_tools(request):
    groups = (each.get("functionDeclarations") or [each["function"]] for each in request.get("tools", ()))
    return [tool["name"] for group in groups for tool in group]


def _list_calls(turn, request):
    """An ACP agent's calls for a turn. Each agent has its own names for the shell and for the tools of MCP servers."""
    names = _list_tools(request)
    if isinstance(turn, Shell):
        return [("bash" if "bash" in names else "run_shell_command", {"command": turn.command, "description": "Run"})]
    if isinstance(turn, Tool):
        return [(next(name for name in names if re.search(f"harness_+{turn.name}$", name)), turn.arguments)]
    if isinstance(turn, Read):
        path = re.search(turn.pattern, json.dumps(request))[0]
        return [("read", {"filePath": path}) if "read" in names else ("read_file", {"file_path": path})]
    return turn.calls if isinstance(turn, Use) else []


def _list_pieces(turn):
    if isinstance(turn, Say):
        return list(turn.text) if isinstance(turn, Spell) else [turn.text]
    return [json.dumps(turn.value)] if isinstance(turn, Structured | Verdict) else []


def _chat_chunks(turn, request):
    head = {"id": f"chat_{next(_ids)}", "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    calls = [
        {
            "index": n,
            "id": f"call_{next(_ids)}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(value)},
        }
        for n, (name, value) in enumerate(_list_calls(turn, request))
    ]
    for delta in [{"tool_calls": calls}] if calls else [{"content": piece} for piece in _list_pieces(turn)]:
        yield json.dumps(head | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]})
    end = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else getattr(turn, "finish", "stop")}
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield json.dumps(head | {"choices": [end], "usage": usage})
    yield "[DONE]"


def _gemini_chunks(turn, request):
    parts = [{"functionCall": {"name": name, "args": value}} for name, value in _list_calls(turn, request)]
    *first, last = parts or [{"text": piece} for piece in _list_pieces(turn)]
    for part in first:
        yield json.dumps({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    end = {"content": {"role": "model", "parts": [last]}, "finishReason": getattr(turn, "finish", "stop").upper()}
    yield json.dumps({"candidates": [end], "usageMetadata": usage})
