"""Gives the owner's own Claude Code or Codex the MCP server, and the skill that says how to use it."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from harness.agents.adapters.protocol import SERVER
from harness.agents.attempts.templates import render_template
from harness.model.base.errors import Broken
from harness.model.base.text import one_line
from harness.project.home import require_owner
from harness.system.process.detach import make_module_argv

Vendor = Literal["claude", "codex"]


@dataclass(frozen=True)
class Chat:
    name: Vendor
    skill: str


@dataclass(frozen=True)
class Installed:
    chats: list[Chat]


def render_skill() -> str:
    return render_template("skill")


def install(vendors: Sequence[Vendor]) -> Installed:
    """Add the MCP server and the skill to these vendors' programs, or else to all that are installed.

    Each vendor's own command changes its settings. Doing it again replaces what it did before.
    """
    require_owner("change a chat's settings")
    every: tuple[Vendor, ...] = ("claude", "codex")
    wanted = vendors or [name for name in every if shutil.which(name)]
    if missing := [name for name in wanted or every if not shutil.which(name)]:
        message = f"{' and '.join(missing)} cannot be found on PATH."
        raise Broken("agent.missing", message, "for any other client, add `harness mcp` as a stdio server")
    return Installed([_install(name) for name in wanted])


def _install(name: Vendor) -> Chat:
    scope = ["--scope", "user"] if name == "claude" else []
    home = (
        ["--env", f"HARNESS_HOME={Path(path).expanduser().resolve()}"]
        if (path := os.environ.get("HARNESS_HOME"))
        else []
    )
    server = [*make_module_argv("harness.cli.main"), "mcp", "--as", name]
    for words in (["remove", *scope, SERVER], ["add", *scope, SERVER, *home, "--", *server]):
        done = subprocess.run([name, "mcp", *words], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise Broken(
            "mcp.not-added", f"`{name} mcp add` failed: {one_line(done.stderr or done.stdout)}", f"{name} mcp list"
        )
    settings = os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude" if name == "claude" else "~/.agents"
    file = Path(settings).expanduser() / "skills" / SERVER / "SKILL.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(render_skill(), encoding="utf-8")
    return Chat(name, str(file))
