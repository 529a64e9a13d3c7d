"""GitHub's published description of its API: it judges each request and reply, and fills in what a reply must hold."""

import json
import re
from functools import cache

from tests.support.binaries import TOOLS, need

_FORMATS = {"uri": "https://example.com/", "date-time": "2026-01-01T00:00:00Z", "email": "a@example.com"}


@cache
def _description():
    file = TOOLS / "api.github.com.json"
    return json.loads(need(file.exists() and file, "GitHub's OpenAPI description").read_bytes(), object_hook=_nullable)


def _nullable(node):
    """GitHub marks an enum as nullable without listing null in it, which a strict validator wants."""
    return node | {"enum": [*node["enum"], None]} if node.get("nullable") is True and "enum" in node else node


def _resolved(node):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = _description()["components"][kind][name]
    return node


def _validate(value, schema):
    from openapi_schema_validator import OAS30Validator, oas30_format_checker

    whole = {"allOf": [schema], "components": _description()["components"]}
    OAS30Validator(whole, format_checker=oas30_format_checker).validate(value)


def _filled(value, schema):
    """The value, with a blank for each required field that it lacks. A field that is not described is an error."""
    schema = _resolved(schema)
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        named = (each for each in choices if isinstance(value, dict) and set(value) <= set(_fields(each)[0]))
        return value if isinstance(value, dict) and "type" in value else _filled(value, next(named, choices[0]))
    if value is None and schema.get("nullable"):
        return None
    properties, required = _fields(schema)
    if properties or schema.get("type") == "object":
        return {key: _filled((value or {}).get(key), properties[key]) for key in (*required, *(value or ()))}
    if schema.get("type") == "array":
        return [_filled(each, schema["items"]) for each in value or ()]
    blank = {"integer": 0, "number": 0, "boolean": False}.get(
        schema.get("type"), _FORMATS.get(schema.get("format"), "")
    )
    return schema.get("enum", [blank])[0] if value is None else value


def _fields(schema):
    parts = [_resolved(schema), *map(_resolved, _resolved(schema).get("allOf", ()))]
    properties = {key: each for part in parts for key, each in part.get("properties", {}).items()}
    return properties, [key for part in parts for key in part.get("required", ())]


class Operation:
    def __init__(self, method, template):
        self._described = _description()["paths"][template][method.lower()]
        self.method, self.pattern = method, re.sub(r"\{\w+\}", "([^/]+)", template)

    def check_request(self, query, body):
        known = {each["name"]: each for each in map(_resolved, self._described.get("parameters", ()))}
        for name, text in query.items():
            assert known[name]["in"] == "query"
            _validate(int(text) if known[name]["schema"]["type"] == "integer" else text, known[name]["schema"])
        if body is not None or self._described.get("requestBody", {}).get("required"):
            schema = self._described["requestBody"]["content"]["application/json"]["schema"]
            assert set(body) <= set(_fields(schema)[0]), body
            _validate(body, schema)

    def reply(self, status, value):
        schema = _resolved(self._described["responses"][str(status)])["content"]["application/json"]["schema"]
        _validate(value := _filled(value, schema), schema)
        return value
