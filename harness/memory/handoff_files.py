"""Reads a handoff from a file: the Markdown that `harness handoff` prints, or TOML, JSON or YAML with its sections."""

import re
from typing import Any

from harness.memory.pages import CHANGED, TITLES, unescape
from harness.model.base import documents
from harness.model.base.errors import BadInput, did_you_mean
from harness.model.base.text import strip_controls
from harness.model.memory.handoffs import LONGEST, NewHandoff

LARGEST_FILE = 2**20
_SECTIONS = {title.casefold(): name for name, title in TITLES.items()} | {name: name for name in TITLES}
_ITEM = re.compile(r"(\s*)(?:[-*+]|\d+[.)])\s+(?:\[ \]\s+)?(.*)")
_DETAIL = re.compile(r"(at|recheck|saw|rechecked|printed):\s*(.*)", re.IGNORECASE)


def decode_handoff(data: bytes, source: str) -> str:
    if len(data) > LARGEST_FILE:
        raise BadInput("handoff.invalid", f"{source}: the limit is {LONGEST:,} characters.", "shorten it")
    return documents.decode(data, source, "handoff")


def read_handoff(data: bytes, source: str) -> tuple[object, str | None]:
    """Parse a handoff file. Return what was written, and the version that it says it was made on."""
    text = decode_handoff(data, source)
    if source.lower().endswith((".json", ".toml", ".yaml", ".yml")):
        if isinstance(table := documents.parse(data, source, "handoff"), dict):  # An option may yet give `stands`.
            documents.validate(NewHandoff, {"stands": "?"} | table, documents.Source(source, data), "handoff")
        return table, None
    if text.lstrip().startswith("{"):
        return documents.parse(data, f"{source}.json", "handoff"), None
    preface, sections = _split_sections(strip_controls(text), source)
    version = re.search(r"(?m)^Version ([0-9a-f]{10}), saved by", preface)
    if stray := re.sub(r"(?m)^(?:# .*|Version [0-9a-f]{10}, saved by.*)$", "", preface).strip():
        sections["stands"] = [stray, "", *sections.get("stands", ())]
    written = {
        name: _parse_stands(lines) if name == "stands" else _parse_items(name, lines)
        for name, lines in sections.items()
    }
    return written, version[1] if version else None


def _split_sections(text: str, source: str) -> tuple[str, dict[str, list[str]]]:
    preface: list[str] = []
    sections: dict[str, list[str]] = {}
    lines, in_code, level = preface, False, None
    for number, line in enumerate(text.split("\n"), start=1):
        in_code ^= line.startswith(("```", "~~~"))
        heading = None if in_code else re.fullmatch(r"(#{1,6})\s+(.*)", line)
        title = " ".join(heading[2].strip("#: \t").split()) if heading else ""
        if heading and (name := _SECTIONS.get(title.casefold()) or title == CHANGED):
            lines, level = sections.setdefault(name, []) if isinstance(name, str) else [], len(heading[1])
        elif level and title.startswith("Handoff for "):
            message = f"{source}:{number}: a second version starts here."
            raise BadInput("handoff.two-versions", message, "merge it into the first, and take it out")
        elif heading and len(heading[1]) <= (level or 2) and (level or len(heading[1]) == 2):
            hint = did_you_mean(title, TITLES.values(), f"the sections are: {', '.join(TITLES.values())}")
            raise BadInput("handoff.unknown-section", f'{source}:{number}: there is no section "{title:.80}".', hint)
        else:
            lines.append(line)
    return "\n".join(preface), sections


def _parse_stands(lines: list[str]) -> str:
    return unescape("\n".join(re.sub(r"^> ?", "", line) for line in lines).strip())


def _parse_items(name: str, lines: list[str]) -> list[Any]:
    """Parse a section into one item for each bullet or paragraph. What is indented beneath one belongs to it."""
    items: list[dict[str, str]] = []
    is_open = in_code = False
    for line in lines:
        bullet, was_in_code = _ITEM.fullmatch(line), in_code
        in_code ^= line.lstrip().startswith(("```", "~~~"))
        if items and (in_code or was_in_code or line.startswith("  >")):
            items[-1]["text"] += "\n" + (unescape(line[4:]) if line.startswith("  >") else line.removeprefix("  "))
        elif not line.strip():
            is_open = False
        elif name == "observations" and items and (detail := _DETAIL.fullmatch(bullet[2] if bullet else line.strip())):
            if (key := detail[1].lower()) in ("at", "recheck", "saw"):
                items[-1][key] = re.sub(r"^(`+) ?(.*?) ?\1$", r"\2", detail[2].strip())
        elif items and (line[0].isspace() or (is_open and not bullet)):
            items[-1]["text"] += ("\n" if bullet else " ") + line.strip()
        else:
            items.append({"text": unescape((bullet[2] if bullet else line).strip())})
            is_open = True
    return items if name == "observations" else [item["text"] for item in items]
