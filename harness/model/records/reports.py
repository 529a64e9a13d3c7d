"""Defines the reports that agents hand back."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, JsonValue, NonNegativeInt, model_validator

from harness.model.base.documents import parse_strict_json
from harness.model.base.fields import Model, Strings, Text
from harness.model.design.pins import Concept
from harness.model.memory.facts import NewFact
from harness.model.memory.handoffs import NewHandoff
from harness.model.memory.lessons import NewLesson
from harness.model.memory.messages import NewMessage

Severity = Literal["critical", "major", "minor"]
Verdict = Literal["approve", "reject"]


class Reported(Model):
    """A document that someone else's program writes. Unknown fields are ignored."""

    model_config = ConfigDict(extra="ignore")


class Usage(Reported):
    """The tokens and money that an attempt used. Null means not reported, which is not the same as zero."""

    input_tokens: NonNegativeInt | None = Field(None, description="All input, cached or not.")
    cached_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cost_usd: Annotated[float, Field(ge=0)] | None = None
    model: str | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    def with_tokens_of(self, other: "Usage", sign: int) -> "Usage":
        """Return this usage with the other's tokens added or, if `sign` is -1, taken away."""
        counts = {kind: getattr(other, kind) for kind in ("input_tokens", "cached_tokens", "output_tokens")}
        return self.but(
            **{kind: max((getattr(self, kind) or 0) + sign * n, 0) for kind, n in counts.items() if n is not None}
        )


class Report(Reported):
    summary: str | None = None
    usage: Usage = Usage()


def _decode_json_text(value: object) -> object:
    """Parse JSON that came as text, since a vendor's structured output has no room for free-form JSON."""
    return (parse_strict_json(value) if value.strip() else None) if isinstance(value, str) else value


Terms = Annotated[dict[str, JsonValue] | None, BeforeValidator(_decode_json_text)]
"""The fields of a contract that are to change."""


class ReportedProposal(Reported):
    contract: str
    terms: Terms
    why: str | None = None


class ReportedRemoval(Reported):
    test: Text = Field(description="A test's name or id, or that of its class, suite or file.")
    why: Text


class BuildReport(Report):
    proposal: dict[str, JsonValue] | None = Field(None, description="`contract`, `terms` and `why`: a new version.")
    question: str | None = Field(None, description="Parks the task until the owner answers.")
    blocker: str | None = Field(None, description="The same, for an obstacle that only the owner can remove.")
    commit_message: str | None = Field(None, description="In the style of the repository's history.")
    not_done: Strings = Field((), description="What it could not do or check, for the owner.")
    already_done: str | None = Field(None, description="Why the task needs no change. A reviewer must confirm it.")
    removed_tests: tuple[ReportedRemoval, ...] = Field((), description="Those that it removes, renames or skips.")
    handoff: NewHandoff | None = None
    facts: tuple[NewFact, ...] = ()
    lessons: tuple[NewLesson, ...] = ()
    messages: tuple[NewMessage, ...] = ()


class ReportedFinding(Reported):
    severity: Severity
    text: Text
    path: str | None = None
    line: int | None = None
    task: str | None = Field(None, description="In a changeset of several tasks, the one that must change.")


class ReviewReport(Report):
    verdict: Verdict
    findings: tuple[ReportedFinding, ...] | None = ()
    accepted_removals: tuple[str, ...] | None = Field((), description="The names from the brief's `removals`.")


class ReportedEvidence(Reported):
    point: int
    met: bool
    quote: str | None = None


class QuotingReviewReport(ReviewReport):
    """The answer of a reviewer that has no tools, which goes through the brief's `points`."""

    evidence: tuple[ReportedEvidence, ...] | None = ()


class Part(Reported):
    title: Text
    brief: str = ""
    criteria: tuple[str, ...] = ()


class PlanReport(Report):
    decision: Literal["rebrief", "split", "escalate"]
    advice: Text = Field(description="For the next builder or, to escalate, for the owner.")
    parts: tuple[Part, ...] | None = Field((), max_length=5, description="For a split: what must land first, in order.")

    @model_validator(mode="after")
    def _check_split_has_parts(self) -> Self:
        if self.decision == "split" and not self.parts:
            raise ValueError("a split needs parts")
        return self


class NegotiationReport(Report):
    decision: Literal["accept", "counter"]
    terms: Terms = None
    why: str | None = None
    open_questions: tuple[str, ...] | None = Field((), max_length=20)


class DraftedObligation(Reported):
    id: str
    text: str
    quote: str


class DraftReport(Report):
    """A drafted plan. Its tasks and contracts are validated as any plan's are."""

    obligations: tuple[DraftedObligation, ...] = Field(min_length=1)
    tasks: tuple[dict[str, JsonValue], ...]
    contracts: tuple[dict[str, JsonValue], ...] = ()


class AuditReport(Report):
    missing: tuple[DraftedObligation, ...]


class AnswerReport(Report):
    answer: Annotated[str, Field(max_length=2000)] | None = Field(description="Null if only the owner could say.")


class DesignReport(Report):
    concepts: tuple[Concept, Concept]


class Merge(Reported):
    text: Text
    cites: tuple[str, ...]
    replaces: bool = Field(description="True for one fact that says what they all say. False for a summary.")


class ConsolidationReport(Report):
    facts: tuple[Merge, ...] = Field(max_length=200)
