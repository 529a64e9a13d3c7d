"""Reads a plan file, with everything that can be judged without the board."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from harness.core import documents
from harness.core.errors import BadInput
from harness.core.plan import Contract, Obligation, Plan
from harness.core.text import one_line


def read_plan(path: Path) -> Plan:
    source = str(path)
    if path.suffix.lower() not in (".toml", ".json") and not path.is_dir():
        raise BadInput("plan.format", f"{source}: a plan is TOML or JSON.", "name the file *.toml or *.json")
    plan = documents.validate(Plan, _parse(path, source), source, "plan")
    if not plan.model_fields_set:  # Such as a failed export, which with --prune would cancel everything.
        raise BadInput("plan.empty", f"{source}: the file is empty.", "for a plan with no tasks, write `task = []`")
    if plan.request is not None:
        refuse_misquotes(plan.obligation, read_request(path.parent / plan.request), source)
    return checked(plan, path)


def contracts_from(path: Path) -> tuple[Contract, ...]:
    """Those of a plan, or the one that the file is."""
    written = _parse(path, str(path))
    if isinstance(written, dict) and "producer" in written:
        return (_resolved(documents.validate(Contract, written, str(path), "contract"), path),)
    return read_plan(path).contract


def read_request(path: Path) -> str:
    try:
        text = documents.decode(path.read_bytes(), str(path), "plan")
    except OSError as error:
        raise BadInput("plan.unreadable", f"{path}: {error.strerror}.", "check the path") from None
    if not text.strip():
        raise BadInput("plan.empty", f"{path}: the request is empty.", "write down what you want done")
    return text


def is_quoted(quote: str, request: str) -> bool:
    """Word for word. Only line breaks and spacing may differ."""
    words = re.escape(" ".join(quote.split()))
    whole = rf"(?<![A-Za-z]){words}(?![A-Za-z])"
    return bool(re.search(r"\w", quote) and re.search(whole, " ".join(request.split())))


def refuse_misquotes(obligations: Iterable[Obligation], request: str, source: str) -> None:
    for each in obligations:
        if not is_quoted(each.quote, request):
            message = f'{source}: obligation "{each.id}" quotes "{one_line(each.quote)}", which is not in the request.'
            raise BadInput("plan.misquote", message, "give its `quote` word for word")


def checked(plan: Plan, path: Path) -> Plan:
    source = str(path)
    for kind, items in (("task", plan.task), ("contract", plan.contract), ("obligation", plan.obligation)):
        for id, times in Counter(item.id for item in items).items():
            if times > 1:
                raise BadInput("plan.duplicate-id", f'{source}: {times} {kind}s have the id "{id}".', "rename one")
    return plan.but(contract=tuple(_resolved(contract, path) for contract in plan.contract))


def _resolved(contract: Contract, plan: Path) -> Contract:
    """With its schema inline, so that its digest covers the schema and not a file name."""
    from harness.contracts.schemas import refuse_if_unsound  # jsonschema is slow to import.

    if isinstance(contract.data_schema, str):
        file = plan.parent / contract.data_schema
        schema = _parse(file, f'{plan}: contract "{contract.id}": {file}')
        if not isinstance(schema, dict):
            raise BadInput("contract.bad-schema", f"{file}: a JSON Schema is an object.", f"correct {file}")
        contract = documents.validate(Contract, contract.model_dump() | {"schema": schema}, str(file), "plan")
    refuse_if_unsound(contract, str(plan))
    return contract


def _parse(path: Path, source: str) -> object:
    try:
        return documents.parse(path.read_bytes(), source, "plan")
    except OSError as error:
        raise BadInput("plan.unreadable", f"{source}: {error.strerror}.", "check the path") from None
