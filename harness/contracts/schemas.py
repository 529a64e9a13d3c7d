"""Holds documents to a contract's JSON Schema."""

import json
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from harness.core.errors import BadInput
from harness.core.ids import canonical
from harness.core.text import one_line
from harness.process.detach import own_program

if TYPE_CHECKING:  # `main` starts sooner without the models.
    from harness.core.plan import Contract

_MOST_PARTS = 1_000_000
_SECONDS, _SECONDS_A_MIB = 2, 10
"""Of the processor, so that a busy machine refuses nothing that an idle one allows."""


class _Unjudged(Exception):
    """The schema gave no answer."""


def violations(contract: "Contract", documents: Sequence[object]) -> list[str | None]:
    """How each document breaks the schema, if it does."""
    return _mismatches(contract.data_schema, documents)


def mismatch(schema: object, document: object) -> str | None:
    return _mismatches(schema, [document])[0]


def _mismatches(schema: object, documents: Sequence[object]) -> list[str | None]:
    """What could not be judged has not passed."""
    try:
        return _judged(schema, documents)
    except _Unjudged as error:
        return [str(error)] * len(documents)


def _judged(schema: object, documents: Sequence[object]) -> list[str | None]:
    """A regular expression can take for ever and no thread can interrupt it, so it gets a process that can be ended."""
    if not documents or '"pattern' not in json.dumps(schema):
        return [_problem(schema, document) for document in documents]
    given = json.dumps([schema, documents]).encode()
    seconds = _SECONDS + _SECONDS_A_MIB * len(given) // 2**20
    done = subprocess.run(
        [*own_program(__name__), str(seconds)], input=given, capture_output=True, start_new_session=True
    )
    if done.returncode == -signal.SIGPROF:
        raise _Unjudged(f"its `pattern` or `patternProperties` took over {seconds} s to match")
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _Unjudged(f"it could not be applied: {one_line(complaint)}")
    return list(json.loads(done.stdout))


def main() -> None:
    """The timer is its own, so it ends even if whoever asked has been killed."""
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, int(sys.argv[1]))
    schema, documents = json.load(sys.stdin)
    print(json.dumps([_problem(schema, document) for document in documents]))


def _problem(schema: object, document: object) -> str | None:
    if not isinstance(schema, dict):
        return None
    kind = validator_for(schema, default=Draft202012Validator)
    # An empty registry means that no `$ref` is ever fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    error = best_match(validator.iter_errors(document))  # type: ignore[arg-type]
    return one_line(f"at {error.json_path}, {error.message}", 400) if error else None


def refuse_if_unsound(contract: "Contract", source: str) -> None:
    """A contract must agree with its own examples before anyone builds against it."""

    def unsound(code: str, problem: str, hint: str) -> BadInput:
        return BadInput(f"contract.{code}", f'{source}: contract "{contract.id}": {problem}.', hint)

    try:
        requests = contract.http.requests if contract.http else ()
        for schema in (contract.data_schema, *(request.reply_schema for request in requests)):
            if not isinstance(schema, dict):
                continue
            Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
            validator_for(schema, default=Draft202012Validator).check_schema(schema)
            root = Resource.from_contents(schema, default_specification=DRAFT202012)
            if _size(root, Registry().resolver_with_root(root), {}) > _MOST_PARTS:
                excess = f"with each `$ref` written out, its schema has over {_MOST_PARTS:,} parts"
                raise unsound("too-large", excess, "describe less in the schema, and try the rest with `check`")
        problems = _judged(contract.data_schema, [*contract.examples, *contract.counterexamples])
        for number, problem in enumerate(problems[: len(contract.examples)], start=1):
            if problem:
                raise unsound("bad-example", f"example {number} breaks the schema: {problem}", "correct either")
        for request in (each for each in requests if each.expect is not None):
            schema = contract.data_schema if request.is_data else request.reply_schema
            if problem := _judged(schema, [request.expect])[0]:
                raise unsound(
                    "bad-example", f"what {request.path} must give breaks the schema: {problem}", "correct either"
                )
        for number, example in enumerate(contract.counterexamples, start=1):
            if not problems[len(contract.examples) + number - 1]:
                problem = f"the schema allows counterexample {number}, {one_line(canonical(example), 80)}"
                raise unsound("bad-counterexample", problem, "tighten the schema, or say it in `meaning` instead")
    except _Unjudged as error:
        hint = "simplify the schema: a repeat inside a repeat, as in (a+)+, is the usual cause"
        raise unsound("bad-schema", f"its schema gives no answer on its examples: {error}", hint) from None
    except SchemaError as error:
        problem = f"its schema is invalid at {error.json_path}: {one_line(error.message)}"
        raise unsound("bad-schema", problem, "correct the schema") from None
    except (Unresolvable, RecursionError) as error:
        problem = f"its schema has a `$ref` that leads nowhere: {one_line(str(error))}"
        raise unsound("bad-schema", problem, "put what it refers to under `$defs`; nothing is fetched") from None


def _size(schema: Resource[Any], resolver: Any, sizes: dict[int, int]) -> int:
    """Follows every reference: validation follows only those that a document reaches, so a dead one could lurk.

    A schema that refers back to itself counts once.
    """
    if (key := id(contents := schema.contents)) not in sizes:
        sizes[key] = size = 1
        if isinstance(contents, dict) and "$ref" in contents:
            found = resolver.lookup(contents["$ref"])
            if isinstance(found.contents, dict):
                size += _size(DRAFT202012.create_resource(found.contents), found.resolver, sizes)
        sizes[key] = size + sum(_size(inner, resolver.in_subresource(inner), sizes) for inner in schema.subresources())
    return sizes[key]
