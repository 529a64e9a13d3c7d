"""Fits a package to its budget. Everything on offer ends up in the manifest, included or with the reason why not."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from harness.model.base.fields import Model

_NO_ROOM = "no room: "
Kind = Literal[
    "instructions",
    "standing-brief",
    "document",
    "task",
    "contract",
    "design",
    "finding",
    "answer",
    "change",
    "decision",
    "handoff",
    "message",
    "lesson",
    "fact",
    "earlier-task",
    "other-tasks",
]


@dataclass(frozen=True)
class Offer:
    """An item that could go into a prompt."""

    kind: Kind
    id: str
    tokens: int
    why: str
    required: bool = False
    barred: str | None = None
    """Why it may not be given, whatever room there is."""
    value: object = None
    is_withheld: bool = False
    """It is a lesson on trial, and is barred only so that there is something to compare with."""


class Choice(Model):
    """Whether one item was included in a prompt, and why."""

    kind: Kind
    id: str
    tokens: int
    required: bool
    included: bool
    reason: str
    is_withheld: SkipJsonSchema[bool] = Field(False, exclude=True)

    @property
    def lacked_room(self) -> bool:
        """Whether it was left out only for lack of room. A stored manifest has no record of that but the reason."""
        return self.reason.startswith(_NO_ROOM)


class Manifest(Model):
    """What was included in a prompt and what was left out.

    It names items and never quotes them, so it can be read by someone from whom they are sealed.
    """

    budget: int
    required_tokens: int
    tokens: int
    """Of what is included. The prompt has no more than this."""
    items: tuple[Choice, ...]
    other_facts: int = 0
    """Those that are retired or superseded, or that the index ranked too low to be looked at."""
    notes: tuple[str, ...] = ()

    @property
    def fits(self) -> bool:
        return self.required_tokens <= self.budget


def estimate_tokens(text: str) -> int:
    """Estimate a text's tokens as one for every four bytes of UTF-8, which needs no vendor's tokeniser."""
    return -(-len(text.encode(errors="replace")) // 4)


def select(offers: Sequence[Offer], budget: int, room: int, heading: int) -> Manifest:
    """Choose the offers that fit the budget, and return the manifest.

    Optional offers come best first, and take up to `room`. The first one included pays for their `heading`.
    """
    required = sum(offer.tokens for offer in offers if offer.required and not offer.barred)
    room, used, choices = min(room, budget - required), 0, []
    for offer in offers:
        refusal = offer.barred or ("what is required does not fit" if required > budget else None)
        if not refusal and not offer.required:
            if (after := (used or heading) + offer.tokens) <= room:
                used = after
            else:
                refusal = f"{_NO_ROOM}{max(room - (used or heading), 0):,} tokens were left"
        fields = {
            "required": offer.required and not offer.barred,
            "included": not refusal,
            "is_withheld": offer.is_withheld,
        }
        choices.append(Choice(kind=offer.kind, id=offer.id, tokens=offer.tokens, reason=refusal or offer.why, **fields))
    total = required + used if required <= budget else 0
    return Manifest(budget=budget, required_tokens=required, tokens=total, items=tuple(choices))
