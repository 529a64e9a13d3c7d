"""Adapts Claude Code, through `claude -p --output-format stream-json`."""

import json
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.agents.adapters import claude_owner
from harness.agents.adapters.answers import SCHEMAS
from harness.agents.adapters.asking import ask_program
from harness.agents.adapters.claude_sandbox import make_permissions, make_preamble, make_sandbox
from harness.agents.adapters.inheritance import Inheritance, Table, merge_tables, select_variables
from harness.agents.adapters.protocol import (
    Adapter,
    AgentResult,
    Call,
    Failure,
    FailureKind,
    Invocation,
    Transcript,
    classify_status,
    parse_events,
)
from harness.model.config.policy import Agent
from harness.model.records.reports import Usage
from harness.model.records.work import Session
from harness.system.process.access import Access
from harness.system.process.job import MessageFormat

_HEADLESS = ("-p", "--output-format", "stream-json", "--verbose")
# Without these it runs the hooks and MCP servers that the worktree declares, which a candidate may have written.
_NO_PROJECT_CODE = ("--setting-sources", "", "--strict-mcp-config")
# Or it sends the model any file that the prompt names after an "@", and a prompt quotes what candidates wrote.
_NO_MENTIONS = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}
_BUILD = ("--permission-mode", "acceptEdits", "--tools", "Bash,Read,Edit,Write,Grep,Glob")
_MESSAGES = MessageFormat(
    line='{"type": "user", "uuid": $id, "message": {"role": "user", "content": $text}}\n',
    taken={"type": "command_lifecycle", "state": "started"},
    id_key="command_uuid",
)
_REVIEW = ("--permission-mode", "dontAsk", "--tools", "Read,Grep,Glob")
_ERRORS: dict[str, FailureKind] = {
    **dict.fromkeys(("authentication_failed", "oauth_org_not_allowed", "cloud_credential_error"), "account"),
    **dict.fromkeys(("billing_error", "account_on_hold", "verification_required"), "account"),
    **dict.fromkeys(("rate_limit", "overloaded", "server_error"), "outage"),
    **dict.fromkeys(("invalid_request", "model_not_found"), "setup"),
    "max_output_tokens": "work",
}
_COST_IS_CUMULATIVE_FROM = (2, 1, 277)
_HIDES_CREDENTIALS_FROM = (2, 1, 187)


class Claude(Adapter):
    parser = "claude/4"
    project_files = claude_owner.PROJECT_FILES
    placeholders = (".claude/.cc-writes/",)

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str], project: Sequence[Table]) -> Inheritance:
        return claude_owner.inherit(name, agent, given, project)

    def invoke(self, call: Call) -> Invocation:
        """Return the command for a call. Settings and servers go in files, since the owner's may hold secrets."""
        agent, inherited, builds = call.agent, call.inheritance, call.builds
        settings, servers, preamble = call.private / "settings.json", call.private / "mcp.json", call.private / "env.sh"
        named = inherited.servers | (json.loads(call.server.config)["mcpServers"] if call.server else {})
        files = {
            settings: json.dumps(
                merge_tables(inherited.settings, _confine(call), {"env": _NO_MENTIONS}, join_lists=True)
            ),
            servers: json.dumps({"mcpServers": named}),
            preamble: make_preamble(call.worktree, inherited.private, is_sandboxed=agent.sandbox),
        }
        allowed = [*(["Bash"] if builds else []), *(f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}" for name in named)]
        options = ["--mcp-config", str(servers), *(["--allowedTools", ",".join(allowed)] if allowed else [])]
        if builds:
            options += [*_BUILD, "--input-format", "stream-json"]
        else:
            options += [*_REVIEW, "--add-dir", str(call.materials), "--json-schema", json.dumps(SCHEMAS[call.form])]
        options += ["--settings", str(settings)]
        options += ["--model", agent.model] if agent.model else []
        options += ["--effort", agent.effort] if agent.effort else []
        options += ["--max-budget-usd", f"{usd:.6f}"] if (usd := call.grant.allowance.usd) else []
        options += ["--resume", call.resumes.id] if call.resumes else []
        argv = [*call.program, *_HEADLESS, *_NO_PROJECT_CODE, *options, *inherited.args]
        sandbox = "claude read-only tools" if not builds else "claude sandbox" if agent.sandbox else None
        env = {"CLAUDE_ENV_FILE": str(preamble)} | _NO_MENTIONS
        first = json.dumps({"type": "user", "message": {"role": "user", "content": call.prompt}}) + "\n"
        stdin, messages = (first, _MESSAGES) if builds else (call.prompt, None)
        return Invocation(argv, stdin, files, ("result",), sandbox, interruptible=True, env=env, messages=messages)

    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult:
        """Parse the event stream into a result.

        The exit code and `subtype` both say success after some failures, so neither is believed.
        """
        result, model, session, error, resets_at, version = None, None, None, None, None, None
        replies: dict[str, Any] = {}
        usage = Usage()
        for event in parse_events(transcript.stdout):
            match event:
                case {"type": "system", "subtype": "init"}:
                    model, session, version = map(event.get, ("model", "session_id", "claude_code_version"))
                case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": int(at)}}:
                    resets_at = at
                case {"type": "assistant"}:
                    error, message = event.get("error"), event.get("message") or {}
                    replies[str(message.get("id"))] = message.get("usage") or {}
                case {"type": "command_lifecycle", "state": "started"}:  # A steer has set it to work again.
                    result = None
                case {"type": "result"}:  # Each turn has its own, which counts only that turn's tokens.
                    result, usage = event, usage.with_tokens_of(_read_usage(event.get("usage") or {}), 1)
        so_far = Usage(model=model)
        for reply in replies.values():  # Their counts of output are provisional, and so too low.
            so_far = so_far.with_tokens_of(_read_usage(reply), 1)
        if result is None:
            return AgentResult(transcript.unexplained(began=model is not None), usage=so_far, session=session)
        usage = usage.but(cost_usd=_cost_of_run(result, version, resumed), model=model)
        said, verdict = result.get("result"), result.get("structured_output")
        if (so_far.input_tokens or 0) > (usage.input_tokens or 0):  # A result leaves out the reply that ended it early.
            usage = usage.but(input_tokens=so_far.input_tokens, cached_tokens=so_far.cached_tokens)
        if result.get("is_error") is False and result.get("terminal_reason") == "completed" and result.get("num_turns"):
            return AgentResult(None, said, None if verdict is None else json.dumps(verdict), usage, session)
        if transcript.exit.cause not in ("exit", "after-result"):  # The result only answers our interruption.
            return AgentResult(transcript.unexplained(began=True), usage=usage, session=session)
        detail = said or "; ".join(map(str, result.get("errors", ()))) or "it ended without finishing a turn"
        return AgentResult(Failure(_classify_failure(result, error), detail, resets_at), usage=usage, session=session)

    def find_heard(self, stdout: bytes) -> set[str]:
        """Return the messages that its results name. It also reports as started one that a hook kept from the model."""
        results = (event for event in parse_events(stdout) if event.get("type") == "result" and event.get("num_turns"))
        return {id for result in results for id in result.get("user_message_uuids") or ()}

    def list_counts(self, output: bytes) -> list[bytes]:
        replies = (event.get("message") or {} for event in parse_events(output) if event.get("type") == "assistant")
        counts = ({"id": reply.get("id"), "usage": reply.get("usage")} for reply in replies)
        return [json.dumps({"type": "assistant", "message": count}).encode() for count in counts]

    def activity(self, recent_output: bytes) -> str | None:
        for event in reversed(list(parse_events(recent_output))):
            match event.get("message") if event.get("type") == "assistant" else None:
                case {"content": [*_, {"type": "tool_use", "input": {"command": str(command)}}]}:
                    return f"$ {command}"
                case {"content": [*_, {"name": str(tool), "input": {"file_path": str(path)}}]}:
                    return f"{'reading' if tool == 'Read' else 'editing'} {path.rpartition('/')[2]}"
                case {"content": [*_, {"type": "text", "text": str(text)}]}:
                    return text
        return None

    def find_missing_programs(self, agent: Agent) -> list[str]:
        needed = ("bwrap", "socat") if agent.sandbox and sys.platform == "linux" else ()
        return [program for program in needed if not shutil.which(program)]

    def find_sandbox_fault(self, program: Sequence[str], env: Mapping[str, str]) -> str | None:
        """Return why this version is too old to hide credentials from its shell, or None.

        Only the version can tell: Claude Code cannot run its sandbox alone, and ignores settings that it does not know.
        """
        version = re.search(r"(\d+)\.(\d+)\.(\d+) \(Claude Code\)", ask_program([*program, "--version"], env) or "")
        if version and tuple(map(int, version.groups())) < _HIDES_CREDENTIALS_FROM:
            return f"that takes version {'.'.join(map(str, _HIDES_CREDENTIALS_FROM))}, and it is {version[0]}"
        return None

    def make_login_probe(self, program: list[str], inheritance: Inheritance, folder: Path) -> Invocation | None:
        settings = folder / "settings.json"
        argv = [*program, *_NO_PROJECT_CODE, "--settings", str(settings), "auth", "status"]
        return Invocation(argv, "", {settings: json.dumps(inheritance.settings)})

    def open_session(self, agent: Agent, program: list[str], session: str, worktree: Path) -> Invocation | None:
        argv = [*program, "--setting-sources", "user", "--strict-mcp-config", "--resume", session]
        return Invocation(argv, "", env=select_variables(agent.env, ["CLAUDE_CONFIG_DIR"]))

    def is_subscription(self, login: str) -> bool:
        by_account = re.search(r'"authMethod":\s*"(claude\.ai|oauth_token)"', login)
        return bool(by_account) and '"firstParty"' in login and "apiKeySource" not in login


def _confine(call: Call) -> Table:
    """Return the settings that limit Claude Code's shell and file tools to the call's access."""
    access, inherited, builds = call.access, call.inheritance, call.builds
    access = Access.from_rules(
        ("hidden", [*access.hidden, *inherited.files, *filter(None, [inherited.home])]),
        ("readable", [*access.readable, call.materials]),
        ("writable" if builds else "readable", [*access.writable, call.worktree]),
    )
    if not (builds and call.agent.sandbox):
        return make_permissions(access)
    return make_permissions(access) | make_sandbox(access, inherited.private, network=call.grant.network)


def _classify_failure(result: dict[str, Any], error: str | None) -> FailureKind:
    """Classify a failure by Claude Code's name for it, or else by its status. Only a temporary one is an outage."""
    if not error or result.get("terminal_reason") == "prompt_too_long":
        return "work"
    if error in _ERRORS:
        return _ERRORS[error]
    if isinstance(status := result.get("api_error_status"), int):
        return classify_status(status)
    return "outage" if error == "unknown" else "account"  # With no status, "unknown" is a broken connection.


def _cost_of_run(result: dict[str, Any], version: str | None, resumed: Session | None) -> float | None:
    """Return what this run cost. Newer versions report the whole session's cost; in doubt, all of it is charged."""
    cost: float | None = result.get("total_cost_usd")
    is_cumulative = tuple(map(int, re.findall(r"\d+", version or ""))) >= _COST_IS_CUMULATIVE_FROM
    if cost is None or not resumed or not is_cumulative or cost < resumed.cost_usd - 1e-9:
        return cost
    return max(cost - resumed.cost_usd, 0)


def _read_usage(usage: dict[str, Any]) -> Usage:
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return Usage(
        input_tokens=sum(usage.get(kind) or 0 for kind in inputs) if usage else None,
        cached_tokens=usage.get("cache_read_input_tokens"),
        output_tokens=usage.get("output_tokens"),
    )
