"""Parses bytes into plain values, in the language that the file's name indicates."""

import json
import re
import tomllib
from contextlib import suppress
from typing import Any, NoReturn, Self

from harness.model.base.documents import lines
from harness.model.base.documents.values import (
    DEEPEST,
    Malformed,
    Path,
    check_size_and_depth,
    check_size_before_parsing,
    parse_float,
)
from harness.model.base.errors import BadInput

LARGEST = 16 * 2**20
_LANGUAGES = {"json": "JSON", "yaml": "YAML", "yml": "YAML", "md": "Markdown", "markdown": "Markdown"}
# A dotted key costs tomllib the square of its length.
_DEEP_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{DEEPEST}}}"""
)


class Source(str):
    """A file's name that also carries its bytes, so that an error can give a value's line."""

    data: bytes

    def __new__(cls, name: str, data: bytes) -> Self:
        source = super().__new__(cls, name)
        source.data = data
        return source


def locate(source: str, *path: str | int) -> str:
    """Return the file and line of a value, such as `plan.toml:12`, or only the file if the line is unknown.

    For a value that is missing, the line is that of what should hold it.
    """
    if not isinstance(source, Source):
        return source
    text, language, known = decode(source.data, source, "file"), detect_language(source), dict[Path, int]()
    if language == "JSON":
        known = dict(lines.scan_json(text))
    elif language != "TOML":
        _load(text, language, known)
    for outer in (path[:end] for end in range(len(path), 0, -1)):
        if line := lines.find_in_toml(text, outer) if language == "TOML" else known.get(outer):
            return f"{source}:{line}"
    return source


def detect_language(name: str) -> str:
    return _LANGUAGES.get(name.lower().rpartition(".")[2], "TOML")


def decode(data: bytes, source: str, kind: str, *, limited: bool = False) -> str:
    """Decode a file as UTF-8, 16 or 32, with Unix line ends. With `limited`, refuse one that is too large."""
    if limited and len(data) > LARGEST:
        raise BadInput(f"{kind}.too-large", f"{source}: it is over the limit of {LARGEST >> 20} MiB.", "split it")
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{kind}.encoding", f"{source}:{line}: not UTF-8.", "save it as UTF-8") from None


def decode_lossily(data: bytes) -> str:
    """Decode a file, replacing invalid bytes. This suits one that is useful even if some of it is not text."""
    return data.decode(json.detect_encoding(data), errors="replace")


def parse(data: bytes, source: str, kind: str) -> Any:
    """Parse a file as TOML, unless `source` has another language's suffix. `kind` prefixes the error codes."""
    text, language = decode(data, source, kind, limited=True), detect_language(source)
    hint = None
    try:
        check_size_and_depth(document := _load(text, language))
        return document
    except RecursionError:
        problem, line = f"it is nested over {DEEPEST} deep", None
    except json.JSONDecodeError as error:
        problem, line = error.msg, error.lineno
    except ValueError as error:
        problem, line, hint = str(error), getattr(error, "line", None), getattr(error, "hint", None)
        if placed := re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", problem):
            problem, line = placed[1].replace("Cannot overwrite a value", "a key appears twice"), int(placed[2])
    message = f"{source}{f':{line}' if line else ''}: not valid {language}: {problem}."
    hint = hint or _suggest_fix(problem, *["", *text.split("\n", line)][line - 1 : line + 1] if line else ())
    raise BadInput(f"{kind}.syntax", message, hint)


def _suggest_fix(problem: str, line_before: str = "", line: str = "") -> str:
    if "appears twice" in problem:
        return "remove one of the two, or name it differently"
    if "\N{NO-BREAK SPACE}" in line_before + line:
        return "that line or the one before has a no-break space, as text from a web page may: type a plain one"
    if "mapping values are not allowed" in problem or "expected alphabetic" in problem:
        return "put the value in quotes: YAML gives `: ` and a leading `*` meanings of their own"
    if line.lstrip(" ").startswith("\t") and ("token" in problem or "tab" in problem):
        return "indent with spaces: YAML allows no tabs there"
    return "take out the code fence" if line.startswith("```") else "correct it, and try again"


def _load(text: str, language: str, known: dict[Path, int] | None = None) -> Any:
    if language in ("JSON", "TOML"):
        check_size_before_parsing(text)
    if language == "JSON":
        return parse_strict_json(text)
    if language == "YAML":
        from harness.model.base.documents import yaml  # Each is slow to import.

        return yaml.load(text, known)
    if language == "Markdown":
        from harness.model.base.documents import checklist

        return checklist.load(text, known)
    if deep := _DEEP_KEY.search(text):
        raise Malformed(f"it is nested over {DEEPEST} deep", text.count("\n", 0, deep.end()) + 1)
    return tomllib.loads(text, parse_float=parse_float)


def parse_strict_json(text: str | bytes) -> Any:
    """Parse JSON, refusing what Python tolerates and others do not: repeated keys, NaN and lone surrogates."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise _make_repeated_key_error(text if isinstance(text, str) else text.decode(errors="replace"))
        return found

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(text, object_pairs_hook=unique, parse_constant=refuse, parse_float=parse_float)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise ValueError(f"it is nested over {DEEPEST} deep") from None
    return value


def _make_repeated_key_error(text: str) -> Malformed:
    seen = set()
    with suppress(ValueError, IndexError):
        for path, line in lines.scan_json(text):
            if path in seen:
                return Malformed(f'the key "{path[-1]}" appears twice', line)
            seen.add(path)
    return Malformed("a key appears twice")
