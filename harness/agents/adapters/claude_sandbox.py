"""Translates what an agent may read and write into Claude Code's settings.

Its sandbox holds only the shell. Its file tools are refused outside the worktree unless a rule allows the path, and for
a link, its target too.
"""

import re
import shlex
from collections.abc import Collection, Iterable
from pathlib import Path

from harness.agents.adapters.inheritance import Table
from harness.agents.adapters.path_lists import list_around, simplify_rules
from harness.system.process.access import Access

_IGNORE_PLACEHOLDERS = """cd "$0" && list=$(git rev-parse --git-path info/exclude) && mkdir -p "${list%/*}" || exit
for name in .[!.]* .claude/* .claude/.[!.]*; do
    if [ -c "$name" ] && ! grep -qxF "/$name" "$list"; then printf '\\n/%s\\n' "$name" >> "$list"; fi
done"""
"""The sandbox mounts /dev/null over absent files that it protects, such as `.bashrc`, and `git add -A` fails there."""


def make_sandbox(access: Access, private: Collection[str], *, network: bool) -> Table:
    """Return the sandbox settings for the shell.

    They tell Claude Code to fail if it has no sandbox. By default it warns and then runs with none at all.
    """
    rules = simplify_rules(access)
    hidden, readable, writable = (
        [path for path in rules if rules[path] == level] for level in ("hidden", "readable", "writable")
    )
    files = {
        "denyRead": hidden,
        # In some versions this outranks every `denyRead`, however specific.
        "allowRead": _list_open([path for path in (*readable, *writable) if _is_in(path, hidden)], access),
        "allowWrite": writable,
        # Of its own accord it opens the repository that a worktree belongs to.
        "denyWrite": [
            *(path for path in readable if not any(each.is_relative_to(path) for each in writable)),
            *(path for path in hidden if access.find_level(path.parent) == "writable"),
        ],
    }
    sandbox: Table = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    sandbox["filesystem"] = {key: list(map(str, paths)) for key, paths in files.items()}
    sandbox["credentials"] = {"envVars": [{"name": name, "mode": "deny"} for name in sorted(private)]}
    if network:
        sandbox["network"] = {"allowedDomains": ["*"], "allowLocalBinding": True}  # macOS needs that to listen.
    return {"sandbox": sandbox}


def make_permissions(access: Access) -> Table:
    """Return the settings for the file tools. A denial outranks all that `--settings` may allow, at any depth."""
    opened, closed = (*access.readable, *access.writable), Access(hidden=(*access.hidden, *access.readable))
    allow = _make_rules("Read", _list_open(opened, access)) + _make_rules("Edit", _list_open(access.writable, closed))
    secret = (path for path in access.hidden if not any(each.is_relative_to(path) for each in opened))
    return {"permissions": {"allow": allow, "deny": _make_rules("Read", secret)}}


def make_preamble(worktree: Path, private: Collection[str], *, is_sandboxed: bool) -> str:
    """Return the script that Claude Code runs before each shell command."""
    lines = [f"unset {shlex.quote(name)}" for name in sorted(private)]
    if is_sandboxed:
        lines.append(f"{shlex.join(['/bin/sh', '-c', _IGNORE_PLACEHOLDERS, str(worktree)])} 2>/dev/null")
    return "\n".join([*lines, "true\n"])


def _is_in(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))


def _list_open(folders: Iterable[Path], access: Access) -> list[Path]:
    return [part for folder in folders for part in list_around(folder, access.hidden) if not part.is_symlink()]


def _make_rules(tool: str, paths: Iterable[Path]) -> list[str]:
    patterns = (re.sub(r"([][()*?\\])", r"\\\1", str(path)) + ("" if path.is_file() else "/**") for path in paths)
    return [f"{tool}(/{pattern})" for pattern in patterns]
