"""Finds the file of the tree that a runner means by a path, a module or a class."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

_JVM_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
_MOST_PARTS = 50


class TreeFiles:
    def __init__(self, paths: Iterable[str], root: str) -> None:
        """`paths` are the tree's files, and `root` is the folder that the tests ran in."""
        self.root = f"{root}/"
        self._by_basename = defaultdict(list)
        for path in paths:
            self._by_basename[path.rpartition("/")[2]].append(path)
        # Every test of a file asks the same questions.
        self.find = cache(self._find)
        self.find_python_module = cache(self._find_python_module)
        self.find_jvm_class = cache(self._find_jvm_class)

    def strip_root(self, text: str) -> str:
        return text.replace(f"file://{self.root}", "").replace(self.root, "")

    def find_in_go_package(self, package: str, basename: str) -> str | None:
        """Return the file of this name in the folder that the package's path ends with."""
        named = self._by_basename.get(basename, [])
        return max((each for each in named if f"/{package}/{basename}".endswith(f"/{each}")), key=len, default=None)

    def _find(self, path: str) -> str | None:
        """Return the file of this path, or else the only one whose path ends so."""
        path = self.strip_root(path).removeprefix("./")
        named = self._by_basename.get(path.rpartition("/")[2], [])
        ending = [each for each in named if each.endswith(f"/{path}")]
        return path if path in named else ending[0] if len(ending) == 1 else None

    def _find_python_module(self, dotted: str) -> tuple[str, ...]:
        """Return the file that a dotted name begins with, followed by its classes, or nothing."""
        parts = dotted.split(".")[:_MOST_PARTS]
        for length in range(len(parts), 0, -1):
            if file := self.find("/".join(parts[:length]) + ".py"):
                return (file, *parts[length:])
        return ()

    def _find_jvm_class(self, name: str) -> str | None:
        stem = name.partition("$")[0].replace(".", "/")
        return next(filter(None, (self.find(stem + suffix) for suffix in _JVM_SUFFIXES)), None)
