"""Keeps an agent's git from reaching any remote of this repository. Its other repositories are unaffected."""

import os
import re
from pathlib import Path

from harness.git.repository import Repository
from harness.process.files import write_atomically

_TRANSPORTS = ("", ' "file"', ' "git"', ' "ssh"', ' "http"', ' "https"')
_SETTINGS = "[credential]\nhelper =\n" + "".join(f"[protocol{name}]\nallow = never\n" for name in _TRANSPORTS)


def offline(repository: Repository, folder: Path) -> dict[str, str]:
    """A global config that includes the owner's. Both vendors' sandboxes drop git's other variables for settings."""
    rules, config = folder / "offline.gitconfig", folder / "global.gitconfig"
    common = re.sub(r"([][*?\\])", r"\\\1", str(repository.common_dir))
    owners = (Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/config"), "~/.gitconfig")
    lines = [f"[include]\npath = {_quoted(path)}\n" for path in owners]
    for folders in (common, f"{common}/worktrees/*"):
        lines.append(f"[includeIf {_quoted(f'gitdir:{folders}')}]\npath = {_quoted(rules)}\n")
    write_atomically(rules, _SETTINGS.encode())
    write_atomically(config, os.fsencode("".join(lines)))
    return {"GIT_CONFIG_GLOBAL": str(config)}


def _quoted(value: object) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", str(value)) + '"'
