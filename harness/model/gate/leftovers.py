"""Decides which new files in a worktree are a tool's output, and which ignored ones may be someone's work."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from harness.model.base.fields import match_paths
from harness.model.config.plan import TaskSpec
from harness.model.gate.paths import is_source, is_test

Exists = Callable[[str], bool]

_BY_NAME = ("__pycache__", "node_modules")
_BY_MARKER = ("pyvenv.cfg", "CACHEDIR.TAG")
_BESIDE_TARGET = ("Cargo.toml", "pom.xml")
_COVERAGE = re.compile(r"\.coverage(\..+\.(pid)?\d+\.[\w.]+)?")
"""In parallel mode, its name ends with the host, the process and a random word."""
_REQUEST = re.compile(
    r"(?:^|\. +)(?:Add|Create|Write) `?(?:\./)?([\w.@+/-]*\w)`?(?=\.?$|\. | as | with )", re.MULTILINE
)
"""A sentence that asks for one file. "Add x to .gitignore" and "Do not add x" are not."""
_GENERATED = re.compile(
    r"(^|/)(\.(next|nuxt|svelte-kit|turbo|cache|parcel-cache|gradle|tox|nox|hypothesis|idea|terraform)"
    r"|htmlcov|CMakeFiles|[^/]*\.egg-info)(/|$)"
)
_NOISE = re.compile(
    r"(\.(log(\.\d+)?|tmp|pid|bak|orig|sw[op]|DS_Store|eslintcache|tsbuildinfo|([jt]s|css)\.map)|~)$"
    r"|\.(o|a|lo|so(\.\d+)*|dylib|dll|exe|pdb|class|py[co]|beam|rlib|gcda|gcno)$"
)
_PRIVATE = re.compile(
    r"(^|[/._-])(secrets?|credentials?|passwords?|token|api[_-]?keys?|service[_-]?account|id_(rsa|ecdsa|ed25519))"
    r"(/|([_-][^/.]*)?$|([._-][^/]*)?\.(json|ya?ml|toml|ini|cfg|conf|txt|xml|properties|enc)$)"
    r"|\.(env|local)(\.|$)|\.(pem|key|p12|pfx|jks|keystore|tfvars|tfstate)(\.|$)|(^|/)\.(ssh|aws|gnupg|kube|docker)/",
    re.IGNORECASE,
)
_OTHER_SOURCE = re.compile(r"\.(sql|proto|scss)$")
"""People write these too, but they are not code that a unit test runs."""
_BUNDLE = re.compile(
    r"(^|/)(dist|gen|generated)/|(^|/)(build|out|public|static|coverage)/.*\.[cm]?js$|(\.min|[.-][0-9a-f]{8,})\.[cm]?js$"
)
_BUILD_FOLDER = re.compile(
    r"(^|/)(([^/]*[_-])?build([_-][^/]*)?|out(put)?|target|obj|bin|_?site|public|static|coverage|vendor|deps|Pods|\.[^/]+)/"
)
_COMPILED = re.compile(r"\.([cm]?js|d\.[cm]?ts|pb\.\w+)$")
_MOST_WRITTEN = 20


class Output(NamedTuple):
    """A folder or file that a tool made, such as `node_modules`."""

    kind: str
    root: str
    """The tool's folder, or its one file."""


def find_output(path: str, exists: Exists) -> Output | None:
    """Return the outermost output of a tool that this path is part of. The top folder is never one."""
    parts = path.split("/")
    for depth, name in enumerate(parts, start=1):
        root = "/".join(parts[:depth])
        if name in _BY_NAME or (root == path and _COVERAGE.fullmatch(name)):
            return Output(name, root)
        if root != path and (kind := _classify_folder(root, exists)):
            return Output(kind, root)
    return None


def _classify_folder(folder: str, exists: Exists) -> str | None:
    parent, name = posixpath.split(folder)
    if name == "target" and any(exists(posixpath.join(parent, manifest)) for manifest in _BESIDE_TARGET):
        return name
    return next((marker for marker in _BY_MARKER if exists(f"{folder}/{marker}")), None)


class Tracked:
    """The files of the commit that the work started from."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.paths = set(paths)

    def includes(self, output: Output) -> bool:
        """Tell whether the project tracks this output.

        Another folder of its kind, such as a fixture, does not count.
        """
        return output.root in self._folders or (output.kind == "__pycache__" and self._has_compiled_modules)

    @cached_property
    def _has_compiled_modules(self) -> bool:
        """Whether it tracks `__pycache__` beside its own modules."""
        compiled = (path.partition("__pycache__/") for path in self.paths if "__pycache__/" in path)
        modules = (f"{folder}{_stem(name)}.py" for folder, _, name in compiled)
        return any(module in self.paths and not is_test(module) for module in modules)

    @cached_property
    def _folders(self) -> set[str]:
        return {path[: slash.start()] for path in self.paths for slash in re.finditer("/", path)}


@dataclass(frozen=True)
class RequestedFiles:
    """The files that a task asks for by name."""

    deliverables: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    requested: tuple[str, ...] = ()

    @classmethod
    def by(cls, spec: TaskSpec) -> "RequestedFiles":
        """Collect the files that a task asks for.

        A path that its text only mentions, as a stack trace does, is not one.
        """
        return cls(spec.deliverables, spec.paths, tuple(_REQUEST.findall(spec.text)))

    def among(self, output: Output, paths: list[str]) -> set[str]:
        """Return the paths of one tool's output that the task asks for.

        A pattern such as `src/**` allows the output, but does not ask for it.
        """
        name = posixpath.basename(output.root)
        patterns = [pattern for pattern in self.patterns if name in pattern.removeprefix("!").split("/")]
        files = {*self.deliverables, *self.requested}
        return {*(match_paths(patterns, paths) if patterns else ()), *files.intersection(paths)}


def is_placeholder(path: str, size: int, mode: int) -> bool:
    """Tell whether a new file is a sandbox's mount point, which stays behind when the sandbox is killed."""
    return size == 0 and not mode & 0o222 and ("/" not in path or "/." in f"/{path}")


def is_generated(path: str) -> bool:
    """Tell whether an ignored path is in a folder that only tools write to."""
    return bool(_GENERATED.search(path))


def may_be_work(path: str) -> bool:
    """Tell whether an ignored file may be someone's work: any that is not plainly a tool's, a log or private."""
    return _is_code(path) or not (_NOISE.search(path) or _PRIVATE.search(path))


def is_safe_to_keep(path: str) -> bool:
    """Tell whether an ignored file may be stored in git. A hidden one, such as `.npmrc`, often holds a password."""
    return _is_code(path) or not posixpath.basename(path).startswith(".")


def find_written(top: str, paths: Collection[str], others: Iterable[str], *, is_all_text: bool) -> set[str]:
    """Select the source that no build seems to have made, from the new files in ignored folders under `top`.

    A build makes bundles, or names its files after the project's `others`. In a folder with a name such as `build/`,
    many files or a binary one are signs of a build too.
    """
    start = top.rfind("/") + 1
    sources = {path for path in paths if _is_code(path) and not _BUNDLE.search(path)}
    in_build_folder = {path for path in sources if _BUILD_FOLDER.search(path[start:])}
    if len(paths) > _MOST_WRITTEN or not is_all_text:
        sources -= in_build_folder
    compiled = set() if "src" in top.split("/") else set(filter(_COMPILED.search, sources))
    stems = set(map(_stem, others)) if sources else set()
    return sources - {path for path in in_build_folder | compiled if _stem(path) in stems}


def _is_code(path: str) -> bool:
    return is_source(path) or bool(_OTHER_SOURCE.search(path))


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
