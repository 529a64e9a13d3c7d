"""Keeps secrets out of records, field by field. A field's type says how.

Text is redacted. A field that is `Exact`, such as a command, a path or a contract, would mean something else if it
were altered, so a secret in it is refused when it is loaded. Ids, hashes and fixed words are left alone.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NewType, TypeVar, get_args, get_origin

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.fields import EXACT, Model
from harness.model.base.secrets import Secrets

M = TypeVar("M", bound=Model)
Place = tuple[str | int, ...]


def redact_record(record: M, secrets: Secrets) -> M:
    """Return the record with each known secret taken out of its text, at any depth."""
    if record.is_exact:
        return record
    old = {name: value for name, value in record if name not in _find_exact_fields(type(record))}
    new = {name: _redact_value(value, secrets) for name, value in old.items()}
    return record.but(**{name: value for name, value in new.items() if value != old[name]})


def refuse_secrets(record: Model, secrets: Secrets, source: str, kind: str) -> None:
    """Raise if an exact field holds a known secret, or the mark that redacting one leaves."""
    for place, text in _find_exact_texts(record, (), is_exact=False):
        if name := secrets.find_secret_name(text):
            field = ".".join(secrets.redact_text(part) for part in place if isinstance(part, str))
            message = f"{documents.locate(source, *place)}: {field} holds the value of the secret {name}."
            hint = f'take it out (a command can read ${name}); if it is no secret, put "!{name}" in workspace.secrets'
            raise BadInput(f"{kind}.secret", message, hint)


def _redact_value(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, Model):
        return redact_record(value, secrets)
    if isinstance(value, dict):
        return {key: _redact_value(each, secrets) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_redact_value(each, secrets) for each in value)
    return secrets.redact_text(value) if type(value) is str else value


def _find_exact_texts(value: Any, place: Place, *, is_exact: bool) -> Iterator[tuple[Place, str]]:
    if isinstance(value, Model):
        for name, field in type(value).model_fields.items():
            exact = is_exact or value.is_exact or name in _find_exact_fields(type(value))
            yield from _find_exact_texts(getattr(value, name), (*place, field.alias or name), is_exact=exact)
    elif isinstance(value, dict | list | tuple):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _find_exact_texts(key, place, is_exact=is_exact)
            yield from _find_exact_texts(each, (*place, key), is_exact=is_exact)
    elif is_exact and isinstance(value, str):
        yield place, value


@cache
def _find_exact_fields(model: type[Model]) -> frozenset[str]:
    def is_exact(hint: Any) -> bool:
        is_fixed = hint is EXACT or isinstance(hint, NewType) or get_origin(hint) is Literal
        return is_fixed or (get_origin(hint) is not dict and any(map(is_exact, get_args(hint))))

    fields = model.model_fields.items()
    return frozenset(name for name, field in fields if any(map(is_exact, (field.annotation, *field.metadata))))
