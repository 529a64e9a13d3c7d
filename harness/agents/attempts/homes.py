"""Makes and clears the homes of the agents that have their own, so that no attempt sees another's or the owner's.

A builder's home is its task's, and keeps its session from one attempt to the next. Any other lasts for one attempt.
Whatever is in a home after an attempt was the agent's to write, and so no link in it is followed.
"""

import json
import os
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.agents.adapters.acp.profile import find_credentials
from harness.agents.adapters.inheritance import LoginFile
from harness.agents.adapters.protocol import Invocation
from harness.model.base.ids import TaskId
from harness.model.records.work import Operation
from harness.project.project import Project
from harness.system.process.files import remove, write_atomically
from harness.system.process.lock import Lock

_TOOLCHAINS = (
    *(".asdf", ".tool-versions", ".config/mise", ".local/share/mise", ".local/state/mise", ".proto", ".sdkman"),
    *(".pyenv", ".local/bin", ".local/lib", ".local/share/uv", ".nvm", ".nodenv", ".volta", ".bun", ".rbenv"),
    *(".cargo", ".rustup", ".ghcup", ".opam", ".dotnet", "go", ".cache/ms-playwright", ".cache/opencode/bin"),
)
"""Where tools that go by `$HOME` find what is installed."""
_TOKENS = ("access", "refresh", "expires", "access_token", "refresh_token", "expiry_date")
_LARGEST_LOGIN = 2**20
_EARLY_RENEWAL = 600
"""Seconds before a token ends at which a program may renew it."""


def find_home(project: Project, attempt: Operation) -> Path:
    return find_builders_home(project, attempt.tasks[0]) if attempt.kind == "build" else name_home(project, attempt.id)


def find_builders_home(project: Project, task: TaskId) -> Path:
    return name_home(project, f"task-{task}")


def name_home(project: Project, name: str) -> Path:
    return project.folder / "homes" / name / "home"


def fill(home: Path, invocation: Invocation, logins: Sequence[LoginFile], linked: Iterable[str], *, keep: bool) -> None:
    """Put the settings and the login in a home, with links to the owner's toolchains and to the `linked` places.

    Unless `keep` is set, it is emptied first.
    """
    if not keep:
        remove(home.parent)
    home.parent.mkdir(0o700, parents=True, exist_ok=True)
    files = invocation.files | {home / login.place: login.text for login in logins}
    given = {"files": list(map(str, files)), "logins": {login.place: str(login.source) for login in logins}}
    write_atomically(home.with_name("given.json"), json.dumps(given).encode())
    for folder in invocation.folders:
        _make_folder(folder, home)
    for path, content in files.items():
        _make_folder(path.parent, home)
        remove(path)
        write_atomically(path, content.encode())
    for name in (*_TOOLCHAINS, *(place[2:] for place in linked if place.startswith("~/"))):
        source, link = Path.home() / name, Path(os.path.normpath(home / name))
        if source.exists() and not os.path.lexists(link) and link.is_relative_to(home) and link.resolve() == link:
            with suppress(FileExistsError, NotADirectoryError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(source)


def _make_folder(folder: Path, home: Path) -> None:
    """Make a real folder, in place of whatever else is at its path or above it in the home."""
    for each in (each for each in (*reversed(folder.parents), folder) if each.is_relative_to(home)):
        if each.is_symlink() or not each.is_dir():
            remove(each)
            each.mkdir()


def clear(project: Project, home: Path, *, keep: bool) -> None:
    """Take the settings and the login out of a home whose agent has ended, and unless `keep` is set, remove it."""
    with suppress(FileNotFoundError):
        given = json.loads(home.with_name("given.json").read_bytes())
        for place, source in given["logins"].items():
            _return_renewed_login(project, home / place, Path(source))
        for path in (path for path in map(Path, given["files"]) if path.parent.resolve() == path.parent):
            remove(path)
    if not keep:
        remove(home.parent)


def _return_renewed_login(project: Project, copy: Path, source: Path) -> None:
    """Give the owner the tokens that the agent was issued, where its provider has voided the owner's in exchange."""
    if copy.resolve() != copy or not copy.is_file() or copy.stat().st_size > _LARGEST_LOGIN:
        return
    with Lock.wait_for(project.home.locks / "logins"), suppress(FileNotFoundError, ValueError, RecursionError):
        renewed, owners = json.loads(copy.read_bytes()), json.loads(source.read_bytes())
        project.ledger.secrets.learn(dict(find_credentials(renewed, source.name)))
        if (merged := take_newer_tokens(owners, renewed, time.time())) != owners:
            write_atomically(source.resolve(), json.dumps(merged, indent=2).encode(), durable=True)


def take_newer_tokens(owners: Any, renewed: Any, now: float) -> Any:
    """Return a login with the other's tokens wherever its own were due and have been exchanged. Nothing is added."""
    if not (isinstance(owners, dict) and isinstance(renewed, dict)):
        return owners
    tokens = {key: renewed[key] for key in _TOKENS if key in owners and type(renewed.get(key)) is type(owners[key])}
    ends = [key for key in ("expires", "expiry_date") if isinstance(tokens.get(key), int)]
    was_due = any(owners[key] < min(tokens[key], 1000 * (now + _EARLY_RENEWAL)) for key in ends)
    if was_due and any(tokens[key] != owners[key] for key in ("refresh", "refresh_token") if key in tokens):
        return owners | {key: value for key, value in tokens.items() if isinstance(value, str | int)}
    return {key: take_newer_tokens(value, renewed.get(key), now) for key, value in owners.items()}


def remove_unused(project: Project, tasks: Collection[TaskId], running: Collection[Operation], before: float) -> None:
    """Remove the homes that were last used before that time, except those of these tasks and attempts."""
    kept = {*(find_builders_home(project, task) for task in tasks), *(find_home(project, each) for each in running)}
    for home in (project.folder / "homes").glob("*/home"):
        if home not in kept and home.parent.stat().st_mtime < before:
            remove(home.parent)
