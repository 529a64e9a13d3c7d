"""Runs git so that nothing inherited can redirect it, and nothing of the repository's runs with it."""

import io
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from harness.model.base.errors import Broken
from harness.model.base.ids import FORGE_TOKENS, Sha
from harness.model.base.text import one_line
from harness.system.process.lock import Lock

_HOOKS = ("reference-transaction", "post-index-change", "post-checkout", "post-merge", "pre-push", "pre-auto-gc")
"""The events that a command of ours can cause. A hook that is defined in config does not heed `core.hooksPath`."""
_HOOKLESS = {
    *("rev-parse", "rev-list", "cat-file", "config", "for-each-ref", "symbolic-ref", "merge-base", "log", "remote"),
    *("var", "ls-tree", "ls-files", "diff-tree", "grep"),
}
_SETTINGS = (
    "core.hooksPath=/dev/null",
    *(f"hook.{event}.enabled=false" for event in _HOOKS),
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.quotePath=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
    "log.showSignature=false",
)
FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--")
REMOTE_TIMEOUT = 300.0
"""Seconds, for a command that talks to a remote."""
_INHERITED = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_ASKPASS", "GIT_EXEC_PATH")
_WORKSPACES_CONFIG = re.compile(r"\.state/git/[^/]+$")
"""An attempt's MCP server inherits its name, and the agent can write it."""
_FIXED_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}


def make_git_environment(*, for_remote: bool = False) -> dict[str, str]:
    """Return the environment for git, without inherited variables that could redirect it.

    Only a git that talks to a remote keeps a forge's token, which the owner's credential helper may read.
    """
    kept = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
    if _WORKSPACES_CONFIG.search(kept.get("GIT_CONFIG_GLOBAL", "")):
        del kept["GIT_CONFIG_GLOBAL"]
    return {k: v for k, v in kept.items() if for_remote or k not in FORGE_TOKENS} | _FIXED_VARIABLES


@cache
def _find_git(search_path: str) -> str:
    """Return git's path. It is found once, since every thread waits while a child searches."""
    if not (found := shutil.which("git", path=search_path)):
        raise Broken("git.missing", "git is not on PATH.", "install git 2.39 or later")
    return str(Path(found).absolute())


def execute(
    argv: list[str],
    cwd: Path,
    env: dict[str, str],
    stdin: bytes = b"",
    locks: Sequence[Lock] = (),
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a git command line, which inherits `locks`, and return its result.

    It has a session of its own, so that Ctrl-C reaches only the harness and no git is left half done.
    """
    held, pipe = [lock.descriptor for lock in locks], subprocess.PIPE
    git = subprocess.Popen(
        argv,
        executable=_find_git(env.get("PATH", os.defpath)),
        cwd=cwd,
        env=env,
        stdin=pipe,
        stdout=pipe,
        stderr=pipe,
        start_new_session=True,
        pass_fds=held,
    )
    with git:
        try:
            stdout, stderr = git.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            os.killpg(git.pid, signal.SIGTERM)
            stdout, stderr = b"", f"no answer in {timeout:g}s".encode()
    return subprocess.CompletedProcess(argv, git.returncode, stdout, stderr)


@cache
def read_git_version() -> tuple[int, ...]:
    output = decode_output(execute(["git", "version"], Path("/"), make_git_environment()).stdout)
    return tuple(int(part) for part in re.findall(r"\d+", output)[:3])


def decode_output(data: bytes) -> str:
    """Decode git's output, escaping any bytes that are not UTF-8."""
    return data.decode(errors="backslashreplace")


def split_names(data: bytes) -> list[str]:
    """Return the names in git's `-z` output."""
    return [decode_output(name) for name in data.split(b"\0") if name]


def join_names(names: Iterable[bytes]) -> bytes:
    """Return the names as git's `-z` input."""
    return b"".join(name + b"\0" for name in names)


def join_lines(lines: Iterable[str]) -> bytes:
    """Return the lines as git's `--stdin` input."""
    return "".join(f"{line}\n" for line in lines).encode()


def make_config_options(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def make_git_error(args: Sequence[str], result: subprocess.CompletedProcess[bytes]) -> Broken:
    return Broken(
        "git.failed",
        f"git {_find_subcommand(args)} failed: {summarize_stderr(result.stderr).rstrip('.')}.",
        "harness doctor",
    )


def _find_subcommand(args: Sequence[str]) -> str:
    return next((arg for arg in args if not arg.startswith("-") and "=" not in arg), "")


def summarize_stderr(stderr: bytes) -> str:
    """Return git's error on one line. A reftable's lock is named, since git names every lock but that."""
    named = "cannot lock references: 'reftable/tables.list.lock': File exists"
    return one_line(decode_output(stderr).replace("cannot lock references", named), 500)


@dataclass(frozen=True)
class Git:
    """A way to run git on one git folder, with an optional work tree and index."""

    git_dir: Path
    work_tree: Path | None = None
    index: Path | None = None
    locks: tuple[Lock, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()

    def holding(self, *locks: Lock) -> "Git":
        """Return a copy whose commands inherit these locks.

        A git outlives a killed controller. Holding the lock itself, it cannot meet the next controller's git.
        """
        return replace(self, locks=(*self.locks, *locks))

    def argv(self, *args: str) -> list[str]:
        """Return the full command line, with the folders named and hooks switched off."""
        places = [f"--git-dir={self.git_dir}", *([f"--work-tree={self.work_tree}"] if self.work_tree else [])]
        settings = (*_SETTINGS, *(() if args and _find_subcommand(args) in _HOOKLESS else self._disable_named_hooks()))
        return ["git", *places, *make_config_options(*settings), *args]

    def _disable_named_hooks(self) -> list[str]:
        """Return settings that switch off each configured hook by name.

        Git 2.54 has hooks in config, but no switch for a whole event.
        """
        if read_git_version()[:2] != (2, 54):
            return []
        keys = Git(self.git_dir).attempt("config", "-z", "--name-only", "--get-regexp", r"^hook\..*\.event$").stdout
        return [f"{key.removesuffix('.event')}.enabled=false" for key in split_names(keys)]

    def attempt(
        self, *args: str, stdin: bytes = b"", timeout: float | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and return its result, even if it fails. A `timeout` marks a command that talks to a remote."""
        env = make_git_environment(for_remote=timeout is not None) | dict(self.variables)
        if self.index:
            env["GIT_INDEX_FILE"] = str(self.index)
        return execute(self.argv(*args), self.work_tree or self.git_dir, env, stdin, self.locks, timeout)

    def run(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> bytes:
        """Run git and return its output, or raise if its exit code is not in `ok`."""
        result = self.attempt(*args, stdin=stdin)
        if result.returncode not in ok:
            raise make_git_error(args, result)
        return result.stdout

    def text(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
        return decode_output(self.run(*args, stdin=stdin, ok=ok)).strip()

    def sha(self, *args: str, stdin: bytes = b"") -> Sha:
        return Sha(self.text(*args, stdin=stdin))

    def records(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> list[bytes]:
        """Run a command that has `-z`, and return its records undecoded."""
        return self.run(*args, stdin=stdin, ok=ok).split(b"\0")[:-1]

    def read_objects(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yield the content of each of these objects, which must exist."""
        output = io.BytesIO(self.run("cat-file", "--batch", stdin=join_lines(names)))
        for _ in names:
            yield output.read(int(output.readline().split()[-1]) + 1)[:-1]

    def find(self, revision: str) -> Sha | None:
        """Return the object that a revision names, or None."""
        return Sha(self.text("rev-parse", "--verify", "--quiet", "--end-of-options", revision, ok=(0, 1, 128))) or None
