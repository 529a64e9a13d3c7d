"""Decides whether one JSON Schema allows all that another does.

It knows the common keywords, and says when it cannot tell.
"""

from collections.abc import Iterator
from typing import Any, Literal

from harness.model.base.ids import to_canonical_json

Effect = Literal["compatible", "undecided", "breaking"]
Note = tuple[Effect, str]

_ANNOTATIONS = {"title", "description", "examples", "default", "deprecated", "$comment", "$id", "readOnly", "writeOnly"}
_FLOORS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_CEILINGS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_UNDERSTOOD = {"type", "enum", "const", "required", "properties", "additionalProperties", "items", *_FLOORS, *_CEILINGS}
_DEPEND_ON_OTHERS = {"patternProperties", "prefixItems", "unevaluatedProperties", "unevaluatedItems", "$ref"}
_ONLY_NARROW = {"pattern", "format", "multipleOf", "uniqueItems", "not", "allOf", "anyOf", "oneOf", "contains"}


def compare_schemas(old: Any, new: Any, at: str = "$") -> Iterator[Note]:
    """Yield each difference, with its effect on a consumer that was written for `old`.

    Whatever `new` allows that `old` did not is a break.
    """
    old, new = ({} if each in (None, True) else each for each in (old, new))
    if to_canonical_json(old) == to_canonical_json(new):
        return
    if not (isinstance(old, dict) and isinstance(new, dict)):
        effect: Effect = "compatible" if new is False else "breaking" if old is False else "undecided"
        yield effect, f"{at} is {'no longer allowed' if new is False else 'now allowed' if old is False else 'changed'}"
        return
    notes = [
        *_compare_types(old, new, at),
        *_compare_values(old, new, at),
        *_compare_bounds(old, new, at),
        *_compare_properties(old, new, at),
    ]
    if "items" in old or "items" in new:
        notes += compare_schemas(old.get("items"), new.get("items"), f"{at}[]")
    for key in sorted({*old, *new} - _UNDERSTOOD - _ANNOTATIONS):
        if to_canonical_json(old.get(key)) != to_canonical_json(new.get(key)):
            narrows = key in _ONLY_NARROW and key not in old
            notes.append(("compatible", f"{at} gains `{key}`") if narrows else ("undecided", f"{at} changes `{key}`"))
    if old.get("description") != new.get("description"):
        notes.append(("undecided", f"{at} is described differently"))
    if notes and _DEPEND_ON_OTHERS & {*old, *new}:
        notes.append(("undecided", f"{at} uses keywords whose effect is not worked out"))
    yield from notes


def _compare_types(old: dict[str, Any], new: dict[str, Any], at: str) -> Iterator[Note]:
    before, after = (
        {each["type"]} if isinstance(each.get("type"), str) else set(each.get("type", ())) for each in (old, new)
    )
    if before != after:
        covered = before | ({"integer"} if "number" in before else set())
        widens = before and (not after or after - covered)
        said = (" or ".join(sorted(each)) or "anything" for each in (before, after))
        yield "breaking" if widens else "compatible", f"{at} was {next(said)}, and is {next(said)}"


def _compare_values(old: dict[str, Any], new: dict[str, Any], at: str) -> Iterator[Note]:
    before, after = (_get_allowed_values(each) for each in (old, new))
    if before is not None and (after is None or after - before):
        yield "breaking", f"{at} may now be {', '.join(sorted(after - before)) if after else 'any value'}"
    elif before != after:
        yield "compatible", f"{at} has fewer values"


def _get_allowed_values(schema: dict[str, Any]) -> set[str] | None:
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    return None if values is None else set(map(to_canonical_json, values))


def _compare_bounds(old: dict[str, Any], new: dict[str, Any], at: str) -> Iterator[Note]:
    for key in (*_FLOORS, *_CEILINGS):
        if (before := old.get(key)) != (after := new.get(key)):
            loosens = before is not None and (after is None or (after < before) == (key in _FLOORS))
            yield "breaking" if loosens else "compatible", f"{at} has `{key}` {after}, where it had {before}"


def _compare_properties(old: dict[str, Any], new: dict[str, Any], at: str) -> Iterator[Note]:
    before, after = set(old.get("required", ())), set(new.get("required", ()))
    yield from (("breaking", f"{at}.{name} may now be absent") for name in sorted(before - after))
    yield from (("compatible", f"{at}.{name} is now always there") for name in sorted(after - before))
    known, now = old.get("properties", {}), new.get("properties", {})
    others, others_now = old.get("additionalProperties"), new.get("additionalProperties")
    for name in sorted({*known, *now}):
        if name not in known and others in (None, True):
            yield "compatible", f"{at}.{name} is new"
        else:
            yield from compare_schemas(known.get(name, others), now.get(name, others_now), f"{at}.{name}")
    yield from compare_schemas(others, others_now, f"{at}.*")
