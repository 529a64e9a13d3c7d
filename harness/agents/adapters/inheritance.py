"""Describes what an agent takes from the owner's set-up of its vendor's program, and helps to read that set-up."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from harness.model.base.env_files import parse_env_file
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.secrets import find_secrets
from harness.model.base.text import listing
from harness.model.config.policy import Agent

Table = dict[str, Any]
T = TypeVar("T")
AWS_VARIABLES = ("AWS_*",)


@dataclass(frozen=True)
class LoginFile:
    """What an agent's own home gets of a file that holds the owner's login."""

    source: Path
    place: str
    """Its path in that home."""
    text: str


@dataclass
class Inheritance:
    """The provider and the login, with the servers, hooks and plugins that the policy names."""

    args: tuple[str, ...] = ()
    """The agent's `args`, less those that have been folded into `settings`."""
    settings: Table = field(default_factory=dict)
    """In the vendor's own terms."""
    servers: Table = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    private: set[str] = field(default_factory=set)
    """The variables that its shell must not see."""
    secrets: dict[str, str] = field(default_factory=dict)
    """Each value that must be redacted, with its name."""
    provider: str | None = None
    """Its name, unless it is the vendor itself."""
    needs: tuple[str, ...] | None = None
    """The variables that the provider needs, if it has no use for the vendor's login."""
    home: Path | None = None
    """The vendor's folder, which holds the login."""
    files: list[Path] = field(default_factory=list)
    """Other files of settings, which may hold a login too."""
    helpers: dict[str, str] = field(default_factory=dict)
    """The commands that fetch a credential, by their setting. They start in the owner's home."""
    logins: list[LoginFile] = field(default_factory=list)
    is_subscription: bool = False
    """The settings alone show that it is one."""

    def pass_on(self, variables: Mapping[str, str]) -> None:
        """Give these variables to the vendor's program, and hide them from its shell."""
        self.env |= variables
        self.private |= set(variables)
        self.note_secrets(variables)

    def note_secrets(self, values: Mapping[str, str]) -> None:
        """Learn the secrets among variables or headers. A header's value may begin with a scheme."""
        pairs = [(name, str(value)) for name, value in values.items()]
        lines = (line for name, value in pairs if name.endswith("_HEADERS") for line in value.splitlines())
        pairs += [(name, value.strip()) for name, _, value in (line.partition(":") for line in lines)]
        self.secrets |= find_secrets(pairs)
        credentials = ((name, value.rpartition(" ")[2]) for name, value in pairs if "authorization" in name.lower())
        self.secrets |= {value: name for name, value in credentials if len(value) >= 8}

    def stow(self, value: str) -> str:
        """Put a value in a variable of its own, to keep it off every command line. Return the variable's name."""
        name = f"HARNESS_OWNERS_{len(self.env)}"
        self.pass_on({name: value})
        return name


def select_variables(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    wanted = tuple(patterns)
    return {name: value for name, value in variables.items() if any(fnmatchcase(name, each) for each in wanted)}


def pick_named(agent: str, key: str, names: Sequence[str], known: Mapping[str, T], source: object) -> dict[str, T]:
    """Return the owner's servers, hooks or plugins that the policy names. Raise if the owner lacks one."""
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known, f"it has {listing(known) or 'none'}: add it there, or remove the name")
            raise BadInput("agent.unknown-name", f'agents.{agent}.{key}: "{name}" is not in {source}.', hint)
    return {name: known[name] for name in names}


def require_own_key(name: str, agent: Agent, given: Mapping[str, str], keys: Sequence[str]) -> None:
    """Raise if an address that the policy chose has no key, since the vendor's program would send it the login."""
    if agent.billing != "subscription" and not any(map(given.get, keys)):
        message = f"agents.{name} names a provider but is given no key for it, so your own login would be sent there."
        hint = f'export {keys[0]} and name it in pass_env, or set billing = "subscription" if it is to have your login'
        raise BadInput("agent.no-key", message, hint)


def script_from_home(command: str, variables: Mapping[str, str] | None = None) -> str:
    """Make a command of the owner's start in their home. In a worktree, `./x` or `npx x` would be a candidate's."""
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in (variables or {}).items())
    return f"cd {shlex.quote(str(Path.home()))} || exit\n{exports}{command}"


def split_option(args: Sequence[str], *names: str) -> tuple[list[str], tuple[str, ...]]:
    """Return the values that an option has among these arguments, and the other arguments."""
    values, others, words = [], [], iter(args)
    for word in words:
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else next(words, ""))
        elif word[:2] in names:
            values.append(word[2:])
        else:
            others.append(word)
    return values, tuple(others)


def merge_tables(*tables: Mapping[str, Any], join_lists: bool = False) -> Table:
    """Merge tables at every depth, with later ones overriding earlier ones."""
    merged: Table = {}
    for key, value in (pair for table in tables for pair in table.items()):
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = merge_tables(merged[key], value, join_lists=join_lists)
        elif join_lists and isinstance(value, list) and isinstance(merged.get(key), list):
            merged[key] = [*merged[key], *value]
        else:
            merged[key] = value
    return merged


def table_at(table: Mapping[str, Any], *keys: str) -> Table:
    """Return the table under these keys, which is empty if anything else is there."""
    for key in keys:
        table = found if isinstance(found := table.get(key), dict) else {}
    return dict(table)


def read_variables(path: Path, patterns: Iterable[str]) -> dict[str, str]:
    """Read the matching variables from a `.env` file of the owner's. A folder of that name has none."""
    return {} if os.path.isdir(path) else select_variables(read_table(path, _parse_variables), patterns)  # noqa: PTH112


def _parse_variables(text: str) -> dict[str, str]:
    return {name: value for name, value in dict(parse_env_file(text.replace("\r\n", "\n"))).items() if value}


def read_table(path: Path, parse: Callable[[str], Any]) -> Table:
    """Read one of the owner's files, which may be absent. The result is shared, and must not be changed."""
    try:
        status = path.stat()
        return _read_table(path, parse, (status.st_mtime_ns, status.st_size))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise _unreadable_error(path, error.strerror) from error


@lru_cache(maxsize=32)
def _read_table(path: Path, parse: Callable[[str], Any], _version: object) -> Table:
    return parse_table(path.read_bytes(), parse, path)


def parse_table(data: bytes, parse: Callable[[str], Any], source: object) -> Table:
    """Parse a settings file, and raise if it is malformed.

    It may name a provider, so going on without it could use the wrong account.
    """
    try:
        table = parse(text) if (text := data.decode("utf-8-sig")).strip() else {}
    except ValueError as error:
        raise _unreadable_error(source, error) from error
    if not isinstance(table, dict):
        raise _unreadable_error(source, "it is not a table of settings")
    return table


def _unreadable_error(source: object, why: object) -> BadInput:
    message = f"cannot read {source}, which may say what provider to use: {why}."
    return BadInput("agent.bad-settings", message, "correct that file")
