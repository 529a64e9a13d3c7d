"""Translates what an agent may read and write into a Codex permission profile.

On Linux, Codex cannot open a path for reading inside one that it denies. But whatever a profile does not list is
absent, so such a folder is hidden by listing all that is around it. What appears there later is then hidden too.
"""

import json
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from harness.agents.adapters.asking import run_briefly
from harness.agents.adapters.inheritance import Table
from harness.agents.adapters.path_lists import list_around, simplify_rules
from harness.model.base.errors import Broken
from harness.system.process.access import Access, Level

_PROFILE = "harness"
_ROOT = Path("/")
_WORDS = {"hidden": "deny", "readable": "read", "writable": "write"}
_MINIMAL = tuple(map(Path, ("/bin", "/sbin", "/usr", "/etc", "/lib", "/lib64", "/nix/store")))
"""What `:minimal` opens. Without it, there is no /bin where that is a link."""
_ITS_OWN = (Path("/proc"), Path("/dev"))


def make_profile(access: Access, *, network: bool) -> Table:
    """Return the settings for a permission profile. On the command line, they outrank `sandbox_mode` in any file."""
    rules = simplify_rules(access)
    base, rules = _unnest(access, rules) if sys.platform == "linux" else (":root", rules)
    if odd := next(filter(_is_pattern, rules), None):  # Codex would refuse to open it, or silently fail to hide it.
        message = f"Codex's sandbox cannot be told of {odd}, which it would take for a pattern."
        raise Broken("agent.no-sandbox", message, "rename it without [ ] * or ?, or set sandbox = false for that agent")
    files = {base: "read"} | {str(path): _WORDS[level] for path, level in rules.items()}
    profile = {"filesystem": files, "network": {"enabled": network}}
    return {"default_permissions": _PROFILE, "permissions": {_PROFILE: profile}}


def as_options(settings: Table) -> list[str]:
    """Return the settings as Codex takes them on its command line."""
    return [word for key, value in settings.items() for word in ("-c", f"{key}={_as_toml(value)}")]


def probe_sandbox(program: Sequence[str], env: Mapping[str, str]) -> str | None:
    """Try a permission profile on this Codex, with no model. Return why it is not enforced, or None if it is."""
    with tempfile.TemporaryDirectory(prefix="harness-") as name:
        top = Path(name).resolve()
        for folder in ("home", "work", "kept"):
            (top / folder).mkdir()
        (top / "kept/file").write_text("kept")
        access = Access(hidden=(top / "kept",), writable=(top / "work",))
        script = "cat ../kept/file; touch made ../made; true"
        argv = [*program, "sandbox", *as_options(make_profile(access, network=False)), "--", "/bin/sh", "-c", script]
        ran = run_briefly(argv, {**env, "CODEX_HOME": str(top / "home")}, top / "work")
        if ran and (b"kept" in ran.stdout or (top / "made").exists()):
            return "it does not keep to a permission profile"
        if not (top / "work/made").exists():
            said = ran.stderr.decode(errors="replace").strip().rpartition("\n")[2] if ran else "it did not run"
            return f"its sandbox does not work ({said})"
    return None


def find_installation(program: str) -> Path:
    """Find what must be readable for Codex to start itself inside its own sandbox."""
    path = Path(os.path.realpath(program))
    if scope := next((folder for folder in path.parents if folder.name == "@openai"), None):
        return scope.parents[3] if scope.parents[2:] and scope.parents[2].name == ".pnpm" else scope
    return path.parent.parent if (path.parent.parent / "codex-package.json").exists() else path


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_toml(key)}={_as_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_as_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def _unnest(access: Access, rules: dict[Path, Level]) -> tuple[str, dict[Path, Level]]:
    """Return the base to start from, and rules of which none is readable directly inside a hidden one."""
    rules = {path: level for path, level in rules.items() if level == "hidden" or path.exists()}

    def find_parent(path: Path) -> Path | None:
        return next((each for each in path.parents if each in rules), None)

    above_readable = {find_parent(path) for path, level in rules.items() if level == "readable"}
    pierced = [
        path for path, level in rules.items() if level == "hidden" and (path in above_readable or _is_pattern(path))
    ]
    # Codex resolves a link at the top, so a home that is behind one cannot be listed by its usual name.
    is_whole = not pierced or Path(*Path.home().parts[:2]).is_symlink()
    always_open = [*([_ROOT] if is_whole else _MINIMAL), *(path for path in rules if rules[path] == "writable")]
    left_out = [path for path in pierced if not any(map(path.is_relative_to, always_open))]

    result: dict[Path, Level] = {}
    for folder in [] if is_whole else [_ROOT, *(path for path in rules if rules[path] == "readable")]:
        for path in list_around(folder, [hole for hole in left_out if hole != folder]):
            result |= {each: "readable" for each in _list_safe(path, access) if not _is_pattern(each)}
    for path, level in rules.items():
        if path not in pierced:
            is_listed_in_parts = level == "readable" and any(hole.is_relative_to(path) for hole in left_out)
            is_absent = level == "hidden" and not any(each in result or each in always_open for each in path.parents)
            result |= {} if is_listed_in_parts or is_absent else {path: level}
        elif path not in left_out:
            result |= dict.fromkeys(_list_beside(path, [each for each in rules if find_parent(each) == path]), "hidden")
    return ":root" if is_whole else ":minimal", result


def _list_safe(path: Path, access: Access) -> list[Path]:
    """List what may be opened of a path. Codex mounts a link's target in its place, with all that is inside."""
    target = Path(os.path.realpath(path))
    if any(map(target.is_relative_to, _ITS_OWN)) or not (os.path.isdir(target) or os.path.isfile(target)):  # noqa: PTH112, PTH113
        return []
    if target == path:
        return [path] if access.find_level(path) == "readable" else []
    if access.find_level(target) != "readable" and target not in access.writable:
        return []
    parts = list_around(target, [*access.hidden, *_ITS_OWN])
    return [path / part.relative_to(target) for part in parts if not os.path.islink(part)]  # noqa: PTH114


def _list_beside(folder: Path, exceptions: list[Path]) -> Iterator[Path]:
    """List all that a folder now holds, less the exceptions. A link is judged where it leads."""
    for path in folder.iterdir() if folder.is_dir() else ():
        if path in exceptions or path.is_symlink():
            continue
        is_on_the_way = any(each.is_relative_to(path) for each in exceptions)
        yield from _list_beside(path, exceptions) if is_on_the_way else [path]


def _is_pattern(path: Path) -> bool:
    return not set(str(path)).isdisjoint("[]*?")
