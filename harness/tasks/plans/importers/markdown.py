"""Holds what the Markdown lists share: finding numbered boxes and sections, and putting items in order."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from harness.model.base import documents
from harness.model.base.documents.values import Malformed
from harness.model.base.errors import BadInput
from harness.tasks.plans.importers.protocol import Item, ListFile, join_paragraphs

HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*[^\s#])[\s#]*")
_BULLET = r"^[^\S\n]*+(?:(?:[-*+\u2022\u25e6\u25aa\u2013\u2014]|\d{1,9}[.)])[^\S\n]*+)?"
_UNDER_WAY = re.compile(rf"(?m)({_BULLET})\[[-~/>]\]")
_ANY_BOX = r"(?:\\?\[[^]\n]{0,3}\]|[\u2610-\u2612])"


@dataclass(frozen=True)
class Box:
    line: int
    depth: int
    is_ticked: bool
    text: str
    details: str


@dataclass(frozen=True)
class Outline:
    boxes: list[Box]
    prose: dict[int, str]
    """By number, the lines that are in no box, comment or code block."""


def count_boxes(file: ListFile, label: str = "") -> int:
    """Count the lines that have a box and then this pattern. A file that is not Markdown has none."""
    is_markdown = documents.detect_language(file.source) == "Markdown"
    return len(re.findall(rf"(?m){_BULLET}{_ANY_BOX}[^\S\n]*+{label}", file.text)) if is_markdown else 0


def read_outline(file: ListFile, label: str) -> Outline:
    """Split a list into boxes and prose, and refuse a step with this pattern of label that would be taken for prose."""
    from harness.model.base.documents import checklist  # It is slow to import.

    prose: dict[int, str] = {}
    try:
        found = checklist.read_items(_UNDER_WAY.sub(r"\1[ ]", file.text), prose)
    except Malformed as error:
        raise BadInput("plan.too-large", f"{file.source}: {error}.", "split it") from None
    stray = re.compile(rf"[\s#>|*+-]*+{_ANY_BOX}\s*+{label}")
    inside = ((each.line, line) for each in found for line in each.body)
    for number, line in (*prose.items(), *inside):
        if stray.match(line):
            message = f'{file.source}:{number}: "{line.strip()[:40]}" has a box, but is not a step of the list.'
            raise BadInput("plan.syntax", message, 'begin it with "- [ ]" or "- [x]", in line with the other steps')
    boxes = [
        Box(each.line, len(each.margin), each.is_ticked, " ".join(each.title.split()), _tidy_details(each.body))
        for each in found
    ]
    return Outline(boxes, prose)


def _tidy_details(lines: Iterable[str]) -> str:
    return re.sub(r"\n{3,}", "\n\n", textwrap.dedent("\n".join(lines))).strip("\n")


def find_sections(text: str, heading: str) -> Iterator[tuple[re.Match[str], str]]:
    """Yield the match of each heading that begins with this pattern, and the text beneath it."""
    lines = text.split("\n")
    headings = [(number, found) for number, line in enumerate(lines) if (found := HEADING.fullmatch(line))]
    for place, (start, found) in enumerate(headings):
        if wanted := re.match(heading, found[2].replace("*", ""), re.IGNORECASE):
            ends = (number for number, later in headings[place + 1 :] if len(later[1]) <= len(found[1]))
            body = "\n".join(line.rstrip() for line in lines[start + 1 : next(ends, None)])
            yield wanted, body.strip().removesuffix("---").strip()


def list_numbered(text: str) -> dict[str, str]:
    """Return the items of the numbered lists in a text by their numbers, each on one line."""
    found = re.findall(r"(?m)^ {0,3}(?:\d+\.)?(\d+)[.)]? +(.*(?:\n[ \t]+(?!\d+\. )\S.*)*)", text)
    return {number: " ".join(words.split()) for number, words in found}


def join_items(tests: Item, code: Item) -> Item:
    """Make one item of tests that are meant to fail and the code that makes them pass. Alone, they could not land."""
    return code.but(
        brief=join_paragraphs(tests.brief, code.brief),
        background=join_paragraphs(*dict.fromkeys((tests.background, code.background))),
        criteria=(*tests.criteria, *code.criteria),
        steps=(*tests.steps, *code.steps),
    )


def put_in_order(items: Sequence[Item], earlier: Mapping[str, Iterable[str]]) -> tuple[Item, ...]:
    """Have each item come after those that are given for its label, less any that another implies.

    An item is moved down the list only as far as it must be to stand below them.
    """
    written = {item.label: place for place, item in enumerate(items)}
    sorter = TopologicalSorter({label: [each for each in earlier[label] if each in written] for label in written})
    sorter.prepare()
    ready: list[int] = []
    moved = []
    while sorter.is_active():
        ready = sorted([*ready, *map(written.__getitem__, sorter.get_ready())])
        moved.append(items[ready.pop(0)])
        sorter.done(moved[-1].label)
    items = moved
    places = {item.label: place for place, item in enumerate(items)}
    implied: dict[str, int] = {}  # A bit for each item that it comes after, directly or not.
    ordered = []
    for item in items:
        after, bits = [], 0
        for other in sorted((each for each in earlier[item.label] if each in implied), key=lambda e: -places[e]):
            if not bits >> places[other] & 1:
                after.append(other)
                bits |= implied[other] | 1 << places[other]
        implied[item.label] = bits
        ordered.append(item.but(after=tuple(reversed(after))))
    return tuple(ordered)


def make_unique(label: str, taken: set[str]) -> str:
    """Return the label, with a count if the list has used it before, and add it to those taken."""
    unique, number = label, 1
    while unique in taken:
        unique = f"{label} ({(number := number + 1)})"
    taken.add(unique)
    return unique
