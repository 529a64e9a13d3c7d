"""Names the line of policy that would let a command do what its sandbox seems to have refused."""

import json
import os
from pathlib import Path

from harness.model.config.policy import Check
from harness.model.gate import refusals
from harness.model.records.check_requests import RequiredCheck
from harness.model.records.work import Containment
from harness.project.workspace.access import can_be_opened, decide_access, find_checkouts, find_program_files
from harness.project.workspace.containment import BUBBLEWRAP, choose_for_set_up
from harness.project.workspace.context import Context
from harness.system.git.command import decode_output
from harness.system.process.access import Access
from harness.system.process.bubblewrap import blocks_socket
from harness.system.process.job import make_argv

_TO_SANDBOX = "under [sandbox]"
_SHARED_BY_TOOLS = (".cache", ".config", ".local", "share", "state")
_MAX_OUTPUT = 2**17


def suggest_for_check(context: Context, check: RequiredCheck, containment: Containment, log: bytes) -> str | None:
    """Return the line of policy for a check or a contract that fails on the target, or None."""
    output = decode_output(log[-_MAX_OUTPUT:])
    if containment.sandbox != BUBBLEWRAP:
        return None
    if not isinstance(check, Check):
        return _suggest_path(context, output, _TO_SANDBOX)
    if refusals.needs_more_rights(output):
        return f'add `sandbox = false` to the check "{check.name}"'
    offline = f'add `network = true` to the check "{check.name}"'
    is_offline = not containment.network and refusals.needs_network(output)
    return _suggest_path(context, output, _TO_SANDBOX) or (offline if is_offline else None)


def list_all(check: RequiredCheck, containment: Containment) -> str | None:
    """Name every line that could help, for a failure whose output points to none."""
    if containment.sandbox != BUBBLEWRAP:
        return None
    own = f"{'' if containment.network else '`network = true` or '}`sandbox = false` to the check, or "
    return f"add {own if isinstance(check, Check) else ''}`writable` or `readable` {_TO_SANDBOX}"


def suggest_for_set_up(context: Context, service: str | None, log: bytes) -> str | None:
    """Return the line of policy for a failed set-up or, if one is named, a failed service, or None."""
    output = decode_output(log[-_MAX_OUTPUT:])
    if choose_for_set_up(context.policy).sandbox != BUBBLEWRAP:
        return None
    if service and refusals.needs_more_rights(output):
        return f'add `sandbox = false` to the service "{service}", and `network = true` to the checks that use it'
    offline = f'add `network = true` to the checks that use the service "{service}", and under [workspace]'
    is_offline = service and refusals.needs_network(output)
    return _suggest_path(context, output, _TO_SANDBOX, is_set_up=not service) or (offline if is_offline else None)


def suggest_for_agent(context: Context, name: str, containment: Containment, log: bytes) -> str | None:
    """Return the line of policy for a command agent that failed, or None.

    A model wrote the output, so no hidden place is suggested.
    """
    output, where = decode_output(log[-_MAX_OUTPUT:]), f"under [agents.{name}]"
    if containment.sandbox != BUBBLEWRAP:
        return None
    access = decide_access(context.project, context.policy.sandbox)
    is_offline = not containment.network and refusals.needs_network(output) and not _find_blocked_socket(access, output)
    offline = f"add `network = true` {where}"
    line = _suggest_path(context, output, where, only_state=True) or (offline if is_offline else None)
    return line or (_suggest_program_folder(context, name) if refusals.lacks_module(output) else None)


def _suggest_program_folder(context: Context, name: str) -> str | None:
    """Name the line for an agent whose program is in a checkout, where only the files that its command names show."""
    agent, checkouts = context.policy.agents[name], list(find_checkouts(context.repository))
    files = find_program_files(context.project, context.policy.sandbox, [*make_argv(agent.command or ()), *agent.args])
    inside = (file for file in reversed(files) if any(file.is_relative_to(each.resolve()) for each in checkouts))
    lines = (f"add `readable = [{_format_path(file.parent, Path.home().resolve())}]` {_TO_SANDBOX}" for file in inside)
    return next(lines, None)


def _suggest_path(
    context: Context, output: str, where: str, *, is_set_up: bool = False, only_state: bool = False
) -> str | None:
    """Return the line that opens the first path which the output complains of and the sandbox withholds."""
    access, home = decide_access(context.project, context.policy.sandbox, is_set_up=is_set_up), Path.home().resolve()
    for mention in refusals.find_mentions(output):
        path = Path(os.path.realpath(mention.path))
        level, is_state = access.find_level(path), path.is_relative_to(home) and path != home
        is_state = is_state and path.relative_to(home).parts[0].startswith(".")
        if level == "writable" or not can_be_opened(context.project, path):
            continue
        if only_state and (level == "hidden" or not (is_state and mention.is_write)):
            continue
        if mention.is_write:
            folder = _find_tool_folder(path, home) if is_state else path if mention.is_folder else path.parent
            is_new_file = folder == path and not (mention.is_folder or os.path.lexists(path))
            first = f"create {_format_path(path, home)}, and " if is_new_file else ""
            return f"{first}add `writable = [{_format_path(folder, home)}]` {where}"
        if level == "hidden" and os.path.lexists(path):
            return f"add `readable = [{_format_path(path, home)}]` {where}"
        if is_state and not os.path.lexists(folder := _find_tool_folder(path, home)) and folder != path:
            return (
                f"add `writable = [{_format_path(folder, home)}]` {where}, since what set-up writes there is not kept"
            )
    if not only_state and (socket := _find_blocked_socket(access, output)) and can_be_opened(context.project, socket):
        return f"add `readable = [{_format_path(socket, home)}]` {where}"
    return None


def _find_blocked_socket(access: Access, output: str) -> Path | None:
    """Find a Unix socket that the output names and the sandbox blocks. Its error reads like a missing network's."""
    paths = (Path(os.path.realpath(path)) for path in refusals.find_socket_paths(output))
    return next((path for path in paths if blocks_socket(access, path)), None)


def _find_tool_folder(path: Path, home: Path) -> Path:
    """Return the folder of the home that belongs to whichever tool uses this path, such as ~/.config/tool."""
    steps = [each for each in (*reversed(path.parents), path) if each.is_relative_to(home) and each != home]
    return next((each for each in steps if each.name not in _SHARED_BY_TOOLS), path)


def _format_path(path: Path, home: Path) -> str:
    return json.dumps(f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path), ensure_ascii=False)
