"""Defines the one form of event in which every kind of agent is watched. These are never stored in the ledger."""

from dataclasses import dataclass
from typing import Literal

from harness.model.base.text import money

EventKind = Literal[
    "started", "said", "thought", "command", "edit", "tool", "result", "output", "stderr", "usage", "note", "ended"
]


@dataclass(frozen=True)
class TranscriptEvent:
    """One thing that an agent said or did."""

    kind: EventKind
    text: str
    call: str | None = None
    """Joins a `result` to the `command`, `edit` or `tool` that it ends."""
    ok: bool | None = None
    """For a `result`: whether the call succeeded."""
    exit_code: int | None = None
    tokens: int | None = None
    """For `usage` and `ended`: the total so far, where it is known. So is `cost_usd`."""
    cost_usd: float | None = None
    tasks: tuple[str, ...] = ()
    attempt: str = ""

    @property
    def label(self) -> str:
        """The word or two that a reader sees before its text."""
        if self.kind != "result":
            return {"command": "$", "said": "says", "thought": "thinks", "edit": "edits"}.get(self.kind, self.kind)
        return f"exit {self.exit_code}" if self.exit_code else "ok" if self.ok else "failed"


def describe_usage(tokens: int | None, cost_usd: float | None) -> str:
    """Return whichever of the two is known, as in "2,100 tokens, $0.03"."""
    return ", ".join([*([f"{tokens:,} tokens"] if tokens else []), *([] if cost_usd is None else [money(cost_usd)])])
