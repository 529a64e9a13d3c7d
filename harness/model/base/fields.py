"""Defines the base class of every model, and the field types that people write."""

import re
from collections.abc import Iterable
from typing import Annotated, Any, ClassVar, Self

import pathspec
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from harness.model.base.errors import did_you_mean
from harness.model.base.ids import Digest, digest


class Model(BaseModel):
    """A frozen value that refuses unknown fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, serialize_by_alias=True
    )

    is_exact: ClassVar[bool] = False
    """Whether all its fields are `Exact`."""

    def but(self, **changes: object) -> Self:
        """Return a copy with these fields changed. The changes are not validated."""
        if unknown := changes.keys() - type(self).__pydantic_fields__.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_copy(update=changes)

    def digest_without(self, *fields: str) -> Digest:
        """Return the digest of all fields but these.

        Defaults are left out, so a field added in a later version changes no stored digest.
        """
        return digest(self.model_dump(mode="json", exclude_defaults=True, exclude=set(fields)))


class Written(Model):
    """A document that a person writes. An unknown key is refused with a hint, as it may be misspelt."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                hint = did_you_mean(str(key), known, f"the keys here are {', '.join(known)}")
                raise PydanticCustomError("unknown-key", 'unknown key "{key}"', {"key": key, "hint": hint})
        return data


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_AMOUNT = re.compile(
    r"\s*+(\d{1,12}(?:\.\d+)?)\s*+(ms|s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)\b"
)


def _parse_duration(value: object) -> object:
    if isinstance(value, str):
        spaced = re.sub(r"(?<=[a-z])(?=\d)", " ", value.lower()) if len(value) < 100 else "?"
        if (parts := _AMOUNT.findall(spaced)) and not _AMOUNT.sub("", spaced).strip():
            return sum(float(number) * _UNITS[unit if unit == "ms" else unit[0]] for number, unit in parts)
    if isinstance(value, bool | str):
        raise ValueError(f'{value!r:.60} is not a duration such as "90s", "10m" or "1h30m"')
    return value


def _parse_size(value: object) -> object:
    found = (
        re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMGT])(?:i?B)?", value.strip(), re.IGNORECASE)
        if isinstance(value, str)
        else None
    )
    if not found:
        raise ValueError(f'{value!r} is not a size such as "512M" or "4G"')
    return round(float(found[1]) * 1024 ** (1 + "KMGT".index(found[2].upper())))


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _check_patterns(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        if not pattern.strip() or pattern.startswith(("./", "../")):
            raise ValueError(f'"{pattern}" matches nothing: write paths from the top, such as "src/**"')
        try:
            pathspec.GitIgnoreSpec.from_lines([pattern])
        except re.error as error:
            raise ValueError(f'"{pattern}" is not a pattern: {error.msg}') from None
    return patterns


def _check_files(paths: tuple[str, ...]) -> tuple[str, ...]:
    files = tuple(path.removeprefix("./") for path in paths)
    for path in files:
        if "*" in path or not path.isprintable() or {"", ".", ".."} & set(path.split("/")):
            raise ValueError(f'"{path}" must name one file, from the top of the repository')
    return files


def at_most(limit: int) -> AfterValidator:
    """Return a validator that limits the length of a text, or of a list of short texts."""

    def check(value: str | tuple[str, ...]) -> object:
        if len(value) > limit:
            unit = "characters" if isinstance(value, str) else "items"
            raise ValueError(f"it has {len(value):,} {unit}, and the limit is {limit:,}")
        if isinstance(value, tuple) and any(len(each) > 300 for each in value):
            raise ValueError("an item is over the limit of 300 characters")
        return value

    return AfterValidator(check)


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][\w.-]{0,63}", name, re.ASCII) or re.search(r"\.\.|\.$|\.lock$", name):
        raise ValueError(
            f'"{name}" cannot be an id: use up to 64 letters, digits, "_", "-" and inner dots, not ending in .lock'
        )
    return name


def _check_text(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("must be text that is not blank and has no NUL character")
    return text


def _check_regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _check_url_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable():
        raise ValueError(f'"{path}" is not a path such as "/orders"')
    return path


def _check_command(value: object) -> object:
    words = value if isinstance(value, list | tuple) else [value]
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise ValueError("must be a shell command, or a list of strings")
    _check_text(str(words[0]))
    return value


EXACT = object()
Exact = Annotated[str, EXACT]
"""A name, path or command: text that must never be altered, not even to redact a secret. See `redaction`."""
Many = BeforeValidator(_wrap_in_list, json_schema_input_type=str | list[str])
IsName = AfterValidator(_check_name)
Name = Annotated[Exact, IsName]
Text = Annotated[str, AfterValidator(_check_text)]
Regex = Annotated[Exact, AfterValidator(_check_regex)]
Strings = Annotated[tuple[str, ...], Many]
Names = Annotated[Strings, EXACT]
Patterns = Annotated[Names, AfterValidator(_check_patterns)]
Files = Annotated[Names, AfterValidator(_check_files)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_parse_duration, json_schema_input_type=str | float)]
Size = Annotated[int, Field(gt=0), BeforeValidator(_parse_size, json_schema_input_type=str)]
Count = Annotated[int, Field(ge=0, strict=True)]
Dollars = Annotated[float, Field(ge=0, strict=True)]
Level = Annotated[int, Field(ge=1, le=5, strict=True)]
UrlPath = Annotated[Exact, AfterValidator(_check_url_path)]
Command = Annotated[str | tuple[str, ...], BeforeValidator(_check_command), EXACT]


def match_paths(patterns: Iterable[str], paths: Iterable[str]) -> tuple[str, ...]:
    """Return the paths that these gitignore-style patterns select."""
    spec = pathspec.GitIgnoreSpec.from_lines(patterns)
    return tuple(path for path in paths if spec.match_file(path))
