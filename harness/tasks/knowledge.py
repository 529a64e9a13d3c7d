"""Recording facts inside a transaction: merging, superseding and retiring."""

from typing import Literal

from harness.ledger.ledger import Writer
from harness.model.memory.facts import Fact, merged
from harness.model.records.events import FactRecorded


def record(tx: Writer, new: Fact) -> Fact:
    """Returns the fact as it now stands, which for a duplicate is the earlier one with one more source."""
    old, task = tx.memory.find_fact(new.id), new.sources[-1].author.task
    fact = merged(old, new) if old else new
    tasks = (task,) if task and not new.origin and tx.find_task(task) else ()
    tx.append(FactRecorded(tasks=tasks, fact=fact, change="restated" if old else "added"))
    return fact


def end(tx: Writer, fact: Fact, state: Literal["superseded", "retired"], why: str) -> None:
    """Whatever a model derived from it goes too, unless that is what takes its place."""
    tx.append(FactRecorded(fact=fact.but(state=state, why=why), change=state))
    for derived in tx.memory.keyed(f"@cites:{fact.id}"):
        if fact.id not in derived.replaces and not derived.vouched and tx.memory.fact(derived.id).is_live:
            end(tx, derived, "retired", f"it rests on {fact.id}, which is {state}")
