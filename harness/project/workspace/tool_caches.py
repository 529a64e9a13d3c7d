"""Points tools at the workspace's own cache folders. What a candidate left in the owner's would later run as theirs.

`cache` is for every command. `downloads` is for set-up alone, since a tool's record of its requests can hold the
password that it sent. A candidate can write both, so nothing here follows a link that it finds in them.
"""

import os
import re
import shlex
import shutil
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import tomlkit

from harness.project.workspace.credentials import has_password
from harness.system.git.worktrees.worktree import Worktree
from harness.system.process.files import remove, write_atomically

FOLDERS = ("cache", "downloads")
"""In a worktree's state folder."""

_IN_CACHE = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "COREPACK_HOME": "corepack",
    "PNPM_HOME": "pnpm-home",
    "YARN_GLOBAL_FOLDER": "yarn-global",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "DENO_DIR": "deno",
    "UV_PYTHON_INSTALL_DIR": "uv-python",
    "POETRY_VIRTUALENVS_PATH": "poetry-environments",
    "GOPATH": "go",
    "GOMODCACHE": "go/pkg/mod",
    "GOCACHE": "go-build",
    "CARGO_HOME": "cargo",
    "MAVEN_USER_HOME": "maven",
    "GRADLE_USER_HOME": "gradle",
    "GEM_HOME": "gems",
    "HEX_HOME": "hex",
}
_IN_DOWNLOADS = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "npm_config_cache": "npm",
    "BUNDLE_USER_CACHE": "bundler",
}


@dataclass(frozen=True)
class _ToolHome:
    """A folder of the owner's that a variable would otherwise take out of a tool's sight."""

    name: str
    """Of the folder in the cache that takes its place."""
    variable: str
    default: str
    linked: tuple[str, ...]
    """Patterns for the settings and installed programs to link to. A link shows only what the sandbox allows."""


_CARGO = _ToolHome("cargo", "CARGO_HOME", "~/.cargo", ("credentials", "credentials.toml", "bin/*"))
_COREPACK = _ToolHome("corepack", "COREPACK_HOME", "$CACHE/node/corepack", ("v1/*/*",))
_UV_PYTHONS = _ToolHome("uv-python", "UV_PYTHON_INSTALL_DIR", "$DATA/uv/python", ())
_HOMES = (
    _CARGO,
    _COREPACK,
    _ToolHome("go", "GOPATH", "~/go", ("bin/*",)),
    _ToolHome("gradle", "GRADLE_USER_HOME", "~/.gradle", ("gradle.properties", "init.gradle*", "init.d", "jdks/*-*")),
    _ToolHome("hex", "HEX_HOME", "~/.hex", ("hex.config",)),
    _ToolHome("ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", "$CACHE/ms-playwright", ("*-*",)),
    _ToolHome("Cypress", "CYPRESS_CACHE_FOLDER", "$CACHE/Cypress", ("*.*",)),
)


class ToolCaches:
    """The cache folders of one workspace, and the variables that point tools at them."""

    def __init__(self, worktree: Worktree, env: Mapping[str, str], policy_env: Mapping[str, str]) -> None:
        """Set it up. `env` is what a command would otherwise have, and `policy_env` the part that the policy sets."""
        self._worktree, self._env, self._policy_env = worktree, env, policy_env
        self.cache, self.downloads = (worktree.state / name for name in FOLDERS)

    def variables(self) -> dict[str, str]:
        """Return the variables for every command."""
        ours = {name: str(self.cache / folder) for name, folder in _IN_CACHE.items()}
        ours["UV_LINK_MODE"] = "copy"  # A hard link cannot cross from one mount to another.
        return self._drop_chosen(ours) | self._extend_lists()

    def variables_for_set_up(self) -> dict[str, str]:
        """Return the variables that set-up has besides."""
        ours = {name: str(self.downloads / folder) for name, folder in _IN_DOWNLOADS.items()}
        # Otherwise pnpm would keep its store in the worktree. Not for all projects, since npm warns of the variable.
        if os.path.lexists(self._worktree.path / "pnpm-lock.yaml"):
            ours |= dict.fromkeys(("npm_config_store_dir", "pnpm_config_store_dir"), str(self.cache / "pnpm-store"))
        return self._drop_chosen(ours | self._find_cargo_passwords())

    def _drop_chosen(self, ours: dict[str, str]) -> dict[str, str]:
        return {name: value for name, value in ours.items() if name not in self._policy_env}

    def _extend_lists(self) -> dict[str, str]:
        """Add to the variables that hold a list, so that what the owner has put there stays."""
        env, lists = self._env, {}
        # uv looks for Pythons in one folder of its own, and on PATH.
        if pythons := sorted(self._find(_UV_PYTHONS).glob("*-*/bin"), reverse=True):
            lists["PATH"] = os.pathsep.join([env["PATH"], *map(str, pythons)])
        if gems := env.get("GEM_HOME"):
            lists["GEM_PATH"] = os.pathsep.join([gems, env.get("GEM_PATH", "")])
        option, variable = f"-Dmaven.repo.local={self.cache}/maven/repository", "MAVEN_OPTS"
        # Maven's script splits that at spaces, and .mavenrc may replace it. Java announces the other at each start.
        if re.search(r"\s", option) or (Path.home() / ".mavenrc").exists():
            option, variable = shlex.quote(option), "JAVA_TOOL_OPTIONS"
        return lists | {variable: f"{option} {env.get(variable, '')}".strip()}

    def link_owners_files(self) -> None:
        """Put the owner's settings and installed programs where the tools now look. No command may be running."""
        for home in _HOMES:
            theirs, ours = self._find(home), self.cache / home.name
            for pattern in home.linked if os.path.lexists(theirs) or os.path.lexists(ours) else ():
                self._remove_stale_links(ours, pattern, theirs)
                for path in theirs.glob(pattern):
                    self._link(ours / path.relative_to(theirs), path)
        self._provide_cargo_config()
        if (versions := self._find(_COREPACK) / "lastKnownGood.json").is_file():  # Corepack adds to it.
            copy = self._make_parents(self.cache / _COREPACK.name / versions.name)
            if not os.path.lexists(copy):
                write_atomically(copy, versions.read_bytes())

    def remove_registry_traces(self) -> None:
        """After set-up, remove what ties the cache to the registries' settings, which no other command has."""
        if self._is_folder(logs := self.cache / "gradle/daemon"):  # They list the environment.
            remove(logs)
        for path in self._list_files(self.cache / "maven/repository"):
            # Maven takes a file only from the mirror that these name, and notes a failed address with its password.
            if path.name in ("_remote.repositories", "resolver-status.properties") or path.suffix == ".lastUpdated":
                remove(path)
            elif re.fullmatch(r"maven-metadata-(?!local\.|central\.).*\.xml", path.name):  # For ranges of versions.
                remove(central := path.with_name("maven-metadata-central.xml"))
                shutil.copyfile(path, central)

    def _provide_cargo_config(self) -> None:
        """Give Cargo the owner's config, without any password.

        Cargo needs it even offline, to know which registry a crate came from.
        """
        ours, (theirs, config) = self.cache / "cargo/config.toml", self._read_cargo_config()
        if theirs and has_password(theirs):
            for _, table in _list_registries(config):
                table.pop("token", None)
            remove(self._make_parents(ours))
            write_atomically(ours, re.sub(r"(?<=://)[^/\s]*:[^/\s]*@", "", tomlkit.dumps(config)).encode())
        elif theirs and not (theirs.parent.name == ".cargo" and theirs.parents[1] in self._worktree.path.parents):
            self._link(ours, theirs)
        elif self._is_folder(ours.parent):  # There is none, or Cargo finds it above the worktree.
            remove(ours)

    def _find_cargo_passwords(self) -> dict[str, str]:
        """Find what was left out of Cargo's config, as variables."""
        config = self._read_cargo_config()[1]
        tokens = {variable: str(table["token"]) for variable, table in _list_registries(config) if "token" in table}
        proxy = str(config.get("http", {}).get("proxy", ""))
        return tokens | ({"CARGO_HTTP_PROXY": proxy} if "@" in proxy else {})

    def _read_cargo_config(self) -> tuple[Path | None, dict[str, Any]]:
        for path in (self._find(_CARGO) / name for name in ("config", "config.toml")):
            with suppress(OSError, ValueError):
                return path, tomllib.loads(path.read_text(encoding="utf-8"))
        return None, {}

    def _find(self, home: _ToolHome) -> Path:
        """Find the owner's own folder."""
        if (named := self._env.get(home.variable, "").partition(os.pathsep)[0]).startswith("/"):
            return Path(named)
        start, _, rest = home.default.partition("/")
        starts = {
            "$CACHE": self._env.get("XDG_CACHE_HOME") or Path.home() / ".cache",
            "$DATA": self._env.get("XDG_DATA_HOME") or Path.home() / ".local/share",
        }
        return Path(starts.get(start, Path.home()), rest)

    def _link(self, link: Path, target: Path) -> None:
        if not (self._make_parents(link).is_symlink() and link.readlink() == target):
            remove(link)
            link.symlink_to(target)

    def _remove_stale_links(self, ours: Path, pattern: str, theirs: Path) -> None:
        """Remove links to what the owner has since removed, which would keep a tool from installing it here."""
        for link in list(ours.glob(pattern)) if self._is_folder(ours) else ():
            target = theirs / link.relative_to(ours)
            if link.is_symlink() and link.readlink() == target and not target.exists() and self._is_folder(link.parent):
                link.unlink()

    def _make_parents(self, path: Path) -> Path:
        """Make each folder on the way to a path a real one, and return the path."""
        for folder in self._list_way(path.parent):
            if folder.is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir(parents=True)
            elif not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
                folder.chmod(0o700)
        return path

    def _is_folder(self, path: Path) -> bool:
        """Tell whether this is a real folder that can be written, reached through no link."""
        way = self._list_way(path)
        return all(not each.is_symlink() and each.is_dir() and os.access(each, os.W_OK | os.X_OK) for each in way)

    def _list_way(self, path: Path) -> Iterator[Path]:
        """List the cache, and each folder down from it to a path inside it."""
        return accumulate(path.parts[len(self.cache.parts) :], Path.joinpath, initial=self.cache)

    def _list_files(self, top: Path) -> Iterator[Path]:
        """List the plain files beneath it that can be read and replaced, following no link."""
        for parent, _, names in os.walk(top) if self._is_folder(top) else ():
            paths = (Path(parent, name) for name in names) if os.access(parent, os.W_OK | os.X_OK) else ()
            yield from (path for path in paths if not path.is_symlink() and path.is_file() and os.access(path, os.R_OK))


def _list_registries(config: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """List the table of each registry in Cargo's config, with the variable that can give its token instead."""
    yield "CARGO_REGISTRY_TOKEN", config.get("registry", {})
    for name, table in config.get("registries", {}).items():
        yield f"CARGO_REGISTRIES_{name.upper().replace('-', '_')}_TOKEN", table
