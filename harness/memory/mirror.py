"""Keeps read-only copies of facts from one origin: another machine, or a folder."""

from collections.abc import Iterable
from dataclasses import dataclass

from harness.ledger.ledger import Writer
from harness.model.base.causes import SourceGone
from harness.model.memory.facts import Fact
from harness.model.records.events import FactRecorded
from harness.tasks import learning


@dataclass(frozen=True)
class Mirrored:
    added: int = 0
    removed: int = 0


def mirror(tx: Writer, origin: str, facts: Iterable[Fact]) -> Mirrored:
    """Make the copies from one origin match these facts. A copy that the owner has retired stays retired."""
    wanted, added = {fact.id: fact for fact in facts}, 0
    gone = [old for old in tx.memory.facts_by_key(f"@origin:{origin}") if old.id not in wanted]
    for old in gone:
        learning.end_fact(tx, old, "retired", "its source no longer has it", SourceGone(origin=origin))
    for fact in wanted.values():
        known = tx.memory.find_fact(fact.id)
        is_same = known and known.is_live and known.but(sources=()) == fact.but(sources=())
        if not is_same and (not known or known.is_live or isinstance(known.cause, SourceGone)):
            tx.append(FactRecorded(fact=fact, change="restated" if known else "added"))
            added += 1
    return Mirrored(added, len(gone))
