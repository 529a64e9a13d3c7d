"""Validates parsed values against a model, and explains the first error in the writer's terms."""

from collections.abc import Sequence
from functools import cache
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from harness.model.base.documents.parsing import Source, locate, parse
from harness.model.base.errors import BadInput
from harness.model.base.fields import Written

M = TypeVar("M", bound=BaseModel)


class LocatedError(ValueError):
    """An error from a validator of a whole model, with the path of the value that is at fault."""

    def __init__(self, problem: str, hint: str, *path: str | int) -> None:
        super().__init__(problem)
        self.hint, self.path = hint, path


def read(model: type[M], data: bytes, name: str, kind: str) -> M:
    """Parse a file and validate it as this model."""
    return validate(model, parse(data, name, kind), Source(name, data), kind)


def validate(model: type[M], data: object, source: str, kind: str, within: Sequence[str] = ()) -> M:
    """Return the data as this model, or raise `BadInput` with the place of the first error and a hint.

    `within` are the keys that lead to the data, if it is only a part of its source.
    """
    try:
        return model.model_validate(_coerce(model, data))
    except ValidationError as error:
        first = error.errors()[0]
    code, hint, path = "invalid", "correct it, and try again", first["loc"]
    problem = first["msg"].removeprefix("Value error, ")
    if first["type"] == "unknown-key":
        code, hint, path = "unknown-key", first["ctx"]["hint"], (*path, first["ctx"]["key"])
        if kind in ("policy", "settings") and len(path) > 1 and _is_top_level_value(model, path[-1], first["input"]):
            hint = "move it to the top of the file, before any [table]"
    elif isinstance(cause := first.get("ctx", {}).get("error"), LocatedError):
        hint, path = cause.hint, (*path, *cause.path)
    elif first["type"] == "missing":
        code, problem = "missing-key", "is required"
    elif first["type"] in ("model_type", "dict_type"):
        problem = "must be a table of keys and values"
        hint = "put the list under a key, such as `task:`" if kind == "plan" and isinstance(data, list) else hint
    elif first["type"] == "string_type" and isinstance(first["input"], dict):
        hint = "in YAML, quote text that has a colon in it"
    elif first["type"] == "tuple_type":
        problem = "must be a list"
        if isinstance(first["input"], dict):
            hint = f"in TOML, write [[{first['loc'][-1]}]] with double brackets; in YAML, start each item with a dash"
    place = ": ".join(filter(None, [locate(source, *within, *path), _describe_location(first["loc"], data)]))
    raise BadInput(f"{kind}.{code}", f"{place}: {problem[0].lower()}{problem[1:]}.", hint)


def _is_top_level_value(model: type[BaseModel], key: str | int, table: Any) -> bool:
    """Tell whether a key that is unknown in its table belongs at the top. In TOML, a line below a table is in it."""
    return key in model.model_fields and not isinstance(table[key], dict)


def _coerce(model: type[BaseModel], data: Any) -> Any:
    """Turn a number back into the text that was written, where only text is allowed, and drop keys with no value."""
    if not (isinstance(data, dict) and issubclass(model, Written)):
        return data
    fields, meant = _inspect_fields(model), {}
    for key, value in data.items():
        inner, is_keyed, takes_null = fields.get(key, (None, False, True))
        if value is None and not takes_null:
            continue
        if inner and isinstance(value, list):
            value = [_coerce_value(inner, each) for each in value]
        elif inner and is_keyed and isinstance(value, dict):
            value = {name: _coerce_value(inner, each) for name, each in value.items()}
        meant[key] = _coerce_value(inner, value) if inner and not is_keyed else value
    return meant


def _coerce_value(inner: type, value: Any) -> Any:
    if inner is not str:
        return _coerce(inner, value)
    return getattr(value, "text", str(value).lower()) if isinstance(value, int | float) else value


@cache
def _inspect_fields(model: type[BaseModel]) -> dict[str, tuple[type | None, bool, bool]]:
    """Return, for each key, the one type that it holds, whether under free keys, and whether it may be null."""
    found = {}
    for name, field in model.model_fields.items():
        leaves = _find_leaf_types(field.annotation)
        is_keyed = get_origin(field.annotation) is dict
        kinds = leaves - {NoneType} - ({str} if is_keyed and len(leaves) > 1 else set())
        inner = next(iter(kinds)) if len(kinds) == 1 else None
        is_known = inner is str or (isinstance(inner, type) and issubclass(inner, Written))
        found[field.alias or name] = inner if is_known else None, is_keyed, field.default is None
    return found


def _find_leaf_types(annotation: Any) -> set[Any]:
    origin, inside = get_origin(annotation), get_args(annotation)
    if origin in (None, Literal):
        return {getattr(annotation, "__supertype__", annotation)}
    return {
        leaf
        for each in (inside[:1] if origin is Annotated else inside)
        if each is not ...
        for leaf in _find_leaf_types(each)
    }


def _describe_location(location: Sequence[str | int], data: Any) -> str:
    """Describe where a value is, such as `task "api": paths`. A list item goes by its id if it has one."""
    place = ""
    for key in location:
        try:
            data = data[key]
        except (LookupError, TypeError):
            data = None
        if isinstance(key, int):
            name = data.get("id") or data.get("name") if isinstance(data, dict) else None
            place += f' "{name}": ' if name and isinstance(name, str | int) else f" {key + 1}: "
        else:
            place += key if not place or place.endswith(" ") else f".{key}"
    return place.removesuffix(": ")
