"""Finds the files of the repository that a command would run, by reading it and the scripts that it names.

It reads words, and runs nothing. So it may name too much, which only asks the owner about more changes.
"""

import json
import posixpath
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from harness.model.gate.makefiles import JUSTFILES, MAKEFILES, Makefile

_WORD = re.compile(r"""[^\s;&|<>()="'`,:@]+""")
_BEFORE_A_FOLDER = re.compile(r"cd|pushd|node|python[\d.]*|-C|--(prefix|dir|directory|project|cwd)|\w*PATH")
"""Any other folder in a command is taken to be what it looks at, as in `lint src`."""
_ONLY_READS = re.compile(
    r"\s*(?:(?:if|then|elif|else|do|while|!)\s+)*(?:#|(?:cat|echo|printf|e?grep|rg|test|\[+|diff|wc|head|tail|ls|git)\s)"
)
_STARTS = re.compile(r"""\s*(?:(?:\S*/)?(?:python[\d.]*|node|ruby|perl|sh|bash)\s+(?:-\w*m\s+)?)?(?!-)\S+""")
_RULE_FILES = {"make": MAKEFILES, "just": JUSTFILES}
_NODE_RUNNERS = {"npm", "npx", "pnpm", "yarn", "bun"}
_PYTHON_RUNNERS = {"uv", "poetry", "pdm", "hatch"}
_NODE_SUFFIXES = ("", ".js", ".mjs", ".cjs", ".ts", ".json", "/index.js", "/index.ts")


@dataclass(frozen=True)
class Entry:
    """What the target holds at one path. `text` is a file's content, or where a link leads."""

    kind: Literal["file", "folder", "link"]
    text: str = ""


LookUp = Callable[[str], Entry | None]
"""What the target holds at a path."""


def find_paths_run_by(words: Sequence[str], look_up: LookUp, tops: Sequence[str] = ()) -> frozenset[str]:
    """Return the files and folders that decide what this command does.

    `tops` are other spellings of the top folder.
    """
    finder = _Finder(look_up, (*tops, "$PWD", "${PWD}"))
    finder.read_command(words)
    return frozenset(finder.found)


def extract_program(command: str) -> str:
    """Return the start of a command, up to the script or module that it runs, without that one's arguments."""
    return found[0] if (found := _STARTS.match(command)) else ""


def follow_links(paths: Iterable[str], look_up: LookUp) -> Iterator[str]:
    """Yield each path, and where it leads if it is a link."""
    for path in paths:
        yield path
        for _ in range(8):
            if (
                not (entry := look_up(path))
                or entry.kind != "link"
                or not (path := resolve_from_file(path, entry.text))
            ):
                break
            yield path


def resolve_from_file(file: str, relative: str) -> str:
    """Return the path from the top, for one that is relative to that file."""
    return _resolve(posixpath.dirname(file), relative)


def _resolve(folder: str, relative: str) -> str:
    """Return the path from the top. It is empty for the top itself, and for whatever lies outside."""
    path = posixpath.normpath(posixpath.join(folder, relative))
    return "" if path.split("/")[0] in ("", ".", "..") or not path.isprintable() or len(path) > 500 else path


class _Finder:
    """A search that collects, in `found`, the paths that a command depends on."""

    def __init__(self, look_up: LookUp, tops: Sequence[str]) -> None:
        self.found: set[str] = set()
        self._look_up, self._tops = look_up, tops
        self._done: set[object] = set()

    def read_command(self, arguments: Sequence[str], folder: str = "") -> None:
        """Add whatever a command that starts in `folder` may run."""
        if not self._mark_visited((*arguments, folder)):
            return
        for top in self._tops:
            arguments = [argument.replace(f"{top}/", "./") for argument in arguments]
        # Whatever a variable or a command gives, it is likely to be the top folder.
        arguments = [re.sub(r"""(\$\w+|[)}])"?/""", " ./", argument) for argument in arguments]
        text = " ".join(arguments)
        words = [word for argument in arguments for word in _WORD.findall(argument)]
        quoted = [found[1] for argument in arguments for found in re.findall(r"""(["'])(.+?)\1""", argument)]
        entered = [_resolve(folder, word) for last, word in pairwise(words) if _BEFORE_A_FOLDER.fullmatch(last)]
        entered += [_resolve(folder, word) for word in re.findall(r"\bgo run (?:-\S+ )*(\S+)", text)]
        entered = [path for path in entered if path and (entry := self._look_up(path)) and entry.kind == "folder"]
        self.found.update(entered)
        programs = {posixpath.basename(word) for word in words}
        for start in (folder, *entered):
            for word in (*arguments, *quoted, *words):
                self._add_file(_resolve(start, word), start)
            for module in re.findall(r"(?:(?i:python|\$\{?py)|uv run)[^;&|]*? -[A-Za-z]*m *([\w.]+)", text):
                self._add_module(module, start, is_named=True)
            for code in re.findall(r"(?is)python[^;&|]*? -[a-z]*c (.*)", text):
                self._read_imports(re.sub(r"""[;"']""", "\n", code), start)
            for word in (word for last, word in pairwise(words) if last in ("node", "tsx", "ts-node", "bun")):
                self._add_node_file(_resolve(start, word), start)
            if "cargo" in programs:
                self._add_crates(start, words)
            for name in (name for program in programs for name in _RULE_FILES.get(program, ())):
                self._read_rules(name, words, start)
            for file in (word for last, word in pairwise(words) if last == "-f" and programs & _RULE_FILES.keys()):
                self._read_rules(file, words, start)
            if programs & _NODE_RUNNERS:
                self._read_package(start, words)
            if programs & _PYTHON_RUNNERS:
                self._read_entry_points(start, words)

    def _read_script(self, script: str, start: str) -> None:
        """Read a shell script, skipping the commands that only read files or print."""
        commands = re.split(r"[;&|\n`]|\$\(", re.sub(r"(?m)^\s*#.*", "", script))
        self.read_command(["; ".join(each for each in commands if not _ONLY_READS.match(each))], start)

    def _mark_visited(self, key: object) -> bool:
        """Mark a key as visited, and return whether it is still to be read.

        Scripts may name each other. The bound is for a program that imports a whole large project.
        """
        is_new = key not in self._done and len(self._done) < 2000
        self._done.add(key)
        return is_new

    def _read_text(self, path: str) -> str:
        return entry.text if path and (entry := self._look_up(path)) else ""

    def _add_file(self, path: str, start: str) -> None:
        """Add a file, what it runs, and its folder unless that is the top.

        A file that does not exist counts too: a candidate could add it.
        """
        entry = self._look_up(path) if path else None
        if (entry.kind == "folder") if entry else not set(path) & set("./"):
            return
        self.found.add(path)
        if not entry or not self._mark_visited(path):
            return
        self.found.update(filter(None, [posixpath.dirname(path)]))
        first_line = entry.text.partition("\n")[0]
        if entry.kind == "link":
            self._add_file(resolve_from_file(path, entry.text), start)
        elif path.endswith(".py") or re.match(r"#!.*python", first_line):
            self._read_imports(entry.text, posixpath.dirname(path))
        elif path.endswith((".sh", ".bash")) or re.match(r"#!.*sh\b", first_line):
            self._read_script(entry.text, start)
        elif path.endswith((".js", ".mjs", ".cjs", ".ts")) or re.match(r"#!.*node", first_line):
            for name in re.findall(r"""(?:require|import|from)[ (]+["'](\.[^"']+)["']""", entry.text):
                self._add_node_file(resolve_from_file(path, name), start)

    def _add_node_file(self, path: str, start: str) -> None:
        for suffix in _NODE_SUFFIXES if path else ():
            self._add_file(path + suffix, start)

    def _add_crates(self, start: str, words: Sequence[str]) -> None:
        """Add the binaries and crates that a `cargo` command names, or else the package's own program."""
        shapes = ("src/bin/{}.rs", "src/bin/{}/main.rs", "examples/{}.rs", "{}/Cargo.toml", "crates/{}/Cargo.toml")
        files = [_resolve(start, shape.format(word)) for word in words for shape in (*shapes, "tools/{}/Cargo.toml")]
        if named := [file for file in files if self._read_text(file)] or ["src/main.rs"] * ("run" in words):
            for file in (*named, _resolve(start, "build.rs"), _resolve(start, ".cargo/config.toml")):
                self._add_file(file, start)

    def _add_module(self, module: str, root: str, *, is_named: bool = False) -> None:
        """Add every path that could supply a Python module.

        Python looks in `root` first, so a new file there would take the place of an installed module.
        """
        if not self._mark_visited((module, root, is_named)):
            return
        parts = [part for part in module.split(".") if part]
        for source in (root, _resolve(root, "src")):
            paths = [posixpath.join(source, *parts[:depth]) for depth in range(1, len(parts) + 1)]
            self.found.update(f"{path}{end}" for path in paths for end in (".py", ".pyc", "/__init__.py"))
            for path in paths[-1:]:
                self.found.add(path)
                for file in (f"{path}.py", f"{path}/__main__.py", f"{path}/__init__.py"):
                    if self._look_up(file):
                        self._add_file(file, root)
                        self._read_imports(self._read_text(file), root)
        if is_named:
            self._read_imports("", root)

    def _read_imports(self, source: str, root: str) -> None:
        self.found.update(
            posixpath.join(root, name + end) for name in sys.stdlib_module_names for end in (".py", "/__init__.py")
        )
        for package, names in re.findall(r"(?m)^\s*(?:from (\w[\w.]*) )?import ([\w., ]*)", source):
            for module in [package] if package else re.findall(r"(?:^|,) *([\w.]+)", names):
                if module.partition(".")[0] not in sys.stdlib_module_names:
                    self._add_module(module, root)

    def _read_rules(self, name: str, words: Sequence[str], start: str) -> None:
        """Read a makefile's recipes for the targets among these words, or else for its default one."""
        self.found.update(filter(None, [path := _resolve(start, name)]))
        if not self._read_text(path) or not self._mark_visited((path, *words)):
            return
        makefile = Makefile(name, lambda file: self._read_text(_resolve(start, file)))
        for included in makefile.files[1:]:
            self._add_file(_resolve(start, included), start)
        for recipe in makefile.list_recipes([word for word in words if word in makefile] or makefile.default_targets):
            self.read_command([recipe], start)

    def _read_package(self, start: str, wanted: Sequence[str]) -> None:
        manifest = _resolve(start, "package.json")
        self.found.update([manifest, _resolve(start, ".npmrc"), _resolve(start, "node_modules")])
        with suppress(ValueError, LookupError, TypeError):
            scripts = json.loads(self._read_text(manifest))["scripts"]
            for name in scripts:
                if set(re.sub(r"^(pre|post)", "", name).split(":")) <= set(wanted) or name in wanted:
                    self.read_command([str(scripts[name])], start)

    def _read_entry_points(self, start: str, wanted: Sequence[str]) -> None:
        manifest = _resolve(start, "pyproject.toml")
        for name, module in re.findall(r"""(?m)^"?([\w-]+)"? *= *["']([\w.]+):[\w.]+["']""", self._read_text(manifest)):
            if name in wanted:
                self.found.add(manifest)
                self._add_module(module, start)
