"""Chooses which of the owner's git settings a workspace gets, and where the commands that they name are run."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.system.git.repository import Repository

Setting = tuple[str, str]

_PERSONAL = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|safe\.directory|protocol\.(.+\.)?allow"
)
_FOR_FILES = re.compile(
    r"core\.(autocrlf|eol|safecrlf|filemode|symlinks|ignorecase|precomposeunicode|checkroundtripencoding|trustctime"
    r"|checkstat|whitespace|abbrev)|filter\..+\.(clean|smudge|process|required)|merge\..+\.(driver|recursive)"
    r"|submodule\..+\.(ignore|update)|lfs\.extension\..+"
)
_FOR_FETCHING = re.compile(r"url\..+\.insteadof|http\.(.+\.)?(proxy|sslcainfo|sslcapath|sslbackend|sslverify|version)")
_LOGIN = re.compile(r"(?i)https?://[^/\s]*@|://[^/\s]*:[^/\s]*@|^[^/\s]*:[^/\s]*@|://\S*\?\S*=")
"""An address with a password. Over HTTP, a user's name alone is often a token."""
_FILTER = re.compile(r"filter\..+\.(clean|smudge|process)")
_LFS = re.compile(r"(\S*/)?git[- ]lfs ")

_cache: dict[Path, tuple[dict[Path, object], list[Setting]]] = {}


def read_settings(repository: Repository) -> list[Setting]:
    """List the git settings in force, in git's order. Git is asked again only when one of their files changes."""
    stamps, settings = _cache.get(repository.common_dir, ({}, []))
    if stamps and all(_read_stamp(file) == stamp for file, stamp in stamps.items()):
        return settings
    usual = (repository.common_dir / "config", Path("~/.gitconfig").expanduser(), _get_config_path("config"))
    stamps = {file: _read_stamp(file) for file in (*usual, *stamps)}
    fields = os.fsdecode(repository.git.run("config", "-z", "--show-origin", "--list")).split("\0")
    settings = [(key, value if has else "true") for key, has, value in (each.partition("\n") for each in fields[1::2])]
    files = {repository.common_dir / origin[5:] for origin in fields[::2] if origin.startswith("file:")}
    _cache[repository.common_dir] = {file: _read_stamp(file) for file in files} | stamps, settings
    return settings


def list_personal_files(repository: Repository) -> list[Path]:
    """List the files outside the repository that the owner's git takes settings from, or would if they existed."""
    included = (value for key, value in read_settings(repository) if re.fullmatch(r"include(if\..+)?\.path", key))
    named = [Path(os.path.expanduser(each)) for each in ("~/.gitconfig", *included)]  # noqa: PTH111
    read = (file for file in _cache[repository.common_dir][0] if file.is_relative_to(Path.home()))
    return [_get_config_path("config"), *filter(Path.is_absolute, named), *read]


def select_personal(settings: Iterable[Setting]) -> list[Setting]:
    """Select what any repository that is made in a workspace gets. No credential helper of the system's is asked."""
    return [*_select_matching(_PERSONAL, settings), ("credential.helper", "")]


def select_for_files(settings: Iterable[Setting]) -> list[Setting]:
    """Select what decides how files are checked out, compared and merged."""
    return _select_matching(_FOR_FILES, settings)


def make_optional(setting: Setting, checkout: Path) -> Setting:
    """Have a filter pass files through if its program is out of sight, as one in the owner's checkout may be."""
    key, command = setting
    program = re.match(r"""["'](/[^"']*)["']|(/\S*)""", command) if key.endswith((".clean", ".smudge")) else None
    if program and Path(path := program[1] or program[2]).is_relative_to(checkout):
        return key, f"test -e {shlex.quote(path)} || exec cat; {command}"
    return setting


def select_for_fetching(settings: Iterable[Setting]) -> list[Setting]:
    """Select what set-up needs in order to reach the owner's mirrors."""
    return _select_matching(_FOR_FETCHING, settings)


def find_global_file(settings: Sequence[Setting], key: str, default: str) -> Path:
    """Find the file of ignore rules or attributes that applies to all of the owner's repositories."""
    named = dict(settings).get(key)
    return _get_config_path(default) if named is None else Path(os.path.expanduser(named))  # noqa: PTH111


def render(settings: Iterable[Setting]) -> bytes:
    """Return the settings as a git config file."""
    lines = []
    for key, value in settings:
        section, _, rest = key.partition(".")
        subsection, has_one, name = rest.rpartition(".")
        lines.append(
            f"[{section}{' ' + quote_value(subsection) if has_one else ''}]\n\t{name} = {quote_value(value)}\n"
        )
    return os.fsencode("".join(lines))


def quote_value(value: object) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", str(value)).replace("\n", "\\n") + '"'


def move_filters(repository: Repository) -> tuple[str, ...]:
    """Make settings under which the owner's filters start in the owner's checkout, and not in a worktree.

    A worktree's `.gitattributes` can select any of them, and a script that one names there is an agent's to rewrite.
    LFS starts in an empty folder: it obeys the `.lfsconfig` that it finds, and takes a file's size from the disk.
    """
    moved = []
    for key, command in dict(read_settings(repository)).items():
        if command and _FILTER.fullmatch(key):
            folder = None if _LFS.match(command) else repository.main_checkout
            if not folder:
                (folder := repository.state / "empty").mkdir(parents=True, exist_ok=True)
            place, index = shlex.quote(str(folder)), shlex.quote(str(repository.here.git_dir / "index"))
            enter = f"cd {place} || exit; export GIT_WORK_TREE={place} GIT_INDEX_FILE={index}; "
            moved.append(f"{key}={enter if key.endswith('.process') else enter.replace('%', '%%')}{command}")
    return tuple(moved)


def _select_matching(pattern: re.Pattern[str], settings: Iterable[Setting]) -> list[Setting]:
    """Select the settings whose keys match, less any that hold a login."""
    return [each for each in settings if pattern.fullmatch(each[0]) and not any(map(_LOGIN.search, each))]


def _get_config_path(name: str) -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", name).expanduser()


def _read_stamp(file: Path) -> object:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size
