"""Makes small deliberate mistakes in lines of code, in any common language, to measure reviewers with."""

import re
from collections.abc import Iterator

from harness.model.gate.measures import Defect
from harness.model.gate.paths import is_source, is_test

_NOT_LOGIC = re.compile(r"\s*(#|//|/\*|\*|--|import\b|from\b|use\b|package\b|@|\"\"\"|\'\'\')")
_STRING_OR_COMMENT = re.compile(r"""(["'`])(?:\\.|(?!\1).)*(?:\1|$)|\s(?:#|//).*""")
_MISTAKES = {
    "comparison": {
        " == ": " != ",
        " != ": " == ",
        " === ": " !== ",
        " !== ": " === ",
        " is not ": " is ",
        " not in ": " in ",
    },
    "boundary": {" < ": " <= ", " <= ": " < ", " > ": " >= ", " >= ": " > "},
    "logic": {" and ": " or ", " or ": " and ", " && ": " || ", " || ": " && ", "if not ": "if ", "(!": "("},
    "arithmetic": {" + ": " - ", " - ": " + ", " * ": " + ", " += ": " -= ", " -= ": " += "},
    "constant": {"True": "False", "False": "True", "true": "false", "false": "true"},
    "wrong call": {"min(": "max(", "max(": "min(", "any(": "all(", "all(": "any("},
}
_LOOKS_LIKE_CODE = re.compile(r"[=(){}\[\];]|:\s*$|^\s*return\b")


def list_defects(path: str, patch: str) -> Iterator[Defect]:
    """Yield each way to break one line that this patch adds. Some will turn out to be harmless."""
    if not is_source(path) or is_test(path):
        return
    for number, line in _find_added_lines(patch):
        code = _STRING_OR_COMMENT.sub(lambda found: "\0" * len(found[0]), line)
        if _NOT_LOGIC.match(line) or not _LOOKS_LIKE_CODE.search(code):
            continue
        for kind, start, end, new in _find_mutations(code):
            if not re.search(r"\w=$", code[:start]):  # A keyword argument is more often a preference than a rule.
                yield Defect(path=path, line=number, kind=kind, text=line[:start] + new + line[end:])


def _find_mutations(code: str) -> Iterator[tuple[str, int, int, str]]:
    """Yield each possible mistake in a line: its kind, its start and end, and the text to put there."""
    for kind, swaps in _MISTAKES.items():
        for old, new in swaps.items():
            edges = (r"\b" if edge.isalpha() else "" for edge in (old[0], old[-1]))
            yield from ((kind, *found.span(), new) for found in re.finditer(re.escape(old).join(edges), code))
    for found in re.finditer(r"(?<![\w.])[0-9](?![\w.])", code):  # One more than a large number is seldom wrong.
        yield "off by one", *found.span(), str(int(found[0]) + 1)


def _find_added_lines(patch: str) -> Iterator[tuple[int, str]]:
    number = 0
    for line in patch.split("\n"):
        if hunk := re.match(r"@@ -\S+ \+(\d+)", line):
            number = int(hunk[1])
        elif number and line.startswith(("+", " ")):
            if line[0] == "+":
                yield number, line[1:]
            number += 1
