"""From the bytes that someone wrote to a model, or to an error that names the place."""

import codecs
import json
import tomllib
from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel, ValidationError

from harness.core.errors import BadInput

M = TypeVar("M", bound=BaseModel)


def decode(data: bytes, source: str, kind: str) -> str:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"{kind}.encoding", f"{source}:{line}: not UTF-8.", "save it as UTF-8") from None


def strict_json(text: str | bytes) -> Any:
    """JSON without what Python tolerates and others do not: repeated keys, NaN and half characters."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for key, value in pairs:
            if key in seen:
                raise ValueError(f'the key "{key}" appears twice')
            seen[key] = value
        return seen

    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not JSON")

    try:
        value = json.loads(text, object_pairs_hook=unique, parse_constant=refuse)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return value


def parse(data: bytes, source: str, kind: str) -> Any:
    """Read TOML, or JSON if `source` ends in `.json`. `kind` prefixes the error codes."""
    text = decode(data, source, kind)
    language = "JSON" if source.lower().endswith(".json") else "TOML"
    try:
        return strict_json(text) if language == "JSON" else tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"{source}: not valid {language}: {error}."
        raise BadInput(f"{kind}.syntax", message, f"correct {source} and try again") from None


def validate(model: type[M], data: object, source: str, kind: str) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
    place = ": ".join(filter(None, [source, _place(first["loc"], data)]))
    code, hint = "invalid", "correct it, and try again"
    problem = first["msg"].removeprefix("Value error, ")
    if first["type"] == "unknown-key":
        code, hint = "unknown-key", first["ctx"]["hint"]
    elif first["type"] == "missing":
        code, problem = "missing-key", "is required"
    elif first["type"] in ("model_type", "dict_type"):
        problem = "must be a table of keys and values"
    elif first["type"] == "tuple_type":
        problem = "must be a list"
        if isinstance(first["input"], dict):
            hint = f"in TOML, write [[{first['loc'][-1]}]] with double brackets"
    raise BadInput(f"{kind}.{code}", f"{place}: {problem[0].lower()}{problem[1:]}.", hint)


def _place(location: Sequence[str | int], data: Any) -> str:
    """Such as `task "api": paths`: an item of a list goes by its id where it has one."""
    place = ""
    for key in location:
        try:
            data = data[key]
        except (LookupError, TypeError):
            data = None
        if isinstance(key, int):
            name = data.get("id") or data.get("name") if isinstance(data, dict) else None
            place += f' "{name}": ' if name else f" {key + 1}: "
        else:
            place += key if not place or place.endswith(" ") else f".{key}"
    return place.removesuffix(": ")
