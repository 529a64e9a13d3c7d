"""Counts what agents were started for, in a run or in a report's period."""

from collections import Counter
from dataclasses import dataclass

from harness.ledger.reader import Reader
from harness.model.base.text import count
from harness.model.records.events import AttemptLaunched


@dataclass(frozen=True)
class AgentRuns:
    """The attempts that were launched, by purpose."""

    first_builds: int
    repairs: int
    """Builds after a failed check, a rejection or an answer."""
    conflicts: int
    """Builds after a clash with other work, in the text or in a check."""
    reviews: int
    other: int
    """Such as negotiating a contract, or planning."""

    def describe(self) -> str | None:
        """Return the counts as a sentence, or None if no agent ran."""
        parts = [count(self.first_builds, "first build"), count(self.repairs, "repair")]
        parts += [count(self.conflicts, "conflict repair"), count(self.reviews, "review")]
        parts += [count(self.other, "other")] if self.other else []
        total = sum(vars(self).values())
        return f"{count(total, 'agent run')}: {', '.join(parts)}." if total else None


def count_agent_runs(reader: Reader, after: int) -> AgentRuns:
    """Count the attempts that were launched after an event. One that ended before its agent started cost nothing."""
    launched = {event.operation for event in reader.events_of(AttemptLaunched, after=after)}
    purposes = Counter(each.purpose or each.kind for each in map(reader.operation, launched) if each.tasks)
    named = purposes["first"], purposes["repair"], purposes["conflict"], purposes["review"]
    return AgentRuns(*named, other=len(launched) - sum(named))
