"""Claude Code, through `claude -p --output-format stream-json`."""

import json
import re
import shutil
import sys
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
    Transcript,
    events,
)
from harness.agents.statuses import classify_status
from harness.core.policy import Agent
from harness.core.records import Session
from harness.core.reports import Usage

_HEADLESS = ("-p", "--output-format", "stream-json", "--verbose")
# Without these it runs the hooks and MCP servers that the worktree declares, which a candidate may have written.
_NO_PROJECT_CODE = ("--setting-sources", "", "--strict-mcp-config")
_BUILD = ("--permission-mode", "acceptEdits", "--tools", "Bash,Read,Edit,Write,Grep,Glob")
_REVIEW = ("--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob")
_ERRORS: dict[str, FailureKind] = {
    **dict.fromkeys(("authentication_failed", "oauth_org_not_allowed", "cloud_credential_error"), "account"),
    **dict.fromkeys(("billing_error", "account_on_hold", "verification_required"), "account"),
    **dict.fromkeys(("rate_limit", "overloaded", "server_error"), "outage"),
    **dict.fromkeys(("invalid_request", "model_not_found"), "setup"),
    "max_output_tokens": "work",
}
_COST_IS_CUMULATIVE_FROM = (2, 1, 277)


class Claude(Adapter):
    parser = "claude/3"

    def invoke(self, call: Call) -> Invocation:
        agent = call.agent
        if call.form in SCHEMAS:
            options = [*_REVIEW, "--add-dir", str(call.materials), "--json-schema", json.dumps(SCHEMAS[call.form])]
        else:
            options = [*_BUILD, *(["--settings", _sandbox(call)] if agent.sandbox else [])]
        allowed = [*(["Bash"] if call.form == "build" else []), *([f"mcp__{SERVER}"] if call.server else [])]
        options = [*(["--allowedTools", ",".join(allowed)] if allowed else []), *options]
        options = [*(["--mcp-config", call.server.config] if call.server else []), *options]
        options += ["--model", agent.model] if agent.model else []
        options += ["--effort", agent.effort] if agent.effort else []
        options += ["--max-budget-usd", f"{usd:.6f}"] if (usd := call.grant.allowance.usd) else []
        options += ["--resume", call.resumes.id] if call.resumes else []
        argv = [*call.program, *_HEADLESS, *_NO_PROJECT_CODE, *options, *agent.args]
        sandbox = "claude read-only tools" if call.form != "build" else "claude sandbox" if agent.sandbox else None
        return Invocation(argv, call.prompt, result_types=("result",), sandbox=sandbox, interruptible=True)

    def read(self, transcript: Transcript, resumed: Session | None) -> Reading:
        """The exit code and `subtype` both say success after some failures, so neither is believed."""
        result, model, session, error, resets_at, version = None, None, None, None, None, None
        replies: dict[str, Any] = {}
        for event in events(transcript.stdout):
            match event:
                case {"type": "system", "subtype": "init"}:
                    model, session, version = map(event.get, ("model", "session_id", "claude_code_version"))
                case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                    resets_at = at
                case {"type": "assistant"}:
                    error, message = event.get("error"), event.get("message") or {}
                    replies[str(message.get("id"))] = message.get("usage") or {}
                case {"type": "result"}:
                    result = event
        so_far = Usage(model=model)
        for reply in replies.values():  # Their counts of output are provisional, and so too low.
            so_far = so_far.with_tokens_of(_tokens(reply), 1)
        if result is None:
            return Reading(transcript.unexplained(began=model is not None), usage=so_far, session=session)
        usage = _tokens(result.get("usage") or {}).but(cost_usd=_own_cost(result, version, resumed), model=model)
        said, verdict = result.get("result"), result.get("structured_output")
        if (so_far.input_tokens or 0) > (usage.input_tokens or 0):  # A result leaves out the reply that ended it early.
            usage = usage.but(input_tokens=so_far.input_tokens, cached_tokens=so_far.cached_tokens)
        if result.get("is_error") is False and result.get("terminal_reason") == "completed" and result.get("num_turns"):
            return Reading(None, said, None if verdict is None else json.dumps(verdict), usage, session)
        if transcript.exit.cause not in ("exit", "after-result"):  # The result only answers our interruption.
            return Reading(transcript.unexplained(began=True), usage=usage, session=session)
        detail = said or "; ".join(map(str, result.get("errors", ()))) or "it ended without finishing a turn"
        return Reading(Failure(_class_of(result, error), detail, resets_at), usage=usage, session=session)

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

    def is_subscription(self, login: str) -> bool:
        by_account = re.search(r'"authMethod":\s*"(claude\.ai|oauth_token)"', login)
        return bool(by_account) and '"firstParty"' in login and "apiKeySource" not in login


def _sandbox(call: Call) -> str:
    """Unless told to fail, it warns and then runs with no sandbox at all. It would let a shell move any branch."""
    sandbox: dict[str, object] = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    sandbox["filesystem"] = {"denyRead": list(map(str, call.private)), "denyWrite": list(map(str, call.read_only))}
    if call.grant.network:
        sandbox["network"] = {"allowedDomains": ["*"], "allowLocalBinding": True}  # macOS needs that to listen.
    return json.dumps({"sandbox": sandbox})


def _class_of(result: dict[str, Any], error: str | None) -> FailureKind:
    """Class a failure by Claude Code's name for it, or else by its status. Only what can pass is an outage."""
    if not error or result.get("terminal_reason") == "prompt_too_long":
        return "work"
    if error in _ERRORS:
        return _ERRORS[error]
    if isinstance(status := result.get("api_error_status"), int):
        return classify_status(status)
    return "outage" if error == "unknown" else "account"  # With no status, "unknown" is a broken connection.


def _own_cost(result: dict[str, Any], version: str | None, resumed: Session | None) -> float | None:
    """Return what this run cost. Newer versions report the whole session's cost; in doubt, all of it is charged."""
    cost: float | None = result.get("total_cost_usd")
    is_cumulative = tuple(map(int, re.findall(r"\d+", version or ""))) >= _COST_IS_CUMULATIVE_FROM
    if cost is None or not resumed or not is_cumulative or cost < resumed.cost_usd - 1e-9:
        return cost
    return max(cost - resumed.cost_usd, 0)


def _tokens(usage: dict[str, Any]) -> Usage:
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(
        input_tokens=sum(usage.get(kind) or 0 for kind in inputs) if usage else None,
        cached_tokens=usage.get("cache_read_input_tokens"),
        output_tokens=usage.get("output_tokens"),
    )
