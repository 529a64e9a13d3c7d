"""Works out a task's footprint: the paths by which it can overlap another task.

Until the task has a candidate, the footprint is predicted from its assignment.
"""

import bisect
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

import pathspec

from harness.model.config.plan import TaskSpec
from harness.model.config.policy import Policy
from harness.model.scheduling.overlap import Footprint

_NARROW = 30
"""A pattern or a name that selects more files than this predicts nothing."""
_MOST_PREDICTED = 200


class FileIndex:
    """The files of one commit, arranged for looking up the names and patterns that an assignment holds."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = sorted(paths)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            self._by_name[posixpath.basename(path)].append(path)
        self._suffixes = {posixpath.splitext(name)[1] for name in self._by_name} - {""}
        self.select = cache(self._select)

    def find_named(self, name: str) -> list[str]:
        """Return the files whose path is this, or ends in it."""
        return [path for path in self._by_name.get(posixpath.basename(name), ()) if f"/{path}".endswith(f"/{name}")]

    def find_in(self, folder: str) -> list[str]:
        """Return the files in a folder, at any depth."""
        first, last = (bisect.bisect_left(self._paths, folder + end) for end in "/0")
        return self._paths[first:last]

    def could_be_added(self, path: str) -> bool:
        """Tell whether a word looks like a new file: of a kind that the tree has, in a folder that it has."""
        folder = posixpath.dirname(path)
        return posixpath.splitext(path)[1] in self._suffixes and bool(not folder or self.find_in(folder))

    def _select(self, pattern: str) -> list[str]:
        """Return the files that a pattern selects. A plain path that selects none is taken to be a new file."""
        if re.search(r"[][*?\\!]", pattern):
            return list(pathspec.GitIgnoreSpec.from_lines([pattern]).match_files(self._paths))
        name = pattern.strip("/")
        return self.find_named(name) or self.find_in(name) or [pattern.lstrip("/")]


class FootprintRules:
    """The policy's word on which paths never count as overlap, and which folders always do."""

    def __init__(self, policy: Policy) -> None:
        generated = (pattern for rule in policy.generated for pattern in rule.paths)
        self._context, self._generated = set(policy.context), pathspec.GitIgnoreSpec.from_lines(generated)
        self._is_ordered = cache(pathspec.GitIgnoreSpec.from_lines(policy.schedule.ordered).match_file)
        self.counts = cache(self._counts)

    def _counts(self, path: str) -> bool:
        return path not in self._context and not self._generated.match_file(path)

    def find_ordered_folders(self, paths: Iterable[str]) -> Footprint:
        """Return the `ordered` folders that these paths are in."""
        found = set()
        for path in filter(self._is_ordered, paths):
            parts = path.rstrip("/").split("/")
            folders = ("/".join(parts[:depth]) + "/" for depth in range(1, len(parts) + 1))
            found.add(next(filter(self._is_ordered, folders), f"{path}/"))
        return frozenset(found)

    def make_footprint(self, paths: Iterable[str]) -> Footprint:
        counted = frozenset(filter(self.counts, paths))
        return counted | self.find_ordered_folders(counted)


def predict_footprint(spec: TaskSpec, files: FileIndex, rules: FootprintRules) -> Footprint:
    """Return what a task will probably change, by its hints, its limits and the files that its text names."""
    selections = [*map(files.select, (*spec.touches, *spec.paths)), spec.deliverables]
    folders = [f"{word.strip('/')}/" for word in _list_words(spec) if "/" in word and files.find_in(word.strip("/"))]
    ordered = rules.find_ordered_folders([*folders, *(path for each in spec.touches for path in files.select(each))])
    for word in _list_words(spec):
        selections.append(files.find_named(word) or ([word] if files.could_be_added(word) else []))
    named = [path for paths in selections if len(paths) <= _NARROW for path in paths]
    inside = [path for path in named if {"", ".", ".."}.isdisjoint(path.rstrip("/").split("/"))]
    return rules.make_footprint(inside[:_MOST_PREDICTED]) | ordered


def _list_words(spec: TaskSpec) -> Iterator[str]:
    """Yield the words of an assignment as paths would be written, without the punctuation around them.

    A task from a task list has its files under `touches`. Its text also names the spec, which all its siblings read.
    """
    text = spec.title if spec.task_list else spec.text
    words = (word.rstrip(".").removeprefix("./").lstrip("/") for word in re.findall(r"[\w./@+-]+", text))
    yield from filter(None, dict.fromkeys(words))
