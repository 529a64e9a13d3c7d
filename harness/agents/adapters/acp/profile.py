"""Defines what harness must know of one ACP program beyond the protocol: its login, its settings and its flags."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.agents.adapters.inheritance import Inheritance, LoginFile, Table, read_table, select_variables
from harness.agents.adapters.protocol import Call
from harness.model.config.policy import Agent

_SECRET_KEYS = ("key", "apikey", "token", "access", "refresh", "access_token", "refresh_token", "id_token")


@dataclass(frozen=True)
class Setup:
    """How a program is set up for one call."""

    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """Its settings, by their path in its home."""
    model: str | None = None
    """The model to choose through the protocol, where no flag has."""


class Profile:
    """One program's particulars. The defaults suit a program of which harness knows nothing."""

    protocol_flags: tuple[str, ...] = ()
    """They make it speak the protocol, and not open its own screen."""
    resume_flag: str | None = None
    """With a session's id, it opens that session on its own screen."""
    folders: tuple[str, ...] = ()
    """Those of its home in which it keeps its settings and sessions."""
    read_only: tuple[str, ...] = ()
    """Those of its home that it must not write."""
    project_settings: tuple[str, ...] = ()
    """The paths at the top of a project from which it would run hooks, plugins or servers."""
    forgets_cancelled_turn = False
    """Cancelling takes the whole turn out of its session, so it is killed instead."""
    server_delay = 0.0
    """Seconds to wait before the prompt, if it starts MCP servers in the background and does not say when it has."""

    def inherit(self, name: str, agent: Agent, given: Mapping[str, str]) -> Inheritance:
        """Find the owner's provider and login for this program."""
        return Inheritance(agent.args)

    def set_up(self, call: Call, home: Path) -> Setup:
        return Setup(model=call.agent.model)

    def read_records(self, home: Path) -> Table:
        """Return what the program's own records say that the protocol does not: its `usage` and its last `status`."""
        return {}


def read_settings(path: Path) -> Table:
    """Read a settings file of the owner's, which may have comments."""
    return read_table(path, _parse_with_comments)


def _parse_with_comments(text: str) -> Any:
    import json5  # Few runs have such an agent.

    return next(iter(json5.loads(f"[{text}\n]")), {})  # In a list, a file of comments alone is valid too.


def fill_in(settings: Table, reference: str, variables: Mapping[str, str]) -> Any:
    """Return the settings with a variable's value in place of each match of `reference`, whose group names it."""
    text = json.dumps(settings)
    return json.loads(re.sub(reference, lambda found: json.dumps(variables.get(found[1], ""))[1:-1], text))


def is_redirected(agent: Agent, given: Mapping[str, str]) -> bool:
    """Tell whether the policy sends the agent to an address of its own, which must not get the owner's credentials."""
    addresses = select_variables(given, ["*_BASE_URL"])
    differs = any(os.environ.get(name) != value for name, value in addresses.items())
    return (bool(agent.url) or differs) and agent.billing != "subscription"


def take_variables(inheritance: Inheritance, variables: Mapping[str, object], given: Mapping[str, str]) -> None:
    """Pass on those of the owner's variables that the agent has not been given already."""
    taken = {*given, *inheritance.env}
    inheritance.pass_on({name: str(value) for name, value in variables.items() if name not in taken})


def take_login(inheritance: Inheritance, source: Path, place: str, content: Table) -> None:
    """Give the agent this content of a login file, at that place in its home."""
    if content:
        inheritance.logins.append(LoginFile(source, place, json.dumps(content)))
        inheritance.secrets |= dict(find_credentials(content, source.name))


def find_credentials(settings: object, name: str) -> Iterator[tuple[str, str]]:
    """Yield each key or token at any depth of some settings, with the name to show in its place."""
    match settings:
        case dict():
            for key, value in settings.items():
                if not isinstance(value, str):
                    yield from find_credentials(value, name)
                elif key.lower() in _SECRET_KEYS or key.lower().endswith(("authorization", "-key", "-token")):
                    yield from [(token, name)] if len(token := value.rpartition(" ")[2]) >= 12 else []
        case list():
            yield from (pair for each in settings for pair in find_credentials(each, name))
