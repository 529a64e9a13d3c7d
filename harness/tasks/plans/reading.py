"""Reads a plan file, and checks all that can be checked without the board."""

import re
from collections.abc import Iterable
from pathlib import Path
from unicodedata import normalize

from harness.model.base import documents
from harness.model.base.errors import BadInput
from harness.model.base.text import one_line
from harness.model.config.plan import Contract, Obligation, Plan
from harness.tasks.contracts.schemas import refuse_if_unsound
from harness.tasks.plans.importers.registry import read_task_list
from harness.tasks.plans.importing import make_plan

_SUFFIXES = (".toml", ".json", ".yaml", ".yml", ".md", ".markdown", ".jsonl")


def read_plan(path: Path) -> Plan:
    return read_with_source(path)[0]


def read_with_source(path: Path) -> tuple[Plan, str]:
    """Read a plan, and return it with its source, by which later errors can name the line at fault."""
    if path.suffix.lower() not in _SUFFIXES and not path.is_dir():
        hint = f"end the file's name with one of {', '.join(_SUFFIXES)}"
        raise BadInput("plan.format", f"{path}: a plan is TOML, JSON, YAML or a Markdown checklist.", hint)
    source = _read_source(path, str(path))
    if task_list := read_task_list(path, source):
        return make_plan(task_list), str(path)
    plan = documents.read(Plan, source.data, source, "plan")
    if not plan.model_fields_set:  # Such as a failed export, which with --prune would cancel everything.
        raise BadInput("plan.empty", f"{source}: the file is empty.", "for a plan with no tasks, write `task = []`")
    if plan.request is not None:
        refuse_misquotes(plan.obligation, read_request(path.parent / plan.request), source)
    return validate_plan(plan, path, source), source


def read_contract_file(path: Path) -> tuple[Contract, ...]:
    """Return the contracts in a plan file, or the single contract that the file defines."""
    source = _read_source(path, str(path))
    if isinstance(written := documents.parse(source.data, source, "plan"), dict) and "producer" in written:
        return (_resolve_contract(documents.validate(Contract, written, source, "contract"), path, source),)
    return read_plan(path).contract


def read_request(path: Path) -> str:
    text = documents.decode(_read_source(path, str(path)).data, str(path), "plan", limited=True)
    if not text.strip():
        raise BadInput("plan.empty", f"{path}: the request is empty.", "write down what you want done")
    return normalize("NFC", text)


def is_quoted(quote: str, request: str) -> bool:
    """Return whether the quote is in the request word for word. Only line breaks and spacing may differ."""
    words = re.escape(" ".join(normalize("NFC", quote).split()))
    whole = rf"(?<![A-Za-z]){words}(?![A-Za-z])"
    return bool(re.search(r"\w", quote) and re.search(whole, " ".join(request.split())))


def refuse_misquotes(obligations: Iterable[Obligation], request: str, source: str) -> None:
    for place, each in enumerate(obligations):
        if not is_quoted(each.quote, request):
            where = documents.locate(source, "obligation", place, "quote")
            message = f'{where}: obligation "{each.id}" quotes "{one_line(each.quote)}", which is not in the request.'
            raise BadInput("plan.misquote", message, "give its `quote` word for word")


def validate_plan(plan: Plan, path: Path, source: str | None = None) -> Plan:
    """Refuse duplicate ids and unsound contracts, and return the plan with its schemas inlined."""
    source = source or str(path)
    for kind in ("task", "contract", "obligation"):
        first: dict[str, int] = {}
        for place, item in enumerate(getattr(plan, kind)):
            if first.setdefault(item.id, place) != place:
                here, there = (documents.locate(source, kind, each, "id") for each in (place, first[item.id]))
                hint = f"rename it, or the one at {there}" if there != here else "rename one"
                raise BadInput("plan.duplicate-id", f'{here}: another {kind} has the id "{item.id}".', hint)
    contracts = (_resolve_contract(each, path, source, "contract", place) for place, each in enumerate(plan.contract))
    return plan.but(contract=tuple(contracts))


def _resolve_contract(contract: Contract, plan: Path, source: str, *where: str | int) -> Contract:
    """Inline a contract's schema, so that its digest covers the schema and not a file name, and check it."""
    if isinstance(contract.data_schema, str):
        file = plan.parent / contract.data_schema
        found = _read_source(file, f'{plan}: contract "{contract.id}": {file}')
        if not isinstance(schema := documents.parse(found.data, found, "plan"), dict) or not schema:
            raise BadInput("contract.bad-schema", f"{file}: a JSON Schema is an object with keys.", f"correct {file}")
        contract = documents.validate(Contract, contract.model_dump() | {"schema": schema}, str(file), "plan")
    try:
        refuse_if_unsound(contract, source)
    except BadInput as error:
        message = documents.locate(source, *where) + error.message.removeprefix(source)
        raise BadInput(error.code, message, error.hint) from None
    return contract


def _read_source(path: Path, name: str) -> documents.Source:
    try:
        with path.open("rb") as file:
            return documents.Source(name, file.read(documents.LARGEST + 1))
    except OSError as error:
        raise BadInput("plan.unreadable", f"{name}: {error.strerror}.", "check the path") from None
