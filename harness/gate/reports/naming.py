"""Gives each reported case the id that its runner selects it by, and finds its file and the place where it failed.

JUnit XML says little of either, and each runner fills it in its own way. So names are matched with the tree's files.
"""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from harness.gate.reports.entries import Entry
from harness.model.base.text import one_line, truncate
from harness.model.gate.cases import Case
from harness.model.records.results import Problem

_JVM = (".java", ".kt", ".groovy", ".scala")
_PLACE = re.compile(r"(?<![\w./@+-])([\w./@+-]{1,500}\.\w{1,10})(?::|\", line )(\d{1,7})")
_LONGEST_ID = 1000


class Namer:
    def __init__(self, paths: Iterable[str], root: str) -> None:
        """`paths` are the tree's files, and `root` is the folder that the tests ran in."""
        self._root = f"{root}/"
        self._by_basename = defaultdict(list)
        for path in paths:
            self._by_basename[path.rpartition("/")[2]].append(path)
        self._find_file = cache(self._find_file_uncached)

    def name_all(self, entries: Iterable[Entry]) -> Iterator[tuple[Case, Entry]]:
        """Yield each entry's case. Tests that share an id are numbered, so that none can hide behind another."""
        seen = Counter[str]()
        for entry in entries:
            case = self._name(entry)
            case = case._replace(id=case.id[:_LONGEST_ID], test=case.test[:_LONGEST_ID], name=case.name[:_LONGEST_ID])
            seen[case.id] += 1
            if seen[case.id] > 1 and not entry.message.startswith(
                "failed on teardown"
            ):  # That is pytest's second entry.
                number = f" ({seen[case.id]})"
                case = case._replace(id=case.id + number, test=case.test + number * (case.test == case.id))
            yield case, entry

    def _name(self, entry: Entry) -> Case:
        name, scope, outcome = entry.name.replace(self._root, ""), entry.classname, entry.outcome
        if entry.is_go:
            whole = name.partition("/")[0]
            return Case(f"{scope}.{name}".rstrip("."), f"{scope}.{whole}".rstrip("."), whole, None, outcome)
        if file := self._find_python_module(name) if not scope else None:
            return Case(file[0], file[0], name, file[0], "unloaded" if outcome == "fail" else "skip")
        if "." in name and " " not in name and scope in (name, "test") and (path := self._find_file(name)):
            return Case(path, path, name, path, "unloaded" if outcome == "fail" else "skip")
        if module := self._find_python_module(scope):
            whole = name.partition("[")[0]
            return Case("::".join([*module, name]), "::".join([*module, whole]), whole, module[0], outcome)
        if path := self._find_jvm_class(scope):
            whole = re.split(r"[(\[]", name)[0]
            return Case(f"{scope}#{name}", f"{scope}#{whole}".rstrip("#"), whole or scope, path, outcome)
        if scope != "test" and entry.suites[:1] == (scope,) and not self._find_file(scope):  # Such as nextest.
            whole = re.sub(r"::case_\d+\w*$|\[.*\]$", "", name)
            return Case(f"{scope} {name}", f"{scope} {whole}", whole.rpartition("::")[2], None, outcome)
        return self._name_by_titles(entry, name)

    def _name_by_titles(self, entry: Entry, name: str) -> Case:
        """Name a test whose suites have free-form titles, as in JavaScript."""
        file = self._find_file(entry.file or entry.classname)
        if entry.classname == "test":  # Node's runner, which escapes quotes twice.
            titles = [html.unescape(each) for each in (*entry.suites, name)]
        else:
            titles = [name] if self._find_file(entry.classname) else [entry.classname, name]
        id = " > ".join(filter(None, [file, *titles]))
        return Case(id, id, titles[-1].rpartition(" > ")[2], file, entry.outcome)

    def _find_python_module(self, dotted: str) -> tuple[str, ...]:
        """Return the file that a dotted name begins with, followed by its classes, or nothing."""
        parts = dotted.split(".")[:50]
        for length in range(len(parts), 0, -1) if "/" not in dotted and dotted != "test" else ():
            if file := self._find_file("/".join(parts[:length]) + ".py"):
                return (file, *parts[length:])
        return ()

    def _find_jvm_class(self, name: str) -> str | None:
        stem = name.partition("$")[0].replace(".", "/")
        return next(filter(None, (self._find_file(stem + suffix) for suffix in _JVM)), None)

    def _find_file_uncached(self, path: str) -> str | None:
        """Return the tree's file of this path, or else the only one whose path ends so."""
        path = path.removeprefix("file:").lstrip("/").removeprefix(self._root.lstrip("/")).removeprefix("./")
        named = self._by_basename.get(path.rpartition("/")[2], [])
        ending = [each for each in named if each.endswith(f"/{path}")]
        return path if path in named else ending[0] if len(ending) == 1 else None

    def describe_failure(self, case: Case, entry: Entry) -> Problem:
        """Return a failed case's message and place. The place is in its own file, if the output names that."""
        output = truncate(entry.output.replace(self._root, "").strip(), 3000)
        named = _PLACE.findall(f"{entry.message[:3000]}\n{entry.output[:20_000]}")
        places = [(file, int(line)) for path, line in named if (file := self._find_file(path))]
        path, line = min(places, key=lambda place: place[0] != case.file, default=(case.file, None))
        message = one_line(entry.message.replace(self._root, "") or output, 500)
        text = f"{case.id} {'cannot be loaded' if case.outcome == 'unloaded' else 'fails'}"
        return Problem(
            test=case.test, text=f"{text}: {message}" if message else text, output=output or None, path=path, line=line
        )
