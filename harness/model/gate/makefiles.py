"""Reads the rules of a makefile or a justfile, to tell what a target would run. It runs nothing.

The rules and commands of every branch of a conditional count. Functions and pattern rules are not worked out.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
"""In the order in which make looks for them."""
JUSTFILES = ("justfile", "Justfile", ".justfile")

_INCLUDE = re.compile(r" *(?:[-s]?include|import\??) ([^#]*)")
_ASSIGNMENT = re.compile(r" *(?:(?:export|override) +)?(\.?\w+)\s*([:?+]*)=(.*)")
_VARIABLE = re.compile(r"(?:\$[({]|\{\{) *(\w+) *(?:\}\}|[)}])(?=(/?))")
_CONDITIONAL = r"(?:ifn?(?:eq|def)|else|endif)(?![\w-])"
_RULE = re.compile(
    rf"""^(?!{_CONDITIONAL})@?(?P<targets>[\w./$][^#:=\n]*)::?+(?!:?=)
    (?P<prerequisites>[^;#\n]*)(?:\#.*|;)?
    (?P<recipe>.*
        (?:\n+[ ].*(?:\n+[ \t].*)*)?                        # A justfile may indent with spaces.
        (?:\n(?:[ ]*(?:\#.*|{_CONDITIONAL}.*)?\n)*\t.*)*    # Comments and conditionals do not end a recipe.
    )""",
    re.MULTILINE | re.VERBOSE,
)
_MOST_FILES = 200


class Rule(NamedTuple):
    """What one target needs first, and its commands, with their variables filled in."""

    prerequisites: list[str]
    recipe: str


class Makefile:
    """A file of rules, together with all that it includes."""

    def __init__(self, name: str, read: Callable[[str], str]) -> None:
        """Parse the file of this name. `read` gives a file's text, which is empty if there is no such file."""
        self.files: list[str] = []
        self._read, self._variables = read, {"MAKE": "make"}
        self._rules: dict[str, list[re.Match[str]]] = {}
        for rule in _RULE.finditer("\n".join(self._read_lines(name))):
            for target in self._expand(rule["targets"]).split():
                self._rules.setdefault(target, []).append(rule)

    def __contains__(self, target: str) -> bool:
        return target in self._rules

    @property
    def default_targets(self) -> list[str]:
        """What is made when no target is named."""
        named = self._expand(self._variables.get(".DEFAULT_GOAL", "")).split()
        return named or [target for target in self._rules if re.match(r"\w|\./", target)][:1]

    def find_rules(self, target: str) -> Iterator[Rule]:
        for rule in self._rules.get(target, ()):
            listed = self._expand(rule["prerequisites"])
            prerequisites = [] if _ASSIGNMENT.match(listed) else re.findall(r"[^\s|&()]+", listed)
            recipe = self._expand(rule["recipe"]).replace("$@", target)
            yield Rule(prerequisites, recipe.replace("$<", listed.strip()).replace("$^", listed.strip()))

    def list_recipes(self, targets: Iterable[str]) -> list[str]:
        """Return the recipes of these targets and of all that they need, however indirectly."""
        reached, recipes = list(targets), []
        for target in reached:  # It grows as prerequisites are met.
            for rule in self.find_rules(target):
                reached += [each for each in dict.fromkeys(rule.prerequisites) if each not in reached]
                recipes.append(rule.recipe)
        return recipes

    def _read_lines(self, name: str) -> Iterator[str]:
        """Yield a file's lines, with each included file in its place, and note the variables that they set."""
        if name in self.files or len(self.files) >= _MOST_FILES:
            return
        self.files.append(name)
        for line in self._read(name).replace("\r\n", "\n").replace("\\\n", " ").split("\n"):
            if assignment := _ASSIGNMENT.match(line):
                self._assign(*assignment.groups())
            elif included := _INCLUDE.match(line):
                for other in self._expand(included[1]).split():
                    yield from self._read_lines(other.strip("'\""))
            yield line

    def _assign(self, name: str, operator: str, value: str) -> None:
        value = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", value.partition(" #")[0].strip())
        if operator == "+" and name in self._variables:
            self._variables[name] += f" {value}"
        elif operator != "?" or name not in self._variables:
            self._variables[name] = value

    def _expand(self, text: str) -> str:
        """Fill in the variables. An unknown one is empty or, before a slash, is taken to be the current folder."""
        for _ in range(3):
            text = _VARIABLE.sub(lambda use: self._variables.get(use[1], "." if use[2] else ""), text)
        return text


def read_makefile(read: Callable[[str], str], folder: str = "") -> Makefile:
    """Return the makefile that make would use in a folder. It has no rules if there is none."""

    def read_in_folder(name: str) -> str:
        return read(posixpath.normpath(posixpath.join(folder, name)))

    return Makefile(next(filter(read_in_folder, MAKEFILES), MAKEFILES[-1]), read_in_folder)
