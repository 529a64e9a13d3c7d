"""Compares versions of a contract, and decides whether a new one may follow an old one."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import get_args

from harness.model.base.errors import Refused
from harness.model.base.ids import TaskId, to_canonical_json
from harness.model.base.text import listing, one_line
from harness.model.config.plan import Contract
from harness.model.gate import subschema
from harness.model.gate.subschema import Effect
from harness.tasks.contracts.schemas import find_violations


@dataclass(frozen=True)
class Change:
    effect: Effect
    text: str


@dataclass(frozen=True)
class Difference:
    old: str
    new: str
    effect: Effect
    changes: list[Change]

    def __str__(self) -> str:
        return "\n".join(f"{change.effect}: {change.text}" for change in self.changes)


def compare_contracts(old: Contract, new: Contract) -> Difference:
    """List the changes between two versions, with the worst effect that any has on consumers."""
    changes = [Change(*note) for note in dict.fromkeys(_list_changes(old, new))]
    effect = max((change.effect for change in changes), key=get_args(Effect).index) if changes else "compatible"
    return Difference(label_contract(old), label_contract(new), effect, changes)


def label_contract(contract: Contract) -> str:
    return f"{contract.id} {contract.version} ({contract.digest[:10]})"


def next_version(old: Contract, effect: Effect) -> str:
    """Return the next major version for a breaking change, and the next minor one for any other."""
    major, minor, _ = _parse_version(old.version)
    return f"{major + 1}.0.0" if effect == "breaking" else f"{major}.{minor + 1}.0"


def check_new_version(old: Contract, new: Contract, landed: Collection[TaskId]) -> Refused | None:
    """Return the error that says why `new` may not follow `old`, or None if it may.

    `landed` are those of its sides that can no longer be changed.
    """
    if new.digest == old.digest:
        return None
    found = compare_contracts(old, new)
    if new.version == old.version:
        message = f'contract "{old.id}" {old.version} is settled, and its text here is different.'
        return Refused("plan.landed-contract", message, f"give the new terms version {next_version(old, found.effect)}")
    if _parse_version(new.version) < _parse_version(old.version):
        message = f'contract "{old.id}" is at {old.version} already, which is later than {new.version}.'
        return Refused("contract.older-version", message, f"start from its terms, as {next_version(old, found.effect)}")
    if found.effect != "breaking":
        return None
    how = next(change.text for change in found.changes if change.effect == "breaking")
    breaks = f'contract "{new.id}" {new.version} breaks {old.version}: {how}'
    if _parse_version(new.version)[0] <= _parse_version(old.version)[0]:
        return Refused("contract.needs-major", f"{breaks}.", f"give it version {next_version(old, 'breaking')}")
    if stuck := [task for task in new.consumers if task in landed]:
        hint = "in the plan, list a new task that adapts each such consumer in its place"
        return Refused("contract.needs-consumers", f"{breaks}, and {listing(stuck)} has landed.", hint)
    if len(new.consumers) < len(old.consumers):
        hint = f"list a task for each of {listing(old.consumers)}, or retire the contract first"
        return Refused("contract.needs-consumers", f"{breaks}, and it has fewer consumers.", hint)
    return None


def _list_changes(old: Contract, new: Contract) -> Iterator[subschema.Note]:
    yield from subschema.compare_schemas(old.data_schema, new.data_schema)
    for problem in filter(None, find_violations(old, new.examples)):
        yield "breaking", f"the old schema refuses a new example: {problem}"
    for example, refusal in zip(old.counterexamples, find_violations(new, old.counterexamples), strict=True):
        if not refusal:
            yield "breaking", f"{one_line(to_canonical_json(example), 80)} was a counterexample, and is now allowed"
    for field in ("meaning", "transport", "failures"):
        if (before := getattr(old, field)).split() != (after := getattr(new, field)).split():
            yield "undecided", f'{field} was "{one_line(before, 300)}", and is "{one_line(after, 300)}"'
    for field in ("produce", "consume", "check", "http"):
        if getattr(old, field) != getattr(new, field):
            yield "undecided", f"it is tried in another way: `{field}` has changed"
    for field in ("examples", "counterexamples", "producer", "consumers"):
        if getattr(old, field) != getattr(new, field):
            yield "compatible", f"`{field}` has changed"


def _parse_version(version: str) -> list[int]:
    return [*map(int, re.findall(r"[0-9]{1,9}", version)), 0, 0, 0][:3]
