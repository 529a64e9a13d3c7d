"""Claude Code, through `claude -p --output-format stream-json`."""

import json
import shutil
import sys
from typing import Any

from harness.agents.protocol import VERDICT_SCHEMA, Call, Failure, Invocation, Reading, Transcript, events
from harness.core.policy import Agent
from harness.core.reports import Usage

_HEADLESS = ("-p", "--output-format", "stream-json", "--verbose")
# Without these it runs the hooks and MCP servers that the worktree declares, which a candidate may have written.
_NO_PROJECT_CODE = ("--setting-sources", "", "--strict-mcp-config")
_BUILD = ("--permission-mode", "acceptEdits", "--tools", "Bash,Read,Edit,Write,Grep,Glob", "--allowedTools", "Bash")
_REVIEW = ("--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob")
_NEEDS_OWNER = ("authentication_failed", "billing_error")


class Claude:
    parser = "claude/1"

    def invoke(self, call: Call) -> Invocation:
        agent = call.agent
        if call.role == "review":
            options = [*_REVIEW, "--add-dir", str(call.materials), "--json-schema", json.dumps(VERDICT_SCHEMA)]
        else:
            options = [*_BUILD, *(["--settings", _sandbox(call.network)] if agent.sandbox else [])]
        options += ["--model", agent.model] if agent.model else []
        argv = [*call.program, *_HEADLESS, *_NO_PROJECT_CODE, *options, *agent.args]
        return Invocation(argv, call.prompt, result_types=("result",))

    def read(self, transcript: Transcript) -> Reading:
        """The exit code and `subtype` both say success after some failures, so neither is believed."""
        result, model, error = None, None, None
        for event in events(transcript.stdout):
            match event:
                case {"type": "system", "subtype": "init"}:
                    model = event.get("model")
                case {"type": "assistant"}:
                    error = event.get("error")
                case {"type": "result"}:
                    result = event
        if result is None:
            return Reading(transcript.unexplained(began=model is not None))
        usage, said = _usage(result, model), result.get("result")
        if result.get("is_error") is False and result.get("terminal_reason") == "completed" and result.get("num_turns"):
            verdict = result.get("structured_output")
            return Reading(None, said, None if verdict is None else json.dumps(verdict), usage)
        detail = said or "; ".join(map(str, result.get("errors", ()))) or "it ended without finishing a turn"
        if error in _NEEDS_OWNER:
            return Reading(Failure("setup", detail), usage=usage)
        outage = error and result.get("terminal_reason") != "prompt_too_long"
        return Reading(Failure("provider" if outage else "work", detail), usage=usage)

    def activity(self, recent_output: bytes) -> str | None:
        for event in reversed(list(events(recent_output))):
            match event.get("message") if event.get("type") == "assistant" else None:
                case {"content": [*_, {"type": "tool_use", "input": {"command": str(command)}}]}:
                    return f"$ {command}"
                case {"content": [*_, {"name": str(tool), "input": {"file_path": str(path)}}]}:
                    return f"{'reading' if tool == 'Read' else 'editing'} {path.rpartition('/')[2]}"
                case {"content": [*_, {"type": "text", "text": str(text)}]}:
                    return text
        return None

    def missing_for_building(self, agent: Agent) -> list[str]:
        needed = ("bwrap", "socat") if agent.sandbox and sys.platform == "linux" else ()
        return [program for program in needed if not shutil.which(program)]

    def login_probe(self, program: list[str]) -> list[str] | None:
        return [*program, "auth", "status"]


def _sandbox(network: bool) -> str:
    """Unless told to fail, it warns and then runs with no sandbox at all."""
    sandbox: dict[str, object] = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    if network:
        sandbox["network"] = {"allowedDomains": ["*"]}
    return json.dumps({"sandbox": sandbox})


def _usage(result: dict[str, Any], model: str | None) -> Usage:
    if not (usage := result.get("usage")):
        return Usage(cost_usd=result.get("total_cost_usd"), model=model)
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(
        input_tokens=sum(usage.get(kind) or 0 for kind in inputs),
        cached_tokens=usage.get("cache_read_input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cost_usd=result.get("total_cost_usd"),
        model=model,
    )
