"""Decides which changes wait for the owner: those to whatever steers harness, its reviewers or later agents."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.model.base.fields import match_paths
from harness.model.base.ids import CONTRACTS_FOLDER, POLICY_FILE
from harness.model.base.text import shell
from harness.model.config.policy import Agent, Policy
from harness.model.gate.programs import LookUp, extract_program, find_paths_run_by, follow_links, resolve_from_file

COPY_LIST = ".worktreeinclude"
AGENT_CONFIGURATION = (
    *(".claude", ".codex", ".agents", ".mcp.json", ".gemini", ".qwen", ".opencode", "opencode.json", "opencode.jsonc"),
    *("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", "QWEN.md"),
)
"""Agents read these in any folder."""
_IMPORTING = ("CLAUDE.md", ".claude/CLAUDE.md", "GEMINI.md", "QWEN.md", "AGENTS.md")
_SETTINGS = (".claude/settings.json", ".mcp.json", ".codex/config.toml", ".gemini/settings.json", ".qwen/settings.json")
_COMMAND = re.compile(r"""command"?\s*[:=]\s*"((?:\\.|[^"])*)"(?:,?\s*"?args"?\s*[:=]\s*\[([^]]*))?""")
_ANYWHERE = frozenset(name.lower() for name in AGENT_CONFIGURATION)
_ALSO_READ = frozenset((".env", "context.md", ".ignore", ".rgignore", ".geminiignore", ".qwenignore"))
"""Some agents take variables or instructions from these, or leave out of their searches what these name."""


def is_read_by_agent(name: str, program: str) -> bool:
    """Tell whether an agent might configure itself from a file or folder of this name.

    Most agents name theirs after their program, as in `.goosehints` or `KIMI.md`.
    """
    name, own = name.lower(), re.split(r"[\W_]", program.lower().lstrip("."))[0]
    is_its_own = len(own) > 3 and (name.startswith(f".{own}") or name in (f"{own}.md", f"{own}-instructions.md"))
    return is_its_own or name in _ANYWHERE or name in _ALSO_READ


@dataclass(frozen=True)
class Protection:
    """The paths that only the owner may let a task change.

    Paths are in lower case, since some file systems ignore case. Each covers all that is beneath it.
    """

    patterns: tuple[str, ...]
    paths: frozenset[str]
    programs: Mapping[str, frozenset[str]]
    """What each agent's command runs."""

    def protected(self, changed: Sequence[str]) -> tuple[str, ...]:
        """Return the changed paths that need the owner. A pattern in the policy can add to them, and never exempts."""
        found = {*match_paths(self.patterns, changed), *_select_covered(self.paths, changed)}
        return tuple(path for path in changed if path in found or not _ANYWHERE.isdisjoint(path.lower().split("/")))

    def find_program_changes(self, agent: str, changed: Sequence[str]) -> list[str]:
        """Return the changed paths that would alter what this agent does."""
        return _select_covered(self.programs.get(agent, ()), changed)


def find_protection(policy: Policy, look_up: LookUp, tops: Sequence[str]) -> Protection:
    """Work out the protected paths under a policy.

    `look_up` reads the target, and `tops` are the ways to write the owner's checkout.
    """

    def run_by(command: str | Sequence[str], *more: str) -> frozenset[str]:
        words = [command] if isinstance(command, str) else list(command)
        return _to_lower_case(find_paths_run_by([*words, *more], look_up, tops))

    def program_of(name: str, agent: Agent) -> frozenset[str]:
        if name in (*policy.roles.review, *policy.roles.plan):
            return run_by(agent.command, *agent.args, *(f"{key}={value}" for key, value in agent.env.items()))
        return run_by(extract_program(shell(agent.command)))  # A builder may well name the files that it changes.

    programs = {name: program_of(name, agent) for name, agent in policy.agents.items()}
    documents = (POLICY_FILE, COPY_LIST, *policy.context, *filter(None, [policy.forge.template]), *AGENT_CONFIGURATION)
    documents += tuple(_find_instruction_imports(look_up))
    started = [run_by(extract_program(command)) for command in _find_configured_commands(look_up)]
    paths = _to_lower_case([CONTRACTS_FOLDER, *follow_links((each.removeprefix("./") for each in documents), look_up)])
    return Protection(
        policy.protected, paths.union(run_by(policy.notify.command or ()), *programs.values(), *started), programs
    )


def _find_instruction_imports(look_up: LookUp) -> list[str]:
    """Return the agents' top instructions, and the files that they import with `@PATH`, directly or not."""
    files = list(follow_links(_IMPORTING, look_up))
    for file in files:  # It grows as imports are met.
        named = re.findall(r"(?:^|\s)@([\w./-]*\w)", entry.text) if (entry := look_up(file)) else ()
        paths = dict.fromkeys(resolve_from_file(file, name) for name in named)
        files += [
            path for path in paths if path and path not in files and (new := look_up(path)) and new.kind != "folder"
        ]
    return files


def _find_configured_commands(look_up: LookUp) -> Iterator[str]:
    """Yield the commands of the hooks and MCP servers that agents' settings start."""
    for entry in filter(None, map(look_up, _SETTINGS)):
        for command, args in _COMMAND.findall(entry.text):
            yield re.sub(r"""[\\"',]""", "", f"{command} {args}")


def _to_lower_case(paths: Iterable[str]) -> frozenset[str]:
    return frozenset(path.lower() for path in paths)


def _select_covered(paths: Collection[str], changed: Sequence[str]) -> list[str]:
    def is_covered(path: str) -> bool:
        parts = path.lower().split("/")
        return any("/".join(parts[:depth]) in paths for depth in range(1, len(parts) + 1))

    return list(filter(is_covered, changed))
