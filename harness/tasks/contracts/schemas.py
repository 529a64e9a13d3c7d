"""Validates documents against a contract's JSON Schema."""

import json
import signal
import subprocess
from collections.abc import Sequence

from harness.model.base.errors import BadInput
from harness.model.base.ids import to_canonical_json
from harness.model.base.text import one_line
from harness.model.config.plan import Contract
from harness.system.process.detach import make_module_argv

_SECONDS, _SECONDS_A_MIB = 2, 10
"""Of the processor, so that a busy machine refuses nothing that an idle one allows."""


class _NoVerdict(Exception):
    """The schema could not be applied, or took too long."""


def find_violations(contract: Contract, documents: Sequence[object]) -> list[str | None]:
    """Return how each document breaks the contract's schema, with None for one that is valid."""
    return _find_mismatches(contract.data_schema, documents)


def find_mismatch(schema: object, document: object) -> str | None:
    """Return how the document breaks the schema, or None if it is valid."""
    return _find_mismatches(schema, [document])[0]


def _find_mismatches(schema: object, documents: Sequence[object]) -> list[str | None]:
    """Return each document's problem or None. A document that could not be validated has not passed."""
    try:
        return _validate(schema, documents)
    except _NoVerdict as error:
        return [str(error)] * len(documents)


def _validate(schema: object, documents: Sequence[object]) -> list[str | None]:
    """Return each document's problem or None, and raise if the schema gives no answer.

    A regular expression can run for ever and no thread can interrupt it, so a schema with patterns is applied in a
    process that can be ended.
    """
    if not (documents and isinstance(schema, dict)):
        return [None] * len(documents)
    from harness.tasks.contracts import validator

    if '"pattern' not in json.dumps(schema):
        return [validator.find_problem(schema, document) for document in documents]
    given = json.dumps([schema, documents]).encode()
    seconds = _SECONDS + _SECONDS_A_MIB * len(given) // 2**20
    done = subprocess.run(
        [*make_module_argv(validator.__name__), str(seconds)], input=given, capture_output=True, start_new_session=True
    )
    if done.returncode == -signal.SIGPROF:
        raise _NoVerdict(f"its `pattern` or `patternProperties` took over {seconds} s to match")
    if done.returncode:
        complaint = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise _NoVerdict(f"it could not be applied: {one_line(complaint)}")
    return list(json.loads(done.stdout))


def refuse_if_unsound(contract: Contract, source: str) -> None:
    """Raise unless the contract's schemas are valid and agree with its own examples and counterexamples."""
    from harness.tasks.contracts import validator

    def unsound(code: str, problem: str, hint: str) -> BadInput:
        return BadInput(f"contract.{code}", f'{source}: contract "{contract.id}": {problem}.', hint)

    requests = contract.http.requests if contract.http else ()
    for schema in (contract.data_schema, *(request.reply_schema for request in requests)):
        if isinstance(schema, dict) and (flaw := validator.find_schema_flaw(schema)):
            raise unsound(*flaw)
    try:
        problems = _validate(contract.data_schema, [*contract.examples, *contract.counterexamples])
        for number, problem in enumerate(problems[: len(contract.examples)], start=1):
            if problem:
                raise unsound("bad-example", f"example {number} breaks the schema: {problem}", "correct either")
        for request in (each for each in requests if each.expect is not None):
            schema = contract.data_schema if request.is_data else request.reply_schema
            if problem := _validate(schema, [request.expect])[0]:
                raise unsound(
                    "bad-example", f"what {request.path} must give breaks the schema: {problem}", "correct either"
                )
        for number, example in enumerate(contract.counterexamples, start=1):
            if not problems[len(contract.examples) + number - 1]:
                problem = f"the schema allows counterexample {number}, {one_line(to_canonical_json(example), 80)}"
                raise unsound("bad-counterexample", problem, "tighten the schema, or say it in `meaning` instead")
    except _NoVerdict as error:
        hint = "simplify the schema: a repeat inside a repeat, as in (a+)+, is the usual cause"
        raise unsound("bad-schema", f"its schema gives no answer on its examples: {error}", hint) from None
    except validator.REF_ERRORS as error:
        raise unsound(*validator.describe_ref_error(error)) from None
