"""Adapts Codex CLI, through `codex exec --json`."""

import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.agents.adapters import codex_owner
from harness.agents.adapters.answers import SCHEMAS
from harness.agents.adapters.codex_sandbox import as_options, find_installation, make_profile, probe_sandbox
from harness.agents.adapters.inheritance import Inheritance, Table, merge_tables, select_variables, split_option
from harness.agents.adapters.protocol import (
    SERVER,
    Adapter,
    AgentResult,
    Call,
    Failure,
    FailureKind,
    Invocation,
    Server,
    Transcript,
    parse_events,
)
from harness.agents.adapters.transcripts.codex import unwrap_command
from harness.model.config.policy import Agent
from harness.model.records.reports import Usage
from harness.model.records.work import Session
from harness.system.process.access import Access
from harness.system.process.launch import read_end

_LONGEST_PROMPT = 2**20
_MOST_PICTURES = 12
_DEEPEST_SKILL = 6
# The owner's configuration has servers, hooks and rules that act outside the sandbox, and may trust the worktree's.
_NOTHING_OF_THE_OWNERS = ("--ignore-user-config", "--ignore-rules")
_SETTINGS: Table = {
    "approval_policy": "never",
    "allow_login_shell": False,  # A login shell rebuilds PATH.
    "agents": {"enabled": False},  # Sub-agents would spend outside any bound.
    "check_for_update_on_startup": False,
    "notify": [],
    "project_root_markers": [],  # Or it starts a sandbox for each folder above the worktree, to look for one.
    "skills": {"bundled": {"enabled": False}},  # They are in its home, which is hidden.
    "features": {
        "unbounded_connection_retries": False,  # Or a refused connection is retried for ever.
        "shell_snapshot": False,  # It would restore what the owner's start-up files export.
        "apps": False,
        "memories": False,
    },
}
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
    placeholders = (".codex/", ".agents/", ".aws/")

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str], project: Sequence[Table]) -> Inheritance:
        return codex_owner.inherit(name, agent, given)

    def invoke(self, call: Call) -> Invocation:
        agent, files, judges = call.agent, {}, not call.builds
        mode = "read-only" if judges else "workspace-write" if agent.sandbox else "danger-full-access"
        settings = merge_tables(call.inheritance.settings, _SETTINGS, _choose_additions(call), _make_shell_policy(call))
        options = [*_NOTHING_OF_THE_OWNERS, *(["--dangerously-bypass-hook-trust"] if agent.hooks else [])]
        if agent.sandbox:
            settings |= _choose_profile(call)
        else:
            options += ["-s", mode]
        if judges:
            schema = call.materials / "verdict.schema.json"
            files[schema] = json.dumps(SCHEMAS[call.form])
            options += ["--output-schema", str(schema)]
        settings = merge_tables(settings, _choose_instructions(call))
        shown = [path for path in call.pictures[:_MOST_PICTURES] if "," not in str(path)]  # It splits on commas.
        options += [f"--image={path}" for path in shown]
        options += ["-m", agent.model] if agent.model else []
        settings |= {"model_reasoning_effort": agent.effort} if agent.effort else {}
        options += as_options(settings)
        prompt = call.prompt
        if len(prompt) > _LONGEST_PROMPT:
            path = call.materials / "prompt.md"
            prompt = f"Your instructions are too long to send. Read all of {path}, then follow them."
        argv = [*call.program, "exec", "--json", "-C", str(call.worktree), *options, *call.inheritance.args]
        # A resumed thread remembers neither its folder nor its sandbox, so every option is given again.
        argv += ["resume", call.resumes.id, "-"] if call.resumes else ["-"]
        sandbox = f"codex {mode}" if agent.sandbox else "codex read-only, with nothing hidden" if judges else None
        return Invocation(argv, prompt, files, ("turn.completed", "turn.failed"), sandbox)

    def read(self, transcript: Transcript, resumed: Session | None) -> AgentResult:
        """Parse the event stream into a result.

        `error` events also report retries that succeeded, so only the turn's own end counts.
        """
        said, end, thread = None, None, None
        for event in parse_events(transcript.stdout):
            match event:
                case {"type": "thread.started", "thread_id": str(id)}:
                    thread = id
                case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                    said = text
                case {"type": "turn.completed" | "turn.failed"}:
                    end = event
        usage = _read_usage((end or {}).get("usage") or json.loads(transcript.tally or "{}"), resumed)
        match end:
            case {"type": "turn.completed"}:
                return AgentResult(None, said, said, usage, thread)
            case {"error": {"message": str(message)}}:
                return AgentResult(_classify_failure(message), usage=usage, session=thread)
        return AgentResult(transcript.unexplained(began=thread is not None), usage=usage, session=thread)

    def tally(self, stdout: bytes, env: Mapping[str, str]) -> bytes | None:
        """Read the thread's token count so far from Codex's session file, or return None if there is none.

        That file counts each reply, whereas the output counts only a turn that completes.
        """
        thread = next((event.get("thread_id") for event in parse_events(stdout[:4096]) if "thread_id" in event), None)
        if not re.fullmatch(r"[\w-]+", str(thread or "")):
            return None
        home = Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"))
        for record in home.glob(f"sessions/*/*/*/rollout-*-{thread}.jsonl"):
            for event in reversed(list(parse_events(read_end(record, 2**20)))):
                match event.get("payload"):
                    case {"thread_token_usage": dict(total)} | {"info": {"total_token_usage": dict(total)}}:
                        return json.dumps(total).encode()
        return None

    def find_unfinished(self, stdout: bytes) -> list[str]:
        running: dict[str, str] = {}
        for event in parse_events(stdout):
            match event.get("item"):
                case {"type": "command_execution", "id": str(id), "command": str(command), "status": "in_progress"}:
                    running[id] = unwrap_command(command)
                case {"id": str(id)}:
                    running.pop(id, None)
        return list(running.values())

    def activity(self, recent_output: bytes) -> str | None:
        for event in reversed(list(parse_events(recent_output))):
            match event.get("item"):
                case {"type": "command_execution", "command": str(command)}:
                    return f"$ {unwrap_command(command)}"
                case {"type": "file_change", "changes": [{"path": str(path)}, *_]}:
                    return f"editing {path.rpartition('/')[2]}"
                case {"type": "agent_message" | "reasoning", "text": str(text)}:
                    return text
        return None

    def find_sandbox_fault(self, program: Sequence[str], env: Mapping[str, str]) -> str | None:
        return probe_sandbox(program, env)

    def make_sandbox_prefix(self, call: Call) -> Invocation | None:
        """Return the `codex sandbox` prefix that runs a command as a builder's shell would.

        It cannot be told to ignore the owner's configuration, so it is given an empty home.
        """
        argv = [*call.program, "sandbox", *as_options(_make_shell_policy(call) | _choose_profile(call)), "--"]
        return Invocation(argv, "", {call.private / "config.toml": ""}, env={"CODEX_HOME": str(call.private)})

    def make_login_probe(self, program: list[str], inheritance: Inheritance, folder: Path) -> Invocation | None:
        written = _list_overrides(inheritance.args)
        return Invocation([*program, "login", "status", *as_options(inheritance.settings), *written], "")

    def open_session(self, agent: Agent, program: list[str], session: str, worktree: Path) -> Invocation | None:
        distrust = as_options({"projects": {str(worktree): {"trust_level": "untrusted"}}})
        argv = [*program, "resume", "-C", str(worktree), *_list_overrides(agent.args), *distrust, session]
        return Invocation(argv, "", env=select_variables(agent.env, ["CODEX_HOME"]))

    def is_subscription(self, login: str) -> bool:
        return "Logged in using ChatGPT" in login


def _list_overrides(args: Sequence[str]) -> list[str]:
    """Return only the settings among an agent's arguments, since the rest may be for `codex exec` alone."""
    return [f"--config={each}" for each in split_option(args, "-c", "--config")[0]]


def _choose_profile(call: Call) -> Table:
    """Return the call's permission profile. A role that only judges writes nothing, and has no network."""
    access, home, judges = call.access, call.inheritance.home, not call.builds
    programs = [home / "packages", *([home / "plugins/cache"] if call.agent.plugins else [])] if home else []
    access = Access.from_rules(
        ("hidden", [*access.hidden, *filter(None, [home])]),
        ("readable", [*access.readable, *programs, find_installation(call.program[0])]),
        ("readable" if judges else "writable", [*access.writable, call.worktree]),
    )
    return make_profile(access, network=call.grant.network and not judges)


def _make_shell_policy(call: Call) -> Table:
    """Return the settings that hide private variables from Codex's shell.

    Codex's default exclusions stay on: they are the names with KEY, SECRET or TOKEN.
    """
    return {"shell_environment_policy": {"ignore_default_excludes": False, "exclude": sorted(call.inheritance.private)}}


def _choose_additions(call: Call) -> Table:
    """Return the harness's server, and the servers, hooks and plugins that the policy names."""
    servers = call.inheritance.servers | ({SERVER: _describe_server(call.server)} if call.server else {})
    return {"mcp_servers": servers, "features": {"hooks": bool(call.agent.hooks), "plugins": bool(call.agent.plugins)}}


def _describe_server(server: Server) -> Table:
    table: Table = {"command": server.argv[0], "args": server.argv[1:], "env": server.env, "env_vars": server.passed}
    return table | {"required": True, "default_tools_approval_mode": "approve", "startup_timeout_sec": 100}


def _choose_instructions(call: Call) -> Table:
    """Return the settings that say which AGENTS.md and skills Codex loads.

    A builder follows the tree's own. An agent that judges must not, since the candidate wrote them.
    """
    # Its own account of the environment would list every path in the profile, and so the owner's files.
    said = f"Your working directory is {call.worktree}. Today is {time.strftime('%Y-%m-%d')}."
    settings: Table = {"include_environment_context": False}
    if not call.builds or any((call.worktree / ".codex").glob("*")):
        # A system-wide file may trust the folder. To say that it is untrusted also stops AGENTS.md from loading.
        settings["projects"] = {str(call.worktree): {"trust_level": "untrusted"}}
    has_guide = any(call.worktree.glob("AGENTS*.md"))
    if not call.builds or not has_guide:
        settings["project_doc_max_bytes"] = 0
    elif "projects" in settings:
        said += " Read AGENTS.md there first."
    folders = [Path.home() / ".agents", *filter(None, [call.inheritance.home])]
    folders += [call.worktree / ".agents", call.worktree / ".codex"] if not call.builds else []
    # One that is merely not listed is still loaded when the prompt has "$" and its name.
    settings["skills"] = {"config": [{"path": str(skill), "enabled": False} for skill in _find_skills(folders)]}
    settings["skills"] |= {"include_instructions": False} if not call.builds else {}
    return settings | {"developer_instructions": said}


def _find_skills(folders: Sequence[Path]) -> list[Path]:
    """Find the skills that Codex would find in these folders, through links too."""
    level, seen = {Path(os.path.realpath(folder / "skills")) for folder in folders}, set[Path]()
    for _ in range(_DEEPEST_SKILL + 1):
        seen |= level
        inside = (entry for folder in level for entry in folder.glob("[!.]*") if os.path.isdir(entry))  # noqa: PTH112
        level = {Path(os.path.realpath(entry)) for entry in inside} - seen
    return sorted(skill for folder in seen if os.path.isfile(skill := folder / "SKILL.md"))  # noqa: PTH113


def _classify_failure(message: str) -> Failure:
    for kind, words in _FAILURES:
        if re.search(words, message, re.IGNORECASE):
            return Failure(kind, message, _parse_reset_time(message))
    return Failure("setup", message)


def _parse_reset_time(message: str) -> float | None:
    """Return when a usage limit resets, or None if the message does not say.

    It says "try again at 8:07 AM" or "at Dec 26th, 2026 8:07 AM", in local time and rounded down to the minute.
    """
    if not (found := re.search(r"try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", message, re.IGNORECASE)):
        return None
    day = found[1] + found[2] if found[1] else time.strftime("%b %d, %Y")
    return time.mktime(time.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p")) + 60


def _read_usage(usage: Any, resumed: Session | None) -> Usage:
    """Return this run's tokens. Codex counts the whole thread, and reports neither a cost nor a model."""
    total = Usage(
        input_tokens=usage.get("input_tokens"),
        cached_tokens=usage.get("cached_input_tokens"),
        output_tokens=usage.get("output_tokens"),
    )
    return total.with_tokens_of(resumed.tokens, -1) if resumed and usage else total
