"""Reads the rules of a makefile or a justfile, to tell what a target would run. It runs nothing.

The rules, commands and values of every branch of a conditional count. Functions and pattern rules are not worked out.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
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
_PARAMETERS = re.compile(r"""(?m)^(@?[\w-]+)(?: +[$*+]*\w+(?:=(?:"[^"]*"|'[^']*'|\w+))?)+ *(?=:(?!=))""")
"""Those of a justfile's recipe."""
_MOST_FILES, _MOST_READINGS, _LONGEST_LINE = 200, 64, 20_000


class Rule(NamedTuple):
    """What one target needs first, and its commands, with their variables filled in."""

    prerequisites: list[str]
    recipe: str


class Makefile:
    """A file of rules, together with all that it includes."""

    def __init__(self, name: str, read: Callable[[str], str]) -> None:
        """Parse the file of this name. `read` gives a file's text, which is empty if there is no such file."""
        self.files: list[str] = []
        self._read, self._variables = read, {"MAKE": ["make"]}
        self._is_justfile, self._open_conditionals = name.lower().endswith(("justfile", ".just")), 0
        self._rules: dict[str, list[re.Match[str]]] = {}
        text = "\n".join(self._read_lines(name))
        for rule in _RULE.finditer(_PARAMETERS.sub(r"\1", text) if self._is_justfile else text):
            for target in self._expand(rule["targets"]).split():
                self._rules.setdefault(target, []).append(rule)

    def __contains__(self, target: str) -> bool:
        return target in self._rules

    @property
    def default_targets(self) -> list[str]:
        """What is made when no target is named."""
        named = self._expand(" ".join(self._variables.get(".DEFAULT_GOAL", ()))).split()
        return named or [target for target in self._rules if re.match(r"\w|\./", target)][:1]

    def find_rules(self, target: str) -> Iterator[Rule]:
        for rule in self._rules.get(target, ()):
            listed = " ".join(self._expand(rule["prerequisites"]).split())
            prerequisites = [] if _ASSIGNMENT.match(listed) else re.findall(r"[^\s|&()]+", listed)
            recipe = "\n".join(map(self._expand, rule["recipe"].split("\n"))).replace("$@", target)
            yield Rule(prerequisites, recipe.replace("$<", listed).replace("$^", listed))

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
            if not (self._is_justfile and line.startswith(" ")):  # That is a recipe's.
                yield from self._obey(line)
            yield line

    def _obey(self, line: str) -> Iterator[str]:
        """Note what a line sets, and yield the lines of what it includes."""
        if assignment := _ASSIGNMENT.match(line):
            self._assign(*assignment.groups(), is_certain=not self._open_conditionals)
        elif for_target := re.match(rf"[\w./$][^#:=]*:{_ASSIGNMENT.pattern}", line):
            self._assign(*for_target.groups(), is_certain=False)
        elif included := _INCLUDE.match(line):
            for other in self._expand(included[1]).split():
                yield from self._read_lines(other.strip("'\""))
        elif conditional := re.match(rf" *({_CONDITIONAL})", line):
            self._open_conditionals += {"else": 0, "endif": -1}.get(conditional[1], 1)

    def _assign(self, name: str, operator: str, value: str, *, is_certain: bool) -> None:
        """Set the values that a variable may have. Unless the line is certain to set it, it may keep an older one."""
        value = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", value.partition(" #")[0].strip())
        old = self._variables.get(name, [])
        value = f"$({name}) {value}" if operator == "+" else value
        new = [_fill_in(value, name, each).strip() for each in old or [""]]
        keeps_old = not is_certain or operator == "?"
        self._variables[name] = list(dict.fromkeys([*(old if keeps_old else ()), *new]))[:_MOST_READINGS]

    def _expand(self, text: str) -> str:
        """Fill in the variables, with a line for each way to do that. If there are too many, each value is in one."""
        readings = [text]
        for _ in range(3):
            for name in dict.fromkeys(use[1] for each in readings for use in _VARIABLE.finditer(each)):
                values: Sequence[str | None] = self._variables.get(name) or (None,)
                pairs = sorted(product(range(len(readings)), range(len(values))), key=all)
                kept = pairs[: max(_MOST_READINGS, len(readings) + len(values) - 1)]
                readings = list(dict.fromkeys(_fill_in(readings[one], name, values[other]) for one, other in kept))
        return "\n".join(readings)


def _fill_in(text: str, name: str, value: str | None) -> str:
    """Replace the uses of one variable. An unknown one is empty or, before a slash, is the current folder."""

    def replace(use: re.Match[str]) -> str:
        if use[1] != name:
            return use[0]
        return "." if value is None and use[2] else value or ""

    return _VARIABLE.sub(replace, text)[:_LONGEST_LINE]


def read_makefile(read: Callable[[str], str], folder: str = "") -> Makefile:
    """Return the makefile that make would use in a folder. It has no rules if there is none."""

    def read_in_folder(name: str) -> str:
        return read(posixpath.normpath(posixpath.join(folder, name)))

    return Makefile(next(filter(read_in_folder, MAKEFILES), MAKEFILES[-1]), read_in_folder)
