"""Reads YAML as JSON's values.

Only `true`, `false`, `null` and plain numbers are not text, so `no` is an id like any other. Values are built from the
parser's events, so that a limit is met before the work that it limits is done.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from harness.model.base.documents.values import DEEPEST, MOST_VALUES, Malformed, Path, keep_number_text, parse_float

_WORDS = {
    form: value
    for word, value in {"true": True, "false": False, "null": None}.items()
    for form in (word, word.title(), word.upper())
}
_MERGE = "<<"
_MOST_TEXT = 64 * 2**20
_PROSE = ("title", "brief", "criteria", "text", "quote")
_JOINED_HASH = re.compile(r"[ \t]*+#[^\s#]")
_HASH_AS_WORD = re.compile(r" #")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")


@dataclass
class _Builder:
    """A builder of values from the parser's events, which enforces the limits as it goes."""

    events: Iterator[Any]
    lines: dict[Path, int] | None
    written: list[str]
    """The document's lines, if it has a `#` at all."""
    anchors: dict[str, tuple[Any, int, int]] = field(default_factory=dict)
    values: int = 0
    characters: int = 0
    """Both counts are of the document with its aliases written out."""

    def value(self, event: Any, path: Path) -> Any:
        line, before = event.start_mark.line + 1, (self.values, self.characters)
        if self.lines is not None:
            self.lines.setdefault(path, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise Malformed(f"*{event.anchor} names no anchor before it. If it is text, quote it", line)
            value, *size = self.anchors[event.anchor]
            self._count(line, *size)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise Malformed(f"the tag {event.tag} is not supported. If it is text, quote it", line)
        if len(path) > DEEPEST:
            raise Malformed(f"it is nested over {DEEPEST} deep", line)
        self._count(line, 1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value = _parse_scalar(event.value) if event.implicit[0] and not event.tag else event.value
            if self.written and not event.style:
                self._refuse_if_cut_short(event, value, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [
                self.value(item, (*path, place)) for place, item in enumerate(self._read_until(yaml.SequenceEndEvent))
            ]
        else:
            value = self._build_mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before[0], self.characters - before[1]
        return value

    def _refuse_if_cut_short(self, event: Any, value: object, path: Path) -> None:
        """Refuse an unquoted value if the comment after it may be the rest of its text, as in `Fix issue #12`."""
        if (number := event.end_mark.line) >= len(self.written):
            return
        line = self.written[number]
        is_prose = next((key for key in reversed(path) if isinstance(key, str)), None) in _PROSE
        is_text = is_prose or isinstance(value, str) or not event.value
        is_phrase = bool(event.value) and (is_prose or " " in event.value)
        rest = line[event.end_mark.column : event.end_mark.column + 200]
        if not rest.strip() and number + 1 < len(self.written):
            number = next((n for n in range(number + 1, len(self.written)) if self.written[n].strip()), number + 1)
            rest = self.written[number]
            indent = min(event.start_mark.column, len(line) - len(line.lstrip(" -")) + 1)
            word = r"[^\s#-]" if is_prose or is_phrase else r"\d"  # Elsewhere it is a key that is commented out.
            is_cut = is_text and re.match(rf" {{{max(indent, 1)},}}#{word}", rest)
        else:
            is_cut = (is_text and _JOINED_HASH.match(rest)) or (is_phrase and _HASH_AS_WORD.match(rest))
        if is_cut:
            hint = 'put the value in quotes or, if that is a comment, start it with two spaces and "# "'
            raise Malformed(f'"{rest.strip():.60}" would be dropped as a comment', number + 1, hint)

    def _build_mapping(self, path: Path) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key in self._read_until(yaml.MappingEndEvent):
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                raise Malformed("a key must be text", line)
            if key.value in own:
                raise Malformed(f'the key "{key.value}" appears twice', line)
            if self.lines is not None:
                self.lines[(*path, key.value)] = line
            self._count(line, 0, len(key.value))
            own[key.value] = value = self.value(next(self.events), (*path, key.value))
            if key.value == _MERGE and not all(isinstance(each, dict) for each in _to_list(value)):
                raise Malformed(f"{_MERGE} takes mappings", line)
        inherited = reversed(_to_list(own.pop(_MERGE, [])))
        return {key: value for mapping in (*inherited, own) for key, value in mapping.items()}

    def _read_until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def _count(self, line: int, values: int, characters: int) -> None:
        self.values, self.characters = self.values + values, self.characters + characters
        if self.values > MOST_VALUES or self.characters > _MOST_TEXT:
            raise Malformed(f"with its aliases written out, it has over {MOST_VALUES:,} values or 64 MiB of text", line)


def _get_line(mark: Any) -> int | None:
    return None if mark is None else int(mark.line) + 1


def load(text: str, lines: dict[Path, int] | None = None) -> Any:
    """Parse a single YAML document, and fill `lines` with the line of each value."""
    events = iter(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    builder = _Builder(events, lines, _LINE_BREAK.split(text) if "#" in text else [])
    documents = []
    try:
        for event in (event for event in builder.events if isinstance(event, yaml.NodeEvent)):
            documents += [value] if (value := builder.value(event, ())) is not None else []
            if len(documents) > 1:
                raise Malformed("it holds a second document", _get_line(event.start_mark))
    except yaml.MarkedYAMLError as error:
        is_deep = "nesting depth" in str(error.problem)  # libyaml reads ahead of us.
        problem = f"it is nested over {DEEPEST} deep" if is_deep else str(error.problem)
        raise Malformed(problem, _get_line(error.problem_mark)) from None
    except yaml.YAMLError as error:
        raise Malformed(str(error).partition("\n")[0]) from None
    return documents[0] if documents else {}


def _parse_scalar(text: str) -> object:
    if text in _WORDS or text in ("", "~"):
        return _WORDS.get(text)
    if re.fullmatch(r"[-+]?[0-9]{1,100}", text):
        return keep_number_text(text, int(text))
    return (
        parse_float(text) if re.fullmatch(r"[-+]?([0-9]{1,100}\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", text) else text
    )


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
