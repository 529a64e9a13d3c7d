"""Wraps all use of jsonschema, which is slow to import."""

import json
import signal
import sys
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from harness.model.base.text import one_line

_MOST_PARTS = 1_000_000
REF_ERRORS = (Unresolvable, RecursionError)


def main() -> None:
    """Validate the documents on stdin against the schema there, and print their problems as JSON.

    The process sets its own timer, so it ends even if its parent has been killed.
    """
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, int(sys.argv[1]))
    schema, documents = json.load(sys.stdin)
    print(json.dumps([find_problem(schema, document) for document in documents]))


def find_problem(schema: dict[str, Any], document: object) -> str | None:
    """Return the most relevant way in which the document breaks the schema, or None if it is valid."""
    kind = validator_for(schema, default=Draft202012Validator)
    # An empty registry means that no `$ref` is ever fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    error = best_match(validator.iter_errors(document))  # type: ignore[arg-type]
    return one_line(f"at {error.json_path}, {error.message}", 400) if error else None


def find_schema_flaw(schema: dict[str, Any]) -> tuple[str, str, str] | None:
    """Return what is wrong with the schema itself as a code, a problem and a hint, or None."""
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, default=Draft202012Validator).check_schema(schema)
        root = Resource.from_contents(schema, default_specification=DRAFT202012)
        if _count_parts(root, Registry().resolver_with_root(root), {}) <= _MOST_PARTS:
            return None
    except SchemaError as error:
        return (
            "bad-schema",
            f"its schema is invalid at {error.json_path}: {one_line(error.message)}",
            "correct the schema",
        )
    except REF_ERRORS as error:
        return describe_ref_error(error)
    excess = f"with each `$ref` written out, its schema has over {_MOST_PARTS:,} parts"
    return "too-large", excess, "describe less in the schema, and try the rest with `check`"


def describe_ref_error(error: Exception) -> tuple[str, str, str]:
    """Return the code, problem and hint for a `$ref` that cannot be resolved."""
    leads_nowhere = f"its schema has a `$ref` that leads nowhere: {one_line(str(error))}"
    return "bad-schema", leads_nowhere, "put what it refers to under `$defs`; nothing is fetched"


def _count_parts(schema: Resource[Any], resolver: Any, sizes: dict[int, int]) -> int:
    """Count a schema's parts with every reference followed. A schema that refers to itself counts once.

    Validation follows only the references that a document reaches, so it could miss a broken one.
    """
    if (key := id(contents := schema.contents)) not in sizes:
        sizes[key] = size = 1
        if isinstance(contents, dict) and "$ref" in contents:
            found = resolver.lookup(contents["$ref"])
            if isinstance(found.contents, dict):
                size += _count_parts(DRAFT202012.create_resource(found.contents), found.resolver, sizes)
        sizes[key] = size + sum(
            _count_parts(inner, resolver.in_subresource(inner), sizes) for inner in schema.subresources()
        )
    return sizes[key]
