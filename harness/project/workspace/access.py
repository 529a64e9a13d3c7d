"""Decides what a workspace's commands may read and write, whichever sandbox holds them to it."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import harness
from harness.model.config.policy import Sandbox
from harness.project.home import Home
from harness.project.project import Project
from harness.project.workspace import credentials
from harness.system.git.repository import Repository
from harness.system.git.worktrees.settings import list_personal_files, read_settings
from harness.system.process.access import Access

_SHARED = ("/tmp", "/run")
"""They hold other commands' files, and the sockets of servers that would act outside the sandbox on request."""
_SYSTEM_FILES = ("/etc/resolv.conf", "/run/current-system", "/run/opengl-driver")
"""On some systems these are among the shared places."""
_FILE_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".ini", ".conf", ".cfg", ".xml", ".db", ".sqlite", ".log", ".txt")


def decide_access(
    project: Project,
    rules: Sandbox,
    *,
    readable: Iterable[Path] = (),
    writable: Iterable[Path] = (),
    opened: Sequence[str] = (),
    is_set_up: bool = False,
) -> Access:
    """Return what one command may read and write.

    `readable` and `writable` are the workspace's own; `opened` is an agent's `writable`.
    """

    def find_named(places: Iterable[str]) -> list[Path]:
        paths = (Path(os.path.realpath(Path(place).expanduser())) for place in places)
        return [path for path in paths if can_be_opened(project, path)]

    shared, git_configs = _find_shared(), list_personal_files(project.repository)
    _make_missing(find_named((*rules.writable, *opened)), git_configs)
    access = Access.from_rules(
        ("hidden", shared),
        ("hidden", [*credentials.find_stores(), *([] if is_set_up else credentials.find_registry_settings())]),
        ("hidden", filter(os.path.isfile, git_configs)),
        ("hidden", [*find_checkouts(project.repository), project.repository.common_dir]),
        ("readable", find_named(rules.readable)),
        ("writable", find_named(rules.writable)),
        ("hidden", (Path(place).expanduser() for place in rules.hidden)),
        ("writable", find_named(opened)),
        ("hidden", _find_guarded(project)),
        ("writable", writable),
    )
    needed = [each for each in _find_needed_among(shared) if access.find_rule(each) in shared and each not in shared]
    return access.uncover([*needed, *readable])


def _make_missing(writable: Sequence[Path], git_configs: Iterable[Path]) -> None:
    """Make the folders that may be written, and each git config in one, which can be hidden only if it exists.

    Otherwise a candidate could write that config, and harness's own git would obey it.
    """
    for folder in (path for path in writable if not os.path.lexists(path) and path.suffix not in _FILE_SUFFIXES):
        with suppress(PermissionError):  # A team's policy may name a place that only some of its machines have.
            folder.mkdir(parents=True, exist_ok=True)
    for file in (Path(os.path.realpath(each)) for each in git_configs if writable):
        if not os.path.lexists(file) and any(map(file.is_relative_to, writable)):
            with suppress(PermissionError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.touch()


def find_checkouts(repository: Repository) -> Iterator[Path]:
    """Find the owner's checkouts in git's register."""
    yield from filter(None, (repository.main_checkout, repository.here.work_tree))
    if elsewhere := dict(read_settings(repository)).get("core.worktree"):  # As for a submodule.
        yield repository.common_dir / elsewhere
    for link in repository.common_dir.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            yield (link.parent / os.fsdecode(link.read_bytes()).strip()).parent


@cache
def find_own_program() -> tuple[Path, ...]:
    """Find what harness's own programs need, which may be installed in a hidden place."""
    return Path(sys.prefix), Path(sys.base_prefix), Path(harness.__file__).parent


def find_program_files(project: Project, rules: Sandbox, words: Iterable[str]) -> list[Path]:
    """Find the files that an agent's command names, which it needs even in a checkout or a temporary folder.

    In a temporary folder, it may need what is beside them too.
    """
    secret = [*_find_guarded(project), *credentials.find_stores(), *credentials.find_registry_settings()]
    secret += [Path(place).expanduser() for place in rules.hidden]
    named = [Path(part) for word in words for part in (word, *word.split()) if part[:1] == "/" and os.path.isfile(part)]  # noqa: PTH113
    folders = [(file.parents[1] if file.parent.name == "bin" else file.parent).resolve() for file in named]
    shared, checkouts = _find_shared(), [each.resolve() for each in find_checkouts(project.repository)]
    beside = [each for each in folders if set(each.parents) & set(shared) and each not in shared]
    paths = [*(file.resolve() for file in named), *(f for f in beside if not any(map(f.is_relative_to, checkouts)))]
    resolved = {Path(os.path.realpath(each)) for each in secret}
    return [path for path in paths if not _is_within(path, resolved)]


def can_be_opened(project: Project, path: Path) -> bool:
    """Tell whether the policy can give access to this resolved path. It never can to the key or the ledger."""
    return not _is_within(path, {Path(os.path.realpath(each)) for each in _find_guarded(project)})


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    """Tell whether a path is in any of these places. `is_relative_to` takes ten times as long."""
    return any(path.parts[: len(each.parts)] == each.parts for each in places)


def _find_shared() -> list[Path]:
    return [Path(os.path.realpath(each)) for each in (*_SHARED, tempfile.gettempdir())]


def _find_guarded(project: Project) -> Iterator[Path]:
    """Find the key and the ledger. A trial or the demo has a home of its own, beside the owner's."""
    for home in {project.home, Home.from_environment(), Home.by_default()}:
        yield from (home.path, home.key)
    yield from (project.repository.state, *project.ledger.database.private)


def _find_needed_among(shared: Sequence[Path]) -> Iterator[Path]:
    """Find the home, the programs on PATH and the system's files, where they are inside a shared place."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    names = (str(Path.home()), *folders, *(folder.removesuffix("/bin") for folder in folders), *_SYSTEM_FILES)
    paths = (Path(os.path.realpath(name)) for name in dict.fromkeys(names) if name.startswith("/"))
    return (path for path in paths if _is_within(path, shared))
