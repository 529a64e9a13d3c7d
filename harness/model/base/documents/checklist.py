"""Reads a Markdown checklist as a plan: each unticked item is a task, and the text under it is its brief."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt

from harness.model.base.documents.values import Malformed, Path
from harness.model.base.ids import digest
from harness.model.base.text import slug

_LARGEST = 2**20
_AS_TYPED = str.maketrans(
    {"\u2610": "[ ]", "\u2611": "[x]", "\u2612": "[x]", "\uff3b": "[", "\uff3d": "]"}
    | dict.fromkeys("\u200b\u2060\ufeff", "")
)
"""Boxes and invisible characters, as other programs export them."""
_MARGIN = re.compile(r"[\s>]*+")
_BULLET = re.compile(r"(?:[-*+\u2022\u25e6\u25aa\u2013\u2014]|\d{1,9}[.)])")
_BOX = re.compile(r"(?!\[[xX]?\][(:\[])\\?\[\s*+([xX\u2713\u2714]?)\s*+\\?\]")  # Not a link that is named x.
_ITEM = re.compile(rf"({_BULLET.pattern}\s*+)?{_BOX.pattern}\s*+(.*)")
_NEARLY_ITEM = re.compile(rf"(?:[\s>#|_*+-]|\d++[.)])*+\[(?:\s++|[xX])\]\s|{_BULLET.pattern}\s*+\[[^\d\]]\]\s")
_HOW = 'write it as "- [ ] Title", in line with the other items, or tick it with an x'


@dataclass
class Item:
    """A line with a box, and the text beneath it."""

    line: int
    margin: str
    is_ticked: bool
    title: str
    title_end: int
    end: int
    """With `title_end`, where Markdown takes the item and its first paragraph to end, in lines."""
    body: list[str] = field(default_factory=list)

    def remove_quote_marks(self, line: str) -> str:
        """Blank the `>` of a quotation that the whole item stands in."""
        return line.replace(">", " ", min(self.margin.count(">"), _split_margin(line)[0].count(">")))

    def holds(self, number: int, line: str) -> bool:
        """Tell whether the line is part of this item. People often indent by less than Markdown asks."""
        line = self.remove_quote_marks(line)
        return not line.strip() or number < self.end or len(line) - len(line.lstrip()) > len(self.margin)


def load(text: str, lines: dict[Path, int] | None = None) -> dict[str, Any]:
    """Return the checklist as a plan document, and fill `lines` with the line of each task.

    Each id is the one that `harness add` would give. A ticked item still has its id, so ticking renames no other.
    """
    tasks: list[dict[str, str]] = []
    titles: dict[str, str] = {}
    unticked: set[str] = set()
    for item in read_items(text):
        title, brief = " ".join(item.title.split()), textwrap.dedent("\n".join(item.body)).strip("\n")
        if not title and brief and not item.is_ticked:
            raise Malformed("this item has no title", item.line, "put its title after the box")
        if not title:
            continue
        id = slug(title) if titles.setdefault(slug(title), title) == title else f"{slug(title)}-{digest(title)[:6]}"
        if not item.is_ticked:
            if id in unticked:
                raise Malformed(f'the item "{title}" appears twice', item.line)
            unticked.add(id)
            if lines is not None:
                lines["task", len(tasks)] = item.line
            tasks.append({"id": id, "title": title} | ({"brief": brief} if brief else {}))
    if not titles:
        raise Malformed('it has no item such as "- [ ] Serve orders". To plan from prose, use `plan --from`')
    return {"task": tasks}


def read_items(text: str, prose: dict[int, str] | None = None) -> list[Item]:
    """Find the items, and give every other line to the innermost item that holds it.

    With `prose`, fill that with the lines that no item holds, by number, and let a stray box pass as text.
    """
    if len(text) > _LARGEST:
        raise Malformed("it is over the limit of 1 MiB for a checklist")
    written = text.split("\n")
    tidy = [_tidy_line(line) for line in written]
    starts, fenced, comments = _find_blocks(tidy)
    items: list[Item] = []
    enclosing: list[Item] = []
    for number, line in enumerate(tidy):
        margin, rest = _split_margin(line := comments.get(number, line))
        if number in comments:
            if not rest:
                continue
            starts[number] = number + 1, number + 1  # Markdown sees no item after a comment.
        while enclosing and not enclosing[-1].holds(number, line):
            enclosing.pop()
        box = _ITEM.fullmatch(rest) if number not in fenced else None
        if box and box[1] and number in starts:
            items.append(Item(number + 1, margin, bool(box[2]), box[3], *starts[number]))
            enclosing.append(items[-1])
        elif prose is None and number not in fenced and _NEARLY_ITEM.match(f"{rest} "):
            raise Malformed("this line has a box, but is not an item of the list", number + 1, _HOW)
        elif enclosing:
            item = enclosing[-1]
            if number < item.title_end and not item.body and not re.match(rf"{_BULLET.pattern}\s", rest):
                item.title += f" {rest}"
            else:
                item.body.append(item.remove_quote_marks(written[number] if number in fenced else line).rstrip())
        elif prose is not None and number not in fenced:
            prose[number + 1] = line.rstrip()
    return items


def _tidy_line(line: str) -> str:
    """Rewrite the start of a line as Markdown wants it: plain spaces, a bullet, one space and a regular box."""
    margin, rest = _split_margin(line.lstrip("\u200b\u2060\ufeff"))
    margin = re.sub(r"\s", " ", margin.expandtabs(4))
    box = _ITEM.fullmatch(rest[:16].translate(_AS_TYPED) + rest[16:])
    if box and (box[1] or not rest.startswith("[]")):
        bullet = (box[1] or "").strip()
        return f"{margin}{bullet if bullet[:1].isdecimal() else '-'} [{'x' if box[2] else ' '}] {box[3]}"
    return margin + re.sub(r"^[\u2022\u25e6\u25aa]\s|^-[^\S ]", "- ", rest)


def _split_margin(line: str) -> tuple[str, str]:
    end = found.end() if (found := _MARGIN.match(line)) else 0
    return line[:end], line[end:]


def _find_blocks(lines: list[str]) -> tuple[dict[int, tuple[int, int]], set[int], dict[int, str]]:
    """Return where each list item's first paragraph and the item end, the fenced lines, and the commented ones.

    Each commented line comes with what is left of it: the last may have text after its comment.

    A fence or a comment that is never closed counts as neither, so that it cannot swallow the items below it.
    """
    tokens = MarkdownIt("commonmark").disable("inline").parse("\n".join([*lines, ""]))
    starts: dict[int, tuple[int, int]] = {}
    fenced: set[int] = set()
    comments: dict[int, str] = {}
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if token.map and token.type == "list_item_open" and following and following.map:
            starts[token.map[0]] = following.map[1], token.map[1]
        elif token.map and token.type == "fence" and token.content.count("\n") < len(range(*token.map)) - 1:
            fenced.update(range(*token.map))
        elif token.map and token.type == "html_block" and re.match(r"(?s)\s*<!--.*-->", token.content):
            comments |= dict.fromkeys(range(*token.map), "")
            comments[token.map[1] - 1] = _tidy_line(_remove_comments("\n".join(lines[slice(*token.map)])))
    return starts, fenced, comments


def _remove_comments(text: str) -> str:
    closed, end, rest = text.rpartition("-->")  # Searching past the last one would take quadratic time.
    return re.sub(r"(?s)<!(?=--).*?-->[ \t]*", "", closed + end) + rest.lstrip()
