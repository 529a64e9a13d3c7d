"""Bytes to values, in the language that a file's name says."""

import json
import re
import tomllib
from contextlib import suppress
from typing import Any, NoReturn, Self

from harness.model.base.documents import lines
from harness.model.base.documents.values import DEEPEST, Malformed, Path, fraction, refuse_crowded, refuse_excess
from harness.model.base.errors import BadInput

LARGEST = 16 * 2**20
_LANGUAGES = {"json": "JSON", "yaml": "YAML", "yml": "YAML", "md": "Markdown", "markdown": "Markdown"}
# A dotted key costs tomllib the square of its length.
_DEEP_KEY = re.compile(
    rf"""(?m)(?:^|[{{,])[ \t\[]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{DEEPEST}}}"""
)


class Source(str):
    """A file's name, which can also say on what line of the file a value is."""

    data: bytes

    def __new__(cls, name: str, data: bytes) -> Self:
        source = super().__new__(cls, name)
        source.data = data
        return source


def at(source: str, *path: str | int) -> str:
    """Such as `plan.toml:12`. For a value that is missing, the line is that of what should hold it."""
    if not isinstance(source, Source):
        return source
    text, language, known = decode(source.data, source, "file"), language_of(source), dict[Path, int]()
    if language == "JSON":
        known = dict(lines.in_json(text))
    elif language != "TOML":
        _loaded(text, language, known)
    for outer in (path[:end] for end in range(len(path), 0, -1)):
        if line := lines.in_toml(text, outer) if language == "TOML" else known.get(outer):
            return f"{source}:{line}"
    return source


def language_of(name: str) -> str:
    return _LANGUAGES.get(name.lower().rpartition(".")[2], "TOML")


def decode(data: bytes, source: str, kind: str, *, limited: bool = False) -> str:
    if limited and len(data) > LARGEST:
        raise BadInput(f"{kind}.too-large", f"{source}: it is over the limit of {LARGEST >> 20} MiB.", "split it")
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{kind}.encoding", f"{source}:{line}: not UTF-8.", "save it as UTF-8") from None


def as_text(data: bytes) -> str:
    """For a file that is of use even if some of it is not text."""
    return data.decode(json.detect_encoding(data), errors="replace")


def parse(data: bytes, source: str, kind: str) -> Any:
    """TOML, unless `source` ends as another language's files do. `kind` prefixes the error codes."""
    text, language = decode(data, source, kind, limited=True), language_of(source)
    hint = None
    try:
        refuse_excess(document := _loaded(text, language))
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
    hint = hint or _remedy(problem, *["", *text.split("\n", line)][line - 1 : line + 1] if line else ())
    raise BadInput(f"{kind}.syntax", message, hint)


def _remedy(problem: str, line_before: str = "", line: str = "") -> str:
    if "appears twice" in problem:
        return "remove one of the two, or name it differently"
    if "\N{NO-BREAK SPACE}" in line_before + line:
        return "that line or the one before has a no-break space, as text from a web page may: type a plain one"
    if "mapping values are not allowed" in problem or "expected alphabetic" in problem:
        return "put the value in quotes: YAML gives `: ` and a leading `*` meanings of their own"
    if line.lstrip(" ").startswith("\t") and ("token" in problem or "tab" in problem):
        return "indent with spaces: YAML allows no tabs there"
    return "take out the code fence" if line.startswith("```") else "correct it, and try again"


def _loaded(text: str, language: str, known: dict[Path, int] | None = None) -> Any:
    if language in ("JSON", "TOML"):
        refuse_crowded(text)
    if language == "JSON":
        return strict_json(text)
    if language == "YAML":
        from harness.model.base.documents import yaml  # Each is slow to import.

        return yaml.load(text, known)
    if language == "Markdown":
        from harness.model.base.documents import checklist

        return checklist.load(text, known)
    if deep := _DEEP_KEY.search(text):
        raise Malformed(f"it is nested over {DEEPEST} deep", text.count("\n", 0, deep.end()) + 1)
    return tomllib.loads(text, parse_float=fraction)


def strict_json(text: str | bytes) -> Any:
    """JSON without what Python tolerates and others do not: repeated keys, NaN and half characters."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise _repeated(text if isinstance(text, str) else text.decode(errors="replace"))
        return found

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(text, object_pairs_hook=unique, parse_constant=refuse, parse_float=fraction)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise ValueError(f"it is nested over {DEEPEST} deep") from None
    return value


def _repeated(text: str) -> Malformed:
    seen = set()
    with suppress(ValueError, IndexError):
        for path, line in lines.in_json(text):
            if path in seen:
                return Malformed(f'the key "{path[-1]}" appears twice', line)
            seen.add(path)
    return Malformed("a key appears twice")
