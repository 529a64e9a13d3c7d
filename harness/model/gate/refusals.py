"""Finds, in a failed command's output, the signs of what it lacked, or what a sandbox refused it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_RIGHTS = (
    r"(docker|podman)\.sock|docker daemon|valid Docker environment|container runtime strategy|connect to podman"
    r'|"no new privileges" flag|\b(su|runuser): .*(not permitted|authentication failure)'
    r"|invalid cross-device link|EXDEV"
)
_NETWORK = (
    r"network is (unreachable|down)|connection refused|actively refused|could(n't| not) (connect|resolve)"
    r"|failed to (connect|download|fetch|lookup|establish)|name (or service not known|resolution)|no such host"
    r"|unknown ?host|dial (tcp|udp)|dns error|getaddrinfo|ENETUNREACH|ECONNREFUSED|EAI_AGAIN|ENOTFOUND"
    r"|could not transfer|fetch failed|connection ?error|offline mode|--offline"
)
_WRITE = r"read-only file ?system|EROFS"
_DENIED = r"permission denied|EACCES"
_READ = rf"no such file|not found|ENOENT|{_DENIED}|can(not|'t) (open|find|access|cd|read)|does not exist"
_NO_MODULE = r"No module named|Cannot find (?:module|package)|cannot load such file(?: --)?"
_NO_PROGRAM = r"(?m)sh: (?:(?:line )?\d+: )?([^\s:]+): (?:command )?not found$"
_CONNECTION = r"connect|ECONNREFUSED|socket|dial unix"
_FOLDER = r"mkdir|makedirs|create (a )?(\w+ )?(dir|folder)"
_PATH = r"""["'‘`](/[^"'’`\n]+)["'’`]|(?<![\w/.~])(/[^\s"'’`:,;()\[\]<>]+)"""  # noqa: RUF001
_LINES = 400


@dataclass(frozen=True)
class Mention:
    """A path in a line that says that it could not be written, or could not be found or read."""

    path: str
    is_write: bool
    is_folder: bool


def needs_more_rights(output: str) -> bool:
    """Tell whether the command wanted what only `sandbox = false` gives.

    That is Docker, another user, or one mount for all files.
    """
    return bool(re.search(_RIGHTS, output, re.IGNORECASE))


def needs_network(output: str) -> bool:
    return bool(re.search(_NETWORK, output, re.IGNORECASE))


def may_need_write(output: str) -> bool:
    """Tell whether a vendor's sandbox seems to have refused a write. Unlike ours, it may just deny permission."""
    return bool(re.search(f"{_WRITE}|{_DENIED}", output, re.IGNORECASE)) and not needs_more_rights(output)


def lacks_module(output: str) -> bool:
    return bool(re.search(_NO_MODULE, output))


def find_missing_package(output: str) -> str | None:
    """Return the module that could not be loaded, unless it was asked for by its path."""
    found = re.search(rf"""(?:{_NO_MODULE}) ['"]?([\w@][^\s'"]*)""", output)
    return found[1] if found else None


def find_missing_program(output: str) -> str | None:
    """Return the program that a shell could not find, or None."""
    found = re.search(_NO_PROGRAM, output)
    return found[1] if found else None


def find_mentions(output: str) -> Iterator[Mention]:
    """Yield the paths that the output says could not be written or read, last first.

    A program names itself before what it tried, and ends with what stopped it.
    """
    for line in _list_last_lines(output):
        if (is_write := bool(re.search(_WRITE, line, re.IGNORECASE))) or re.search(_READ, line, re.IGNORECASE):
            is_folder = bool(re.search(_FOLDER, line, re.IGNORECASE))
            paths = _find_paths(line)
            yield from (Mention(path, is_write, is_folder) for path in reversed(paths[-1:] if is_write else paths))


def find_socket_paths(output: str) -> Iterator[str]:
    """Yield the paths in the lines that speak of a connection, last first. Any of them may be a Unix socket."""
    for line in _list_last_lines(output):
        if re.search(_CONNECTION, line, re.IGNORECASE):
            yield from _find_paths(line.replace("unix://", " "))


def _list_last_lines(output: str) -> list[str]:
    return [line[:2000] for line in reversed(output.splitlines()[-_LINES:])]


def _find_paths(line: str) -> list[str]:
    return [quoted or bare.rstrip(".") for quoted, bare in re.findall(_PATH, line) if "\0" not in line]
