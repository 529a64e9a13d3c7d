import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from harness.model.gate.subschema import compare_schemas

INT, TEXT = {"type": "integer"}, {"type": "string"}


def effect(old, new):
    found = {effect for effect, _ in compare_schemas(old, new)}
    return next((each for each in ("breaking", "undecided") if each in found), "compatible")


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"properties": {"a": INT}}, {"properties": {"a": INT, "b": TEXT}}, "compatible"),
        ({"additionalProperties": False}, {"properties": {"b": TEXT}, "additionalProperties": False}, "breaking"),
        ({"required": ["a"]}, {"required": ["b"]}, "breaking"),
        ({"type": "number"}, INT, "compatible"),
        (INT, {"type": ["integer", "null"]}, "breaking"),
        ({"items": {"enum": [1, 2]}}, {"items": {"enum": [1, 2, 3]}}, "breaking"),
        ({"enum": [1, 2]}, {"const": 1}, "compatible"),
        ({"minimum": 0}, {"minimum": -1}, "breaking"),
        ({"maxLength": 9}, {"maxLength": 5}, "compatible"),
        (TEXT, TEXT | {"pattern": "a"}, "compatible"),
        ({"pattern": "a"}, {"pattern": "b"}, "undecided"),
        ({"oneOf": [INT]}, {"oneOf": [INT, TEXT]}, "undecided"),
        ({"description": "cents"}, {"description": "euros"}, "undecided"),
        ({"title": "A"}, {"title": "B"}, "compatible"),
        (INT, None, "breaking"),
    ],
)
def test_changes_are_classed_as_a_consumer_meets_them(old, new, expected):
    assert effect(old, new) == expected


NAMES = st.sampled_from("ab")
LEAVES = {
    "type": st.sampled_from(["integer", "number", "object", "array", ["integer", "null"]]),
    "minimum": st.integers(0, 2),
}
SCHEMAS = st.recursive(
    st.booleans() | st.fixed_dictionaries({}, optional=LEAVES),
    lambda inner: st.fixed_dictionaries(
        {},
        optional=LEAVES
        | {"properties": st.dictionaries(NAMES, inner), "additionalProperties": inner, "items": inner}
        | {"required": st.lists(NAMES, unique=True), "enum": st.lists(st.integers(0, 2), min_size=1)},
    ),
    max_leaves=4,
)
SCALARS = [None, 0, 1, 2, 0.5, "x"]
DOCUMENTS = [*SCALARS, {}, [], *([s] for s in SCALARS), *({name: s} for name in "abc" for s in SCALARS)]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(SCHEMAS, SCHEMAS)
def test_what_is_called_compatible_allows_no_document_that_the_old_schema_refused(old, new):
    if effect(old, new) == "compatible":
        allowed = [each for each in DOCUMENTS if Draft202012Validator(new).is_valid(each)]
        assert [each for each in allowed if not Draft202012Validator(old).is_valid(each)] == []
