"""Names the jobs that an agent left running when it exited. Its own helpers and build daemons are not jobs."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.system.process import tree

_MAX_JOBS = 50
_SHELLS = ("sh", "bash", "dash", "zsh")
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
_LAUNCHER = re.compile(r"(ba|da|z)?sh|node|bun|deno|npx|bunx|uvx?|pipx|python[\d.]*|ruby|env|exec|run")
_PACKAGE_RUNNER = re.compile(r"(npx|bunx|uvx|npm exec|pnpm dlx|yarn dlx) ")
_SERVER = re.compile(
    r"(?!(build|bundle|compile|gen|generate|install|make|test|update)[-_])"
    r"((\w+-)*(mcp-server|language-?server|langserver)|mcp[-_]server[-_][\w-]+)(@.*)?"
)
"""The whole name of a program. That of a script which only mentions a server, such as `gen_mcp_docs.py`, is not one."""
_SERVER_PACKAGE = re.compile(r"(@modelcontextprotocol/server-.+|(@[\w-]+/)?(\w+-)*mcp)(@.*)?")
_HELPER = re.compile(
    r"(gopls|rust-analyzer|clangd|pylsp|ruby-lsp|sourcekit-lsp|tsserver|sccache|watchman|gpg-agent|ssh-agent|dirmngr"
    r"|dbus-daemon|keyboxd|adb|mvnd|bloop|buck2d|pantsd|eslint_d|prettierd|blackd|dmypy|vbcscompiler|spring"
    r"|git-credential-cache--daemon)(\.js|\.exe)?|(bazel|blaze)\(.*",
    re.IGNORECASE,
)
"""A program's name."""
_DAEMON = re.compile(
    r"\b(Gradle(Daemon|WorkerMain)|KotlinCompileDaemon|MavenDaemon|VBCSCompiler|fsmonitor--daemon|xsbt\.boot|BloopServer)"
    r"|mvndaemon|sbt-launch|mypy\.dmypy|/nodemode:|esbuild --service|turbo\S* (\S+ )?daemon|/nx/\S*daemon/"
    r"|^\S*git\S* (gc|maintenance|credential-cache--daemon)\b|^\S*socat .*claude-"
)
"""Anywhere in a command line."""


class _Process(NamedTuple):
    parent: int
    argv: list[str]
    pipes: tuple[str, str] = ("", "")
    """Its stdin and stdout, where those are pipes or sockets."""


def name_jobs(pids: Collection[int], agent: Sequence[str], logs: Collection[str], *, is_alive: bool) -> tuple[str, ...]:
    """Return the commands of these processes that are jobs.

    `logs` names the pipes of the agent's own output. If the agent `is_alive`, it is one of the processes.
    """
    found = {pid: process for pid in pids if (process := _describe(pid))}
    parents = {process.parent for process in found.values()}
    written = {process.pipes[1] for process in found.values()}

    def is_agent(pid: int) -> bool:
        """The agent itself, a fork of it that waits for a command, or its sandbox."""
        argv = found[pid].argv
        return Path(argv[0]).name == "bwrap" or (argv[-1] == agent[-1] and (is_alive or pid in parents))

    def is_waiting_shell(pid: int) -> bool:
        argv = found[pid].argv
        return pid in parents and Path(argv[0]).name in _SHELLS and any(map(_SCRIPT_OPTION.fullmatch, argv[1:3]))

    def is_helper(pid: int) -> bool:
        """The agent spoke to it over both stdin and stdout, as to an MCP server, or it goes by a known name."""
        if not (process := found.get(pid)) or is_agent(pid):
            return False
        stdin, stdout = process.pipes
        is_stdio_server = all(process.pipes) and stdout not in logs and (stdin == stdout or stdin not in written)
        if is_stdio_server and (process.parent not in found or is_agent(process.parent)):
            return True
        return (not is_waiting_shell(pid) and _is_known_helper(process.argv)) or is_helper(process.parent)

    own = (pid for pid in sorted(found) if not (is_agent(pid) or is_waiting_shell(pid) or is_helper(pid)))
    jobs = (shlex.join(found[pid].argv)[:4000] for pid in own)
    return tuple(dict.fromkeys(jobs))[:_MAX_JOBS]


def name_pipe(descriptor: int) -> str:
    """Return a pipe's name as `/proc` shows it."""
    return f"pipe:[{os.fstat(descriptor).st_ino}]"


def _is_known_helper(argv: list[str]) -> bool:
    """Tell whether a command is a known helper or daemon, by its program and not by the files that it is given."""
    words = argv[0].split() if len(argv) == 1 else argv  # A program may have rewritten its own title.
    plain = [word for word in words if not word.startswith("-")]
    runner = _PACKAGE_RUNNER.match(" ".join(Path(word).name for word in plain))
    rest = plain[len(runner[1].split()) :] if runner else plain
    program = next((word for word in rest if not _LAUNCHER.fullmatch(Path(word).name)), "")
    name = Path(program).name
    is_named = _SERVER.fullmatch(name) or _HELPER.fullmatch(name) or (runner and _SERVER_PACKAGE.fullmatch(program))
    is_server = "-c" not in words[:2] and bool(is_named)
    is_ours = words[-1] == "mcp" and (name == "harness" or "harness.cli.main" in " ".join(words))
    return is_server or is_ours or bool(_DAEMON.search(" ".join(words)))


def _describe(pid: int) -> _Process | None:
    with suppress(OSError, ValueError, IndexError):  # It ended while we looked.
        if sys.platform != "linux":
            command = ["/bin/ps", "-ww", "-o", "ppid=", "-o", "args=", "-p", str(pid)]
            parent, program, *rest = (
                subprocess.run(command, capture_output=True).stdout.decode(errors="replace").split()
            )
            return _Process(int(parent), [program, *rest])
        line = Path(f"/proc/{pid}/cmdline").read_bytes().rstrip(b"\0").decode(errors="replace")
        if line:
            return _Process(tree.find_parent(pid), line.split("\0"), (_read_pipe_name(pid, 0), _read_pipe_name(pid, 1)))
    return None


def _read_pipe_name(pid: int, descriptor: int) -> str:
    with suppress(OSError):
        if (name := str(Path(f"/proc/{pid}/fd/{descriptor}").readlink())).startswith(("pipe:", "socket:")):
            return name
    return ""
