"""Which of the new files in a worktree are a tool's, and which of the ignored ones may be someone's work."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.core.defects import is_source
from harness.core.model import matching
from harness.core.plan import TaskSpec

Exists = Callable[[str], bool]

_BY_NAME = ("__pycache__", "node_modules")
_BY_MARKER = ("pyvenv.cfg", "CACHEDIR.TAG")
_BESIDE_TARGET = ("Cargo.toml", "pom.xml")
_PROGRAM_FOLDERS = {"bin", ".bin", "debug", "release"}
"""A path through one of these, in a task's text, is a program to run and not a file to write."""
_GENERATED = re.compile(
    r"(^|/)(\.(next|nuxt|svelte-kit|turbo|cache|parcel-cache|gradle|tox|nox|hypothesis|idea|terraform)"
    r"|htmlcov|[^/]*\.egg-info)(/|$)"
)
_BUNDLE = re.compile(r"(^|/)(dist|gen|generated)/|(^|/)(build|out|public|static|coverage)/.*\.[cm]?js$")
_MOST_WRITTEN = 20
_NOT_WORK = re.compile(r"(^|/)\.[^/]*$|(\.(log|tmp|pid|lock|map|bak|orig|swp|pem|key|env)|~)$")


class Output(NamedTuple):
    kind: str
    root: str
    """The tool's folder, or its one file."""


def find_output(path: str, exists: Exists) -> Output | None:
    """Return the outermost output of a tool that this path is part of. The top folder is never one."""
    parts = path.split("/")
    for depth, name in enumerate(parts, start=1):
        root = "/".join(parts[:depth])
        if name in _BY_NAME or (name == ".coverage" and root == path):
            return Output(name, root)
        if root != path and (kind := _kind_of_folder(root, exists)):
            return Output(kind, root)
    return None


def _kind_of_folder(folder: str, exists: Exists) -> str | None:
    parent, name = posixpath.split(folder)
    if name == "target" and any(exists(posixpath.join(parent, manifest)) for manifest in _BESIDE_TARGET):
        return name
    return next((marker for marker in _BY_MARKER if exists(f"{folder}/{marker}")), None)


class Tracked:
    """The files of the commit that the work started from."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = set(paths)

    def has_any_like(self, output: Output) -> bool:
        return output.kind in self._kinds or output.root in self._folders

    @cached_property
    def _kinds(self) -> set[str]:
        return {found.kind for path in self.paths if (found := find_output(path, self.paths.__contains__))}

    @cached_property
    def _folders(self) -> set[str]:
        return {path[: slash.start()] for path in self.paths for slash in re.finditer("/", path)}


@dataclass(frozen=True)
class Named:
    """The files that a task asks for by name."""

    deliverables: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()

    @classmethod
    def by(cls, spec: TaskSpec) -> "Named":
        """A bare word in its text, as in "do not commit node_modules", names no file."""
        words = re.findall(r"[\w.@+/-]+", " ".join((spec.title, spec.brief, *spec.criteria)))
        paths = (word.removeprefix("./").rstrip("./") for word in words)
        cited = (f"/{path}" for path in paths if "/" in path and not _PROGRAM_FOLDERS & set(path.split("/")))
        return cls(spec.deliverables, (*spec.paths, *cited))

    def among(self, output: Output, paths: list[str]) -> set[str]:
        """Select from one tool's output. A pattern such as `src/**` allows it, but does not name it."""
        name = posixpath.basename(output.root)
        patterns = [pattern for pattern in self.patterns if name in pattern.removeprefix("!").split("/")]
        return {*(matching(patterns, paths) if patterns else ()), *set(self.deliverables).intersection(paths)}


def is_placeholder(path: str, size: int, mode: int) -> bool:
    """Whether a new file is a sandbox's mount point, which stays behind when the sandbox is killed."""
    return size == 0 and not mode & 0o222 and ("/" not in path or "/." in f"/{path}")


def is_generated(path: str) -> bool:
    """Whether an ignored path is in a folder that only tools write to."""
    return bool(_GENERATED.search(path))


def may_be_source(path: str, *, in_ignored_folder: bool) -> bool:
    """Whether an ignored text file may be work. A rule for one file's own name, such as `secrets.yaml`, is meant."""
    return is_source(path) or (in_ignored_folder and not _NOT_WORK.search(path))


def looks_written(paths: Collection[str], others: Iterable[str]) -> bool:
    """Whether these, all the new files of an ignored folder, are source and not the output of a build.

    A build makes many files, or bundles, or names each after one of the project's `others`.
    """
    sources = [path for path in paths if is_source(path) and not _BUNDLE.search(path)]
    if not sources or len(paths) > _MOST_WRITTEN:
        return False
    return not set(map(_stem, sources)).issubset(map(_stem, others))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
