"""A Markdown checklist as a plan of titles."""

import re
from typing import Any

from markdown_it import MarkdownIt

from harness.core.documents.values import Malformed, Path
from harness.core.ids import digest
from harness.core.text import slug

_LARGEST = 2**20


def load(text: str, lines: dict[Path, int] | None = None) -> dict[str, Any]:
    """Each id is the one that `harness add` would give. A ticked item still has its id, so ticking renames no other."""
    if len(text) > _LARGEST:
        raise Malformed("it is over the limit of 1 MiB for a checklist")
    tokens, tasks = MarkdownIt("commonmark").disable("inline").parse(text), list[dict[str, str]]()
    titles: dict[str, str] = {}
    unticked: set[str] = set()
    for item, inline in zip(tokens, tokens[2:], strict=False):
        box = re.fullmatch(r"(?s)\[([ xX]?)\](?:\s+(.*))?", inline.content) if item.type == "list_item_open" else None
        if not (box and inline.type == "inline" and (title := " ".join((box[2] or "").split()))):
            continue
        id = slug(title) if titles.setdefault(slug(title), title) == title else f"{slug(title)}-{digest(title)[:6]}"
        if not box[1].strip():
            if id in unticked:
                raise Malformed(f'the item "{title}" appears twice', item.map[0] + 1 if item.map else None)
            unticked.add(id)
            if lines is not None and item.map:
                lines["task", len(tasks)] = item.map[0] + 1
            tasks.append({"id": id, "title": title})
    if not titles:
        raise Malformed('it has no item such as "- [ ] Serve orders". To plan from prose, use `plan --from`')
    return {"task": tasks}
