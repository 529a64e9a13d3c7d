"""Codex CLI, through `codex exec --json`."""

import json
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.agents.answers import SCHEMAS
from harness.agents.protocol import (
    SERVER,
    Adapter,
    Call,
    Failure,
    FailureKind,
    Invocation,
    Reading,
    Server,
    Transcript,
    events,
)
from harness.core.records import Session
from harness.core.reports import Usage
from harness.process.launch import read_end

_LONGEST_PROMPT = 2**20
_MOST_PICTURES = 12
_SETTINGS = (
    'approval_policy="never"',
    "allow_login_shell=false",  # A login shell rebuilds PATH.
    "features.unbounded_connection_retries=false",  # Or a refused connection is retried for ever.
    "agents.enabled=false",  # Sub-agents would spend outside any bound.
    "shell_environment_policy.ignore_default_excludes=false",  # Hides the API key from its shell.
    "check_for_update_on_startup=false",
)
# Codex gives a failure only as text, and the first that matches classes it. It has fixed words for all that waiting
# can cure, so anything else is a refusal of this request.
_FAILURES: tuple[tuple[FailureKind, str], ...] = (
    ("work", r"context window|token budget exhausted"),
    ("account", r"out of credits|spend cap|quota exceeded|insufficient_quota|missing environment variable"),
    ("outage", r"usage limit|status:? (4(08|09|25|29)|5\d\d)"),
    ("account", r"status:? 40[123]|upgrade to plus|(sign|log)(ging)? in again|(access|refresh) token"),
    ("setup", r"status:? 4\d\d|invalid_request_error"),
    ("outage", r"stream|connect|network|time(d )?out|reading the server|retry limit|internal error|os error"),
    ("outage", r"high demand|capacity|overloaded|rate.?limit|unavailable|temporar|try again (later|in|at)"),
)


class Codex(Adapter):
    parser = "codex/3"

    def invoke(self, call: Call) -> Invocation:
        agent, files = call.agent, {}
        settings = [*_SETTINGS, _network(call.grant.network), _server(call.server)]
        # Without `-s`, the sandbox would depend on whether the user's config trusts the repository.
        if call.form in SCHEMAS:
            schema = call.materials / "verdict.schema.json"
            files[schema] = json.dumps(SCHEMAS[call.form])
            # Or it takes as instructions an AGENTS.md, or a skill, that the candidate wrote.
            settings += ["project_doc_max_bytes=0", "skills.include_instructions=false"]
            options = ["-s", "read-only", "--output-schema", str(schema)]
        else:
            options = ["-s", "workspace-write" if agent.sandbox else "danger-full-access"]
        shown = [path for path in call.pictures[:_MOST_PICTURES] if "," not in str(path)]  # It splits on commas.
        options += [f"--image={path}" for path in shown]
        options += ["-m", agent.model] if agent.model else []
        settings += [f"model_reasoning_effort={json.dumps(agent.effort)}"] if agent.effort else []
        options += [word for setting in settings for word in ("-c", setting)]
        prompt = call.prompt
        if len(prompt) > _LONGEST_PROMPT:
            path = call.materials / "prompt.md"
            prompt = f"Your instructions are too long to send. Read all of {path}, then follow them."
        argv = [*call.program, "exec", "--json", "-C", str(call.worktree), *options, *agent.args]
        # A resumed thread remembers neither its folder nor its sandbox, so every option is given again.
        argv += ["resume", call.resumes.id, "-"] if call.resumes else ["-"]
        sandbox = None if options[1] == "danger-full-access" else f"codex {options[1]}"
        return Invocation(argv, prompt, files, ("turn.completed", "turn.failed"), sandbox)

    def read(self, transcript: Transcript, resumed: Session | None) -> Reading:
        """`error` events also report retries that succeeded, so only the turn's own end counts."""
        said, end, thread = None, None, None
        for event in events(transcript.stdout):
            match event:
                case {"type": "thread.started", "thread_id": str(id)}:
                    thread = id
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                    said = text
                case {"type": "turn.completed" | "turn.failed"}:
                    end = event
        usage = _usage((end or {}).get("usage") or json.loads(transcript.tally or "{}"), resumed)
        match end:
            case {"type": "turn.completed"}:
                return Reading(None, said, said, usage, thread)
            case {"error": {"message": str(message)}}:
                return Reading(_failure(message), usage=usage, session=thread)
        return Reading(transcript.unexplained(began=thread is not None), usage=usage, session=thread)

    def tally(self, stdout: bytes, env: Mapping[str, str]) -> bytes | None:
        """Its output counts only a turn that completes. Its own record of the thread counts each reply."""
        thread = next((event.get("thread_id") for event in events(stdout[:4096]) if "thread_id" in event), None)
        if not re.fullmatch(r"[\w-]+", str(thread or "")):
            return None
        home = Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"))
        for record in home.glob(f"sessions/*/*/*/rollout-*-{thread}.jsonl"):
            for event in reversed(list(events(read_end(record, 2**20)))):
                match event.get("payload"):
                    case {"thread_token_usage": dict(total)} | {"info": {"total_token_usage": dict(total)}}:
                        return json.dumps(total).encode()
        return None

    def find_unfinished(self, stdout: bytes) -> list[str]:
        running: dict[str, str] = {}
        for event in events(stdout):
            match event.get("item"):
                case {"type": "command_execution", "id": str(id), "command": str(command), "status": "in_progress"}:
                    running[id] = _without_shell(command)
                case {"id": str(id)}:
                    running.pop(id, None)
        return list(running.values())

    def activity(self, recent_output: bytes) -> str | None:
        for event in reversed(list(events(recent_output))):
            match event.get("item"):
                case {"type": "command_execution", "command": str(command)}:
                    return f"$ {_without_shell(command)}"
                case {"type": "file_change", "changes": [{"path": str(path)}, *_]}:
                    return f"editing {path.rpartition('/')[2]}"
                case {"type": "agent_message" | "reasoning", "text": str(text)}:
                    return text
        return None

    def in_builders_sandbox(self, program: list[str], network: bool) -> list[str] | None:
        return [*program, "sandbox", "-c", 'sandbox_mode="workspace-write"', "-c", _network(network), "--"]

    def login_probe(self, program: list[str]) -> list[str] | None:
        return [*program, "login", "status"]

    def is_subscription(self, login: str) -> bool:
        return "Logged in using ChatGPT" in login


def _network(allowed: bool) -> str:
    return f"sandbox_workspace_write.network_access={json.dumps(allowed)}"


def _server(server: Server | None) -> str:
    """Given even to turn it off: the owner's config may have one of that name, with the tools of their own chat."""
    import tomlkit  # Slow to import.

    table = tomlkit.inline_table()
    table.update(command=server.argv[0] if server else "false", enabled=bool(server))
    if server:
        table.update(args=server.argv[1:], env=server.env, env_vars=server.passed, required=True)
        table.update(default_tools_approval_mode="approve", startup_timeout_sec=100)
    return f"mcp_servers.{SERVER}={table.as_string()}"


def _failure(message: str) -> Failure:
    for kind, words in _FAILURES:
        if re.search(words, message, re.IGNORECASE):
            return Failure(kind, message, _reset_time(message))
    return Failure("setup", message)


def _reset_time(message: str) -> float | None:
    """From "try again at 8:07 AM" or "at Dec 26th, 2026 8:07 AM", which are local and cut down to the minute."""
    if not (found := re.search(r"try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", message, re.IGNORECASE)):
        return None
    day = found[1] + found[2] if found[1] else time.strftime("%b %d, %Y")
    return time.mktime(time.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p")) + 60


def _usage(usage: Any, resumed: Session | None) -> Usage:
    """Codex counts the whole thread, and reports neither a cost nor a model."""
    total = Usage(
        input_tokens=usage.get("input_tokens"),
        cached_tokens=usage.get("cached_input_tokens"),
        output_tokens=usage.get("output_tokens"),
    )
    return total.with_tokens_of(resumed.tokens, -1) if resumed and usage else total


def _without_shell(command: str) -> str:
    return re.sub(r"^\S*sh -l?c (['\"]?)(.*)\1$", r"\2", command, flags=re.DOTALL)
