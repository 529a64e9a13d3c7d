"""Cuts a file of notes into passages, each small enough to be one fact."""

import re
import textwrap
from collections.abc import Iterator

from harness.model.base.text import one_line

_LONGEST = 1000


def split_passages(text: str) -> Iterator[str]:
    """Yield runs of consecutive paragraphs, each prefixed with the heading that it has in the file."""
    for title, blocks in _split_sections(re.sub(r"(?s)\A---\n.*?\n---\n", "", text)):
        run = ""
        for block in filter(None, map(str.strip, re.split(r"\n\s*\n", blocks))):
            pieces = [block] if len(block) <= _LONGEST else textwrap.wrap(block, _LONGEST, replace_whitespace=False)
            for piece in pieces:
                if run and len(run) + len(piece) > _LONGEST:
                    yield title + run
                    run = ""
                run = f"{run}\n\n{piece}".strip()
        if run:
            yield title + run


def _split_sections(text: str) -> Iterator[tuple[str, str]]:
    title, in_code = "", False
    lines: list[str] = []
    for line in text.split("\n"):
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if not in_code and (heading := re.fullmatch(r"#{1,6} +(.*)", line)):
            yield title, "\n".join(lines)
            title, lines = f"{one_line(heading[1])}: ", []
        else:
            lines.append(line)
    yield (title, body) if (body := "\n".join(lines).strip()) else ("", title.removesuffix(": "))
