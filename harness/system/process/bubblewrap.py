"""Builds the bubblewrap command that holds another to an `Access`, and hides the machine's other processes."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from harness.system.process.access import Access
from harness.system.process.job import Confinement, Job

STARTED = b"\0"
"""Written to stderr from inside the sandbox, just before the command starts. Until it comes, nothing has run."""
MAX_STARTS = 15
_ISOLATION = ("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_AS_ROOT = ("--cap-add", "CAP_SETFCAP")
"""Root needs this to make a user namespace, as any other user can without it."""
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_BY_SHELL = ("/bin/sh", "-c", 'exec "$@"', "sh")
"""So that a missing program exits 127, and is not taken for a failure of bubblewrap's."""
_BY_MARKING_SHELL = ("/bin/sh", "-c", r'printf "\0" >&2; exec "$@"', "sh")
"""The same, but it first writes `STARTED`."""
_PRIVATE_TMP = Path("/tmp")
"""Where this is hidden, each command has an empty one that it can write."""
_MAX_ENTRIES = 400
"""In a folder that is remade. Each is a mount, and bubblewrap takes longer for each than for the last."""

Mount = tuple[Path, list[str]]


def make_command(job: Job, *, marks_start: bool = True) -> list[str]:
    """Return the arguments that start a job: in its sandbox if it has one, and through its client if it has one."""
    argv = wrap(job.argv, job.cwd, job.confinement, marks_start=marks_start) if job.confinement else job.argv
    return [*job.client, *argv]


def wrap(argv: Sequence[str], cwd: str, confinement: Confinement, *, marks_start: bool = True) -> list[str]:
    """Return the arguments that run `argv` in the sandbox, and write `STARTED` to stderr once that is set up.

    They name the machine's sockets and hidden folders as they are now, and bubblewrap fails if one has gone by then.
    So where `STARTED` does not come, call this again, up to `MAX_STARTS` times in all.
    """
    access, remade = confinement.access, _find_folders_to_remake(confinement.access)
    overlaid = filter(os.path.isdir, confinement.overlaid)
    mounts = [mount for folder in remade for mount in _remake(folder, access, remade)]
    mounts += [(folder, ["--overlay-src", str(folder), "--tmp-overlay", str(folder)]) for folder in overlaid]
    mounts += _mount_rules(access, remade)
    mounts += [(path, _mask(path)) for path in _find_sockets(access)]
    mounts += _repeat_mounts(mounts, *access.alias) if access.alias else []
    args = [word for _, mount in sorted(mounts, key=lambda each: len(each[0].parts)) for word in mount]
    # Last, since mounts inside a hidden folder need their places made in it.
    emptied = (path for path, mount in mounts if mount[0] == "--tmpfs" and path not in (*remade, _PRIVATE_TMP))
    args += [word for path in emptied for word in ("--remount-ro", str(path))]
    args += [] if confinement.has_network or confinement.loopback else ["--unshare-net"]
    args += _AS_ROOT if os.getuid() == 0 else ()
    cwd = str(access.alias[1]) if access.alias and Path(cwd) == access.alias[0] else cwd
    args += ["--chdir", cwd, "--", *(_BY_MARKING_SHELL if marks_start else _BY_SHELL), *argv]
    wrapped = [_find_program("bwrap"), *_ISOLATION, *_SYSTEM, *args]
    return _join_network(confinement.loopback, wrapped) if confinement.loopback else wrapped


def defer_loader_variables(env: Mapping[str, str], argv: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Set them inside the sandbox only. With `LD_LIBRARY_PATH=lib`, bubblewrap itself would load a candidate's code."""
    deferred = {name: value for name, value in env.items() if name.startswith("LD_")}
    setting = ["/usr/bin/env", *map("=".join, deferred.items()), *_BY_SHELL] if deferred else []
    return {name: value for name, value in env.items() if name not in deferred}, [*setting, *argv]


def suggest_variables() -> dict[str, str]:
    """Return the variables that tools need in the sandbox. There root cannot give files away, as its `tar` would."""
    return {"TAR_OPTIONS": "--no-same-owner"} if os.getuid() == 0 else {}


def wrap_network_only(argv: Sequence[str]) -> list[str]:
    """Return the arguments that run a program of ours with a new, private loopback, which others can then join."""
    return [_find_program("bwrap"), "--unshare-user-try", "--unshare-net", "--dev-bind", "/", "/", "--", *argv]


def _join_network(pid: int, argv: Sequence[str]) -> list[str]:
    """Return the arguments that run `argv` on the loopback of a process that `wrap_network_only` started."""
    shares_users = os.path.realpath(f"/proc/{pid}/ns/user").endswith(str(Path("/proc/self/ns/user").readlink()))
    users = [] if shares_users else ["--user", "--preserve-credentials"]
    return [_find_program("nsenter"), "--target", str(pid), "--net", *users, "--", *argv]


def blocks_socket(access: Access, path: Path) -> bool:
    """Tell whether this resolved path is a socket that a command in the sandbox cannot connect to."""
    is_out_of_reach = access.find_level(path) == "hidden" or access.find_rule(path) in (None, _resolve_home())
    return is_out_of_reach and _read_file_type(path) == stat.S_IFSOCK


def find_overlays(access: Access) -> list[Path]:
    """Find the read-only folders in which a program may keep its state: those of the home whose names have a dot."""
    home, remade = _resolve_home(), _find_folders_to_remake(access)
    entries = (each for folder in remade for each in folder.iterdir() if each not in (*remade, *access.levels))
    states = (each for each in entries if each.relative_to(home).parts[0].startswith("."))
    return [each for each in states if _read_file_type(each) == stat.S_IFDIR]


@cache
def _find_program(name: str) -> str:
    return str(Path(shutil.which(name) or f"/usr/bin/{name}").absolute())


def _resolve_home() -> Path:
    return Path(os.path.realpath(Path.home()))


def _find_folders_to_remake(access: Access) -> set[Path]:
    """Find the home, and its folders that hold a hidden file. Each is made anew in memory, with its other entries.

    So a hidden file is absent, which every tool takes well, where many fail on one that is empty or unreadable.
    And a tool that keeps notes at the top of the home can write them.
    """
    home = _resolve_home()
    files = (path for path in access.hidden if _read_file_type(path) not in (None, stat.S_IFDIR))
    folders = {home, *(path.parent for path in files if path.parent.is_relative_to(home))} - {Path("/")}
    return {each for each in folders if access.find_level(each) == "readable" and _is_small_folder(each)}


def _is_small_folder(path: Path) -> bool:
    try:
        return len(os.listdir(path)) <= _MAX_ENTRIES  # noqa: PTH208
    except OSError:
        return False


def _remake(folder: Path, access: Access, remade: set[Path]) -> Iterator[Mount]:
    """Yield the mounts that rebuild a folder in memory, with the entries that have no rule of their own."""
    yield folder, ["--tmpfs", str(folder)]
    for entry in (each for each in folder.iterdir() if each not in remade and each not in access.levels):
        if (kind := _read_file_type(entry)) == stat.S_IFLNK:
            yield entry, ["--symlink", str(entry.readlink()), str(entry)]
        elif kind in (stat.S_IFDIR, stat.S_IFREG):
            yield entry, ["--ro-bind-try", str(entry), str(entry)]


def _mount_rules(access: Access, remade: set[Path]) -> Iterator[Mount]:
    for path, level in access.levels.items():
        if path in remade or not (kind := _read_file_type(path)):
            continue
        if level != "hidden":
            yield path, ["--bind-try" if level == "writable" else "--ro-bind-try", str(path), str(path)]
        elif kind == stat.S_IFDIR:
            if access.find_level(path.parent) != "hidden" or access.find_rule(path.parent) == _PRIVATE_TMP:
                yield path, ["--tmpfs", str(path)]
        elif access.find_level(path.parent) != "hidden" and path.parent not in remade:
            yield path, _mask(path)
        if level != "writable":
            yield from _pin_parents(path, access)


def _repeat_mounts(mounts: Sequence[Mount], folder: Path, alias: Path) -> list[Mount]:
    """Return the mounts of a folder and of all that is in it, moved to another path."""
    moved = ((alias / path.relative_to(folder), mount) for path, mount in mounts if path.is_relative_to(folder))
    return [(path, [*mount[:-1], str(path)]) for path, mount in moved]


def _pin_parents(path: Path, access: Access) -> Iterator[Mount]:
    """Mount a path's writable parents, which then cannot be renamed to take it away from under its rule."""
    for parent in path.parents:
        if parent in access.levels or access.find_level(parent) != "writable":
            return
        yield parent, ["--bind", str(parent), str(parent)]


def _find_sockets(access: Access) -> set[Path]:
    """Find the sockets of the machine's servers that no rule covers. A read-only mount does not stop a connection."""
    lines: list[bytes] = []
    with suppress(OSError):
        lines = Path("/proc/net/unix").read_bytes().splitlines()
    names = {os.fsdecode(line[line.index(b" /") + 1 :]) for line in lines if b" /" in line}
    paths = (Path(os.path.realpath(name)) for name in names if not name.startswith("/proc/"))
    uncovered = (None, _resolve_home())
    return {path for path in paths if access.find_rule(path) in uncovered and _read_file_type(path) == stat.S_IFSOCK}


def _mask(path: Path) -> list[str]:
    """Make a file read as empty. Under a read-only mount a device cannot be opened, and git fails on that."""
    return ["--dev-bind", "/dev/null", str(path)]


def _read_file_type(path: Path) -> int | None:
    try:
        return stat.S_IFMT(path.lstat().st_mode)
    except OSError:
        return None
